import ale_py
import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from laprl.agents.evaluation import evaluate, play
from laprl.envs.atari import Atari, unwrap_rewards
from laprl.envs.gym import Gym, observation_reader
from laprl.envs.vector import draw_seeds

gym.register_envs(ale_py)


# ALE's counter of Amidar's lives falls four times in a game.
@pytest.mark.parametrize(("game", "lives"), [("pong", 1), ("breakout", 5), ("amidar", 4)])
def test_a_score_is_the_whole_unclipped_game(game, lives):
    """The witness knows nothing of lives, and ends only when the emulator's game does."""
    ours, witness = Atari(game, 1), AtariVectorEnv(game, 1, num_threads=1, reward_clipping=False)
    seeds, rng = np.array([7]), np.random.default_rng(0)
    ours.reset(seeds)
    witness.reset(seed=seeds)
    points, terminals, over = [], 0, False
    while not over:
        if len(points) % 20 == 0:  # Held actions get somewhere.
            action = rng.integers(ours.num_actions, size=1)
        step, (_, reward, (over,), _, _) = ours.step(action), witness.step(action)
        points.append(reward[0])
        terminals += step.terminal[0]
        assert step.reset[0] == over
    assert step.score[0] == sum(points)
    assert terminals == lives
    assert not step.capped[0]
    if game == "pong":
        assert points.count(-1) == 21
    if game == "amidar":
        assert sum(points) != np.sign(points).sum()
    after = ours.step(action)
    assert after.score[0] == after.reward[0]


@pytest.mark.parametrize("game", ["breakout", "tennis"])
def test_an_evaluation_ends_under_no_ops_and_says_so(game):
    envs = Atari(game, 2, max_frames=1200)
    result = evaluate(play(envs, lambda _: np.zeros(2, int), 3, np.random.default_rng(0)))
    assert (result["episodes"], result["capped"]) == (3, 3)


def test_the_last_frames_before_a_time_limit_are_kept():
    cut, uncut = Atari("pong", 1, max_frames=400), Atari("pong", 1)
    for envs in (cut, uncut):
        envs.reset(np.array([3]))
    while not (step := cut.step(np.array([0]))).timed_out[0]:
        previous = uncut.step(np.array([0])).observation.copy()
        assert len(step.last_observation) == 0
    assert not step.terminal[0]
    assert np.array_equal(step.last_observation[..., :3], previous[..., 1:])
    assert not np.array_equal(step.last_observation, step.observation)


def test_an_action_out_of_range_is_refused_rather_than_hanging():
    envs = Atari("pong", 1)
    envs.reset(np.array([0]))
    with pytest.raises(ValueError, match="0 to 5"):
        envs.step(np.array([6]))


def test_a_score_counter_that_rolls_over_loses_no_points():
    assert unwrap_rewards("asterix", np.array([-999_500, 50])).tolist() == [500, 50]
    assert unwrap_rewards("skiing", np.array([-10_000])).tolist() == [-10_000]


def test_neighbouring_runs_share_no_games():
    first, second = (set(draw_seeds(np.random.default_rng(seed), 128)) for seed in (0, 1))
    assert len(first | second) == 256
    assert max(first | second) < 2**31


class Countdown(gym.Env):
    """A game of a fixed length, paying 5 a step."""

    observation_space, action_space = spaces.Discrete(3, start=1), spaces.Discrete(2, start=7)

    def __init__(self, length):
        self.length = length

    def reset(self, seed=None, options=None):
        self.left = self.length
        return 1, {}

    def step(self, action):
        assert action in self.action_space
        self.left -= 1
        return 2, 5.0, self.left == 0, False, {}


def test_short_games_are_not_favoured_and_only_our_cap_counts_as_capped():
    lengths = iter([1, 10, 1000])
    envs = Gym(lambda: Countdown(next(lengths)), 3, max_steps=10)
    result = evaluate(play(envs, lambda _: np.zeros(3, int), 6, np.random.default_rng(0)))
    assert sorted(result["scores"]) == [5, 5, 50, 50, 50, 50]
    assert result["capped"] == 2


@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [
        (spaces.Discrete(3, start=1), 2, [0, 1, 0]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), (1, 0), [0, 1, 1, 0]),
        (spaces.Box(np.float32([0, -np.inf]), np.float32([4, np.inf])), [3, 7], [0.5, 7]),
        (spaces.Box(0, 255, (1, 5, 6), np.uint8), np.ones((1, 5, 6)), np.ones((5, 6, 1))),
        (spaces.Box(0, 255, (5, 6), np.uint8), np.ones((5, 6)), np.ones((5, 6, 1))),
    ],
)
def test_observations(space, value, expected):
    assert np.array_equal(observation_reader(space)(value), expected)


def test_other_observations_are_refused_by_name():
    with pytest.raises(ValueError, match="observations are Dict"):
        observation_reader(spaces.Dict(a=spaces.Discrete(2)))
