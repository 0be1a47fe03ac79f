import numpy as np
import pytest
import torch

from laprl.agents.optimizer import FusedRAdam
from laprl.agents.qlambda import epsilon_greedy, lambda_returns
from laprl.agents.rollout import Rollout
from laprl.envs.grid import GridWorld
from laprl.envs.gym import Gym

NEVER = [0, 0, 0]


# With γ = λ = ½, rewards 1, 2, 3 and next values 10, 20, 40, the last return is 3 + 20 = 23.
@pytest.mark.parametrize(
    ("terminal", "timed_out", "expected"),
    [
        (NEVER, NEVER, [6.6875, 12.75, 23]),  # 2 + (23 + 20)/4, then 1 + (12.75 + 10)/4
        ([0, 1, 0], NEVER, [4, 2, 23]),  # a lost life: 2, then 1 + (2 + 10)/4
        (NEVER, [0, 1, 0], [6.5, 12, 23]),  # a time limit: 2 + 20/2, then 1 + (12 + 10)/4
        ([0, 0, 1], NEVER, [5.4375, 7.75, 3]),
    ],
)
def test_lambda_returns_by_hand(terminal, timed_out, expected):
    columns = [np.array(x, float)[:, None] for x in ([1, 2, 3], [10, 20, 40], terminal, timed_out)]
    assert lambda_returns(*columns, gamma=0.5, lam=0.5)[:, 0].tolist() == expected


def test_a_time_limit_bootstraps_from_the_state_reached_not_the_next_start():
    envs = Gym(lambda: GridWorld("." * 200, slip=0, episode_steps=2), 2)
    rollout = Rollout([envs], 3, (0,), torch.device("cpu"))
    rollout.start_games(np.random.default_rng(1))
    rollout.begin()
    right, every = np.array([3, 3]), slice(0, 2)
    for t in range(3):
        rollout.record_choice(t, every, rollout.observations[t, :, 1:].numpy(), None, right, 1)
        rollout.record_outcome(t, every, envs.step(right))
    values = rollout.next_values(lambda observations: observations[:, 1:])
    assert rollout.timed_out[:, 0].tolist() == [False, True, False]
    assert values - rollout.values == pytest.approx(np.full((3, 2), 2 / 200), abs=1e-6)
    assert not np.allclose(values[1], rollout.values[2])


def test_recorded_probabilities_are_the_frequencies():
    values = np.tile([0.0, 3.0, 1.0, 2.0], (40_000, 1))
    actions, probs = epsilon_greedy(values, 0.4, np.random.default_rng(0))
    assert np.bincount(actions) / len(actions) == pytest.approx([0.1, 0.7, 0.1, 0.1], abs=0.01)
    assert probs == pytest.approx(np.where(actions == 1, 0.7, 0.1))


def test_fused_radam_takes_radams_steps():
    torch.manual_seed(0)
    start = torch.randn(3, 4, 2, 2).double().contiguous(memory_format=torch.channels_last)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = FusedRAdam([ours], 0.01), torch.optim.RAdam([theirs], 0.01)
    for _ in range(30):
        gradient = torch.randn_like(start) * torch.logspace(-9, 0, 3)[:, None, None, None]
        for parameter, optimizer in zip((ours, theirs), optimizers, strict=True):
            parameter.grad = gradient.clone()
            optimizer.step()
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)
