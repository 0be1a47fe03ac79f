"""The grid agents' single steps, against numbers worked by hand."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from laprl.agents.grid_agents import (
    DQN,
    PPO,
    clip_range,
    monte_carlo_returns,
    policy_drift,
    surrogate,
)
from laprl.agents.mlp import coordinate_encoder, mlp
from laprl.agents.replay import Steps

SHARED = {"hidden": [16], "lr": 0.01, "gamma": 0.5, "max_grad_norm": 0.5}
# Two states that alternate. Action 2 pays in the first, and action 1 in the second.
STEPS = Steps.stack([(s, a, float(a == 2 - s), 1 - s, False) for a in range(4) for s in range(2)])


def ppo():
    return PPO(torch.eye(2), 8, clip=(0.2, 0.01), epochs=4, entropy=0.01, **SHARED)


def dqn(target_every=10):
    options = {"buffer": 8, "batch_size": 16, "final_epsilon": 0.1, "target_every": target_every}
    return DQN(torch.eye(2), **options, **SHARED)


def train(agent, updates):
    for update in range(updates):
        agent.remember(STEPS)
        agent.learn(0.0, np.random.default_rng(update))
    return agent


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_monte_carlo_returns_bootstrap_at_a_time_limit_and_at_the_last_step():
    steps = Steps.stack(
        [(0, 0, 1.0, 1, False), (1, 0, 2.0, 2, True), (0, 0, 0.0, 1, False), (1, 0, 4.0, 3, False)]
    )
    returns = monte_carlo_returns(steps, np.array([100.0, 100.0, 8.0, 16.0]), gamma=0.5)
    np.testing.assert_allclose(returns, [4, 6, 6, 12])


def test_clip_range_holds_for_half_of_training_and_then_falls():
    widths = [clip_range((0.2, 0.01), progress) for progress in (0, 0.5, 0.75, 1)]
    assert widths == pytest.approx([0.2, 0.2, 0.105, 0.01])


@pytest.mark.parametrize(
    ("clip", "terms"), [((0.2, 0.2), [1.2, 0.5, -3, -1.6]), (None, [1.5, 0.5, -3, -1])]
)
def test_surrogate_by_hand_with_and_without_the_clip(clip, terms):
    ratio, advantage = torch.tensor([1.5, 0.5, 1.5, 0.5]), torch.tensor([1.0, 1, -2, -2])
    assert surrogate(ratio, advantage, clip_range(clip, 0)).item() == pytest.approx(np.mean(terms))


def test_ppo_prefers_the_actions_that_pay():
    agent = ppo()
    agent.gamma = 0.0
    assert train(agent, 20).policy(0)[[0, 1], [2, 1]].min() > 0.8


def test_ppo_survives_a_rollout_of_one_step():
    agent = ppo()
    agent.remember(Steps.stack([(0, 0, 1.0, 1, False)]))
    agent.learn(1.0, np.random.default_rng(0))
    assert np.isfinite(agent.policy(1.0)).all()


def test_dqn_learns_the_optimal_values():
    values = train(dqn(), 300).online(torch.eye(2)).detach()
    np.testing.assert_allclose(values, [[1, 1, 2, 1], [1, 2, 1, 1]], atol=0.1)


def test_dqn_copies_its_target_once_a_period():
    agent = dqn(target_every=3)
    same = [train(agent, 1).target[0].weight.equal(agent.online[0].weight) for _ in range(7)]
    assert same == [False, False, True, False, False, True, False]


def test_dqn_epsilon_falls_over_the_first_half():
    epsilons = [4 * dqn().policy(progress).min() for progress in (0, 0.25, 0.5, 1)]
    assert epsilons == pytest.approx([1, 0.55, 0.1, 0.1])


@pytest.mark.parametrize("build", [ppo, dqn])
def test_a_restored_agent_continues_identically(build):
    agent, copy = train(build(), 7), build()
    copy.load_state_dict(deepcopy(agent.state_dict()))
    networks = [train(each, 5).networks.state_dict() for each in (agent, copy)]
    torch.testing.assert_close(*networks, rtol=0, atol=0)


def test_policy_drift_is_the_largest_l1_distance():
    before, after = np.array([[0.5, 0.5], [1, 0]]), np.array([[0.6, 0.4], [0.7, 0.3]])
    assert policy_drift(before, after) == pytest.approx(0.6)


def test_networks_start_orthogonal_with_a_linear_output():
    first, _, last = mlp([2, 8, 3], output_gain=0.5)
    torch.testing.assert_close(first.weight.T @ first.weight, 2 * torch.eye(2))
    torch.testing.assert_close(last.weight @ last.weight.T, torch.eye(3) / 4)
    assert coordinate_encoder((9, 5), [8], 3, fourier=4)(torch.zeros(7, 2)).shape == (7, 3)
