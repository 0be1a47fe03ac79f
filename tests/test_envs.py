from itertools import islice

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from laprl.agents.evaluation import evaluate, play
from laprl.build.pqn import make_envs
from laprl.envs.atari import Atari, unwrap_rewards
from laprl.envs.gym import Gym
from laprl.envs.spaces import observation_reader
from laprl.envs.vector import draw_seeds
from laprl.settings.resolve import resolve_pqn

gym.register_envs(ale_py)


# ALE's counter of Amidar's lives falls four times in a game.
@pytest.mark.parametrize(("game", "lives"), [("pong", 1), ("breakout", 5), ("amidar", 4)])
def test_a_score_is_the_whole_unclipped_game(game, lives):
    """The witness knows nothing of lives, and ends only when the emulator's game does."""
    ours, witness = Atari(game, 1, fire=False), AtariVectorEnv(game, 1, reward_clipping=False)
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


@pytest.mark.parametrize("life_loss", [True, False])
def test_a_breakout_agent_that_only_plays_no_ops_loses_its_game(life_loss):
    settings = resolve_pqn({"env": "breakout", "preset": "paper", "atari.life_loss": life_loss})
    envs = make_envs(settings, 2, evaluation=True)
    moments = list(islice(play(envs, lambda _: np.zeros(2, int), 2, np.random.default_rng(0)), 999))
    assert len(moments) < 500
    assert (evaluate(iter(moments))["episodes"], evaluate(iter(moments))["capped"]) == (2, 0)


@pytest.mark.parametrize(("noop_max", "distinct"), [(0, [1]), (30, range(3, 7))])
def test_games_that_repeat_are_counted_once(noop_max, distinct):
    envs = Atari("pong", 2, max_frames=300, noop_max=noop_max)
    result = evaluate(play(envs, lambda _: np.zeros(2, int), 6, np.random.default_rng(0)))
    assert result["episodes"] == 6
    assert result["distinct"] in distinct


@pytest.mark.parametrize("game", ["breakout", "tennis"])
def test_an_evaluation_ends_under_no_ops_and_says_so(game):
    envs = Atari(game, 2, max_frames=1200, fire=game == "tennis")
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


def test_a_step_that_was_never_received_does_not_reach_the_next_game():
    envs = Atari("pong", 1)
    first = envs.reset(np.array([0])).copy()
    envs.send(np.array([2]))
    assert np.array_equal(envs.reset(np.array([0])), first)


def test_an_action_out_of_range_is_refused_rather_than_hanging():
    envs = Atari("pong", 1)
    envs.reset(np.array([0]))
    with pytest.raises(ValueError, match="0 to 5"):
        envs.step(np.array([6]))


def test_a_score_counter_that_rolls_over_loses_no_points():
    assert unwrap_rewards("asterix", np.array([-999_500, 50])).tolist() == [500, 50]
    assert unwrap_rewards("skiing", np.array([-10_000])).tolist() == [-10_000]


@pytest.mark.parametrize(
    ("game", "nearly_full", "span"),
    [
        ("battle_zone", {0x9D: 0x90, 0x9E: 0x99}, 10**6),
        ("time_pilot", {0x8D: 0x99, 0x8F: 0x99}, 10**6),
        ("carnival", {0xAE: 0x99, 0xAD: 0x99}, 10**5),
    ],
)
def test_the_emulators_own_wraps_are_repaired(game, nearly_full, span):
    """The counter is set just short of its end, and random play takes it over."""
    ale, rng = ale_py.ALEInterface(), np.random.default_rng(0)
    ale.setInt("random_seed", 0)
    ale.loadROM(ale_py.roms.get_rom_path(game))
    for _ in range(100):
        ale.act(ale_py.Action.FIRE)
    for address, value in nearly_full.items():
        ale.setRAM(address - 0x80, value)
    actions = rng.choice(ale.getMinimalActionSet(), 2000).repeat(8)
    points = next(points for points in map(ale.act, actions) if points < 0)
    (repaired,) = unwrap_rewards(game, np.array([points]))
    assert 0 < repaired == points + span <= 5000


def test_real_losses_stay():
    losses = np.array([-1, -300, -2000, -4000])
    assert unwrap_rewards("journey_escape", losses).tolist() == losses.tolist()
    assert unwrap_rewards("tutankham", np.array([-9980, 0])).tolist() == [20, 0]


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
