"""From a list of episodes to distances: `episode_pairs`, `fit` and `distance`."""

import tracemalloc
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from laprl import AGDO, LaplacianLearner, Rayleigh, episode_pairs, temporal_pairs
from laprl.laplacian.fitting import train_until_flat
from laprl.laplacian.graph import NoPairsError, Pairs

MAZE = ["...#...", "...#...", ".......", "##.####", ".....#.", "...#..."]
CELLS = [(y, x) for y, row in enumerate(MAZE) for x, cell in enumerate(row) if cell == "."]
MOVES = np.array(
    [
        [
            CELLS.index(to if to in CELLS else (y, x))
            for to in [(y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1)]
        ]
        for y, x in CELLS
    ]
)
STATES = np.arange(len(CELLS))
CHAIN = np.eye(len(CELLS))[MOVES].mean(1)  # It is symmetric, so all cells are visited alike.


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def maze_episodes(number, longest=200):
    rng = np.random.default_rng(0)
    walks = [rng.choice(STATES, number)]
    for _ in range(longest):
        walks.append(MOVES[walks[-1], rng.integers(4, size=number)])
    return [walk[: rng.integers(1, longest)] for walk in np.array(walks).T]


def edges(pairs):
    """The weight of each pair of observations."""
    weights, rows = Counter(), pairs.observations.tolist()
    for source, target, weight in zip(pairs.source, pairs.target, pairs.weight, strict=True):
        weights[rows[source], rows[target]] += weight
    return dict(weights)


def test_pairs_stay_within_episodes_of_any_length():
    pairs = episode_pairs([[0, 1, 2], [3], [], [4, 5]], hops=2, hop_discount=0.5)
    one_hop = dict.fromkeys([(0, 1), (1, 2), (4, 5)], 2 / 9)
    assert edges(pairs) == pytest.approx(one_hop | {(0, 2): 1 / 3})
    assert pairs.observations[pairs.anchors].tolist() == [0, 1, 2, 4, 5]


def test_flags_choose_the_times_of_each_episode():
    pairs = episode_pairs([[0, 1, 2], [3, 4]], sources=[[False, True, False], [True, False]])
    assert edges(pairs) == {(1, 2): 0.5, (3, 4): 0.5}


@pytest.mark.parametrize(
    "options",
    [
        {"hops": 3, "hop_discount": 0.7, "sources": "first", "anchors": "first"},
        {"hops": 2, "policy": "uniform", "form": "mean_distance", "last_ratio": True},
        {"hops": 2, "policy": "uniform", "clip": 1.5, "self_normalise": True},
    ],
)
def test_equal_episodes_give_the_graph_of_the_same_rollout(options):
    rng, options = np.random.default_rng(0), options | {"num_actions": 2}
    seen, table = np.arange(24).reshape(6, 4), torch.randn(24, 2, 3).double()
    steps = {"actions": rng.integers(2, size=(6, 4)), "action_probs": rng.uniform(0.1, 1, (6, 4))}
    matrices = []
    for pairs in (
        temporal_pairs(seen, seen < 0, autoreset="same_step", **steps, **options),
        episode_pairs(seen.T, **{name: values.T for name, values in steps.items()}, **options),
    ):
        rows = (
            measure(table[pairs.observations]) for measure in (pairs.differences, pairs.anchor_rows)
        )
        matrices.append([each.T @ each for each in rows])
    torch.testing.assert_close(*matrices)


def test_a_last_observation_without_an_action_is_a_node_only_under_the_uniform_policy():
    episodes, taken = [[0, 1, 2], [3, 4]], {"actions": [[1, 0], [1]], "num_actions": 2}
    assert edges(episode_pairs(episodes, **taken)) == {(0, 1): 1}
    uniform = {"policy": "uniform", "action_probs": [[0.25, 0.5], [1.0]], "last_ratio": True}
    weights = {(0, 1): 2 / 3, (1, 2): 1 / 3, (3, 4): 1 / 6}
    assert edges(episode_pairs(episodes, **taken, **uniform)) == pytest.approx(weights)


@pytest.mark.parametrize(
    ("episodes", "options", "message"),
    [
        ([], {}, "no pair"),
        ([[1], [2]], {}, "no pair"),
        (
            [np.ones((3, 2))] * 2 + [np.ones((1, 4))],
            {},
            r"episode 2 .*\(4,\), and episode 0 of \(2,",
        ),
        ([{"a": [1, 2]}, {"b": [1, 2]}], {}, "episode 1 has"),
        ([[1, 2], {"a": [1, 2], "b": [1]}], {}, "episode 1: expected an array"),
        (np.arange(5), {}, "episode 0: expected an array"),
        ([[1, 2], [1, 2, 3]], {"actions": [[0], [0]]}, "episode 1: expected 2 or 3 actions"),
        ([[1, 2], [1, 2]], {"actions": [[0]]}, "expected 2 arrays"),
    ],
)
def test_bad_episodes_are_named(episodes, options, message):
    with pytest.raises(NoPairsError if message == "no pair" else ValueError, match=message):
        episode_pairs(episodes, **options)


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_a_recorded_minari_data_set_gives_every_step_that_was_taken(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, rng, buffers, steps = gym.make("CartPole-v1"), np.random.default_rng(0), [], []
    for seed in range(8):
        seen, rows = [env.reset(seed=seed)[0]], []
        while not (rows and any(rows[-1][2:])):
            observation, *outcome, _ = env.step(action := rng.integers(2))
            steps.append([seen[-1], observation])
            seen.append(observation)
            rows.append((action, *outcome))
        names = "actions", "rewards", "terminations", "truncations"
        columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        buffers.append(EpisodeBuffer(observations=seen, **columns))
    minari.create_dataset_from_buffers("cartpole/random-v0", buffers, env=env)

    dataset = minari.load_dataset("cartpole/random-v0")
    pairs = episode_pairs(dataset)
    np.testing.assert_array_equal(pairs.observations[np.c_[pairs.source, pairs.target]], steps)
    by_action = episode_pairs(dataset, actions=[episode.actions for episode in dataset])
    assert len(by_action) == len(steps) - 8
    assert by_action.actions.tolist() == [a for buffer in buffers for a in buffer.actions]


@pytest.mark.parametrize("objective", [Rayleigh, AGDO])
# An earlier test's notebook leaves an event loop, which may be collected during this one.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_three_calls_give_the_distances_of_a_maze(objective, capsys):
    learner = LaplacianLearner(nn.Embedding(len(CELLS), 5), objective(5))
    learner.fit(episode_pairs(maze_episodes(2000)))
    values, vectors = np.linalg.eigh(np.eye(len(CELLS)) - CHAIN)
    points = vectors[:, 1:5] * np.sqrt(len(CELLS) / values[1:5])
    exact = np.linalg.norm(points - points[0], axis=1)
    np.testing.assert_allclose(learner.distance(STATES, 0), exact, rtol=0.1, atol=1e-4)
    assert f"fit: {learner.updates:,} updates" in capsys.readouterr().out


def test_with_every_feature_the_squared_distance_is_the_commute_time():
    chain = CHAIN * np.linspace(0.3, 1, len(CELLS))[:, None]  # Some cells are sticky.
    chain += np.diag(1 - chain.sum(1))
    rho, (source, target) = np.linalg.matrix_power(chain, 2**16)[0], chain.nonzero()
    flow = (rho[:, None] * chain)[source, target]
    table = nn.Embedding.from_pretrained(torch.eye(len(CELLS)).double(), freeze=False)
    learner = LaplacianLearner(table, AGDO(len(CELLS)))
    learner.calibrate(Pairs(torch.tensor(STATES), source, target, flow, STATES, rho))
    hitting = np.zeros_like(chain)
    for goal in STATES:
        rest = np.delete(STATES, goal)
        system = np.eye(len(rest)) - chain[np.ix_(rest, rest)]
        hitting[rest, goal] = np.linalg.solve(system, np.ones(len(rest)))
    squares = learner.distance(STATES[:, None], STATES) ** 2
    np.testing.assert_allclose(squares, hitting + hitting.T, rtol=1e-6, atol=1e-6)


def test_state_actions_have_no_distance_between_states():
    encoder = nn.Sequential(nn.Embedding(3, 4), nn.Unflatten(1, (2, 2)))
    learner = LaplacianLearner(encoder, AGDO(2))
    learner.calibrate(episode_pairs([[0, 1, 2, 1, 0, 1]], actions=[[0, 1, 0, 0, 1, 1]]))
    with pytest.raises(ValueError, match="nodes have actions"):
        learner.distance([0, 1], 2)


def test_fit_says_that_it_stopped_short_and_is_calibrated_all_the_same(capsys):
    learner, pairs = (
        LaplacianLearner(nn.Embedding(len(CELLS), 4), AGDO(4)),
        episode_pairs(maze_episodes(80)),
    )
    with pytest.warns(UserWarning, match="stopped short at max_updates=30"):
        learner.fit(pairs, max_updates=30, progress=False)
    features = learner.features(pairs.observations).double()
    np.testing.assert_allclose(features.T @ features / len(features), np.eye(4), atol=1e-3)
    assert learner.updates == 30 and not capsys.readouterr().out


def test_fit_goes_on_at_full_step_while_one_feature_of_many_still_improves():
    scales, last = [], iter([0.5, 0.48, 0.46, 0.44, 0.44, 0.44, 0.44])
    train_until_flat(scales.append, lambda: torch.tensor([0, *[0.1] * 20, next(last)]), 9999, False)
    assert scales.count(1) == 5 * 100 and scales[-1] < 1 and next(last, None) is None


def test_fit_refuses_what_it_cannot_learn_from_before_any_update():
    learner = LaplacianLearner(nn.Embedding(3, 3), AGDO(3))
    with pytest.raises(TypeError, match=r"laprl\.episode_pairs"):
        learner.fit([[0, 1, 2]])
    with pytest.raises(NoPairsError, match="at least 6 pairs"):
        learner.fit(episode_pairs([[0, 1, 2]]))
    assert learner.updates == 0


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not function.is_view:
            self.size = max(self.size, result.nbytes)
        return result


def test_ten_times_the_data_take_less_than_ten_times_the_work():
    work = []
    for number in (100, 1000):
        encoder, rows = nn.Embedding(len(CELLS), 3), []
        encoder.register_forward_hook(lambda _, __, output, rows=rows: rows.append(len(output)))
        learner = LaplacianLearner(encoder, Rayleigh(3))
        learner.fit(episode_pairs(maze_episodes(number)), progress=False)
        work.append([learner.updates, sum(rows)])
    assert (np.divide(work[1], work[0]) < 3).all()


@pytest.mark.parametrize("objective", [Rayleigh, AGDO])
@pytest.mark.filterwarnings("ignore:fit stopped short")
def test_fit_makes_no_copy_of_the_data(objective):
    """The observations are float64, so even their conversion for the encoder would show."""
    pairs = episode_pairs(torch.randn(50, 2000, 128, dtype=torch.float64))
    learner = LaplacianLearner(nn.Linear(128, 3), objective(3))
    tracemalloc.start()
    with LargestTensor() as largest:
        learner.fit(pairs, max_updates=2, progress=False)
    in_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(largest.size, in_numpy) < pairs.observations.nbytes / 8
