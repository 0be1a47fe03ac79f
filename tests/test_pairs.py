"""Pairs, hop weights and importance weights, against enumeration."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch

from laprl import temporal_pairs

RNG = np.random.default_rng(0)
STATES, ACTIONS = 3, 2
DYNAMICS = RNG.dirichlet(np.ones(STATES), (STATES, ACTIONS))
BEHAVIOUR = np.array([[0.9, 0.1], [0.3, 0.7], [0.8, 0.2]])
START = np.array([0.5, 0.2, 0.3])
TABLE = RNG.normal(size=(STATES, ACTIONS, 2))


def graph_terms(pairs, table):
    features = torch.tensor(table)[pairs.observations]
    return pairs.differences(features).square().sum(0).numpy()


def clock(times, envs):
    return np.arange(times * envs).reshape(times, envs), np.zeros((times, envs), bool)


@pytest.mark.parametrize("seed", range(5))
def test_no_pair_spans_a_reset_and_none_is_missing(seed):
    ends = np.random.default_rng(seed).random((12, 3)) < 0.25
    pairs = temporal_pairs(clock(12, 3)[0], ends, hops=4, autoreset="same_step")
    expected = [
        (3 * t + e, 3 * (t + k) + e)
        for t, e, k in product(range(12), range(3), range(1, 5))
        if t + k < 12 and not ends[t : t + k, e].any()
    ]
    assert sorted(zip(pairs.source, pairs.target, strict=True)) == sorted(expected)
    assert pairs.weight.sum() == pytest.approx(1)


@pytest.mark.parametrize("sources", ["all", "first"])
def test_hop_weights_are_geometric_and_sum_to_one(sources):
    pairs = temporal_pairs(*clock(6, 2), hops=3, hop_discount=0.5, sources=sources)
    by_hop = np.bincount((pairs.target - pairs.source) // 2, pairs.weight)
    np.testing.assert_allclose(by_hop, [0, 4 / 7, 2 / 7, 1 / 7])


@pytest.mark.parametrize("last_ratio", [False, True])
@pytest.mark.parametrize("hops", [1, 2])
@pytest.mark.parametrize("form", ["states", "distance_to_mean", "mean_distance"])
def test_importance_weighted_loss_is_the_uniform_policys(form, hops, last_ratio):
    table = TABLE[:, 0] if form == "states" else TABLE
    estimate = 0
    for path in product(np.ndindex(STATES, ACTIONS), repeat=hops + 1):
        s, a = np.array(path).T
        chance = START[s[0]] * BEHAVIOUR[s, a].prod() * DYNAMICS[s[:-1], a[:-1], s[1:]].prod()
        nodes = {} if form == "states" else {"actions": a[:, None], "form": form}
        pairs = temporal_pairs(
            s[:, None],
            np.zeros((hops + 1, 1)),
            hops=hops,
            hop_discount=0.5,
            policy="uniform",
            action_probs=BEHAVIOUR[s, a][:, None],
            num_actions=ACTIONS,
            last_ratio=last_ratio,
            sources="first",
            autoreset="same_step",
            **nodes,
        )
        estimate += chance * graph_terms(pairs, table)

    expected = 0
    for k, weight in enumerate([1] if hops == 1 else [2 / 3, 1 / 3]):
        arrival = DYNAMICS @ np.linalg.matrix_power(DYNAMICS.mean(1), k)
        for s, a, t in np.ndindex(arrival.shape):
            distance = {
                "states": (TABLE[s, 0] - TABLE[t, 0]) ** 2,
                "distance_to_mean": (TABLE[s, a] - TABLE[t].mean(0)) ** 2,
                "mean_distance": ((TABLE[s, a] - TABLE[t]) ** 2).mean(0),
            }[form]
            expected += weight * START[s] / ACTIONS * arrival[s, a, t] * distance / 2
    np.testing.assert_allclose(estimate, expected)


def test_state_action_nodes_use_the_actions_taken_or_all_of_them():
    s, a, ends = np.array([[0], [2]]), np.array([[1], [0]]), np.zeros((2, 1))
    features = torch.tensor(TABLE[[0, 2]])
    pair = partial(temporal_pairs, s, ends, actions=a, autoreset="same_step")
    taken = pair()
    np.testing.assert_allclose(graph_terms(taken, TABLE), (TABLE[0, 1] - TABLE[2, 0]) ** 2 / 2)
    np.testing.assert_allclose(taken.anchor_rows(features), TABLE[[0, 2], [1, 0]] / 2**0.5)
    every = pair(policy="uniform", action_probs=ends + 0.3, num_actions=2)
    np.testing.assert_allclose(every.anchor_rows(features), TABLE[[0, 2]].reshape(4, 2) / 2)


@pytest.mark.parametrize(
    ("options", "ratios"),
    [
        ({}, [5, 1]),
        ({"clip": 3}, [3, 1]),
        ({"self_normalise": True}, [5 / 3, 1 / 3]),
        ({"clip": 3, "self_normalise": True}, [1.5, 0.5]),
        ({"last_ratio": True}, [10, 0.5]),
    ],
)
def test_clipping_and_self_normalising_by_hand(options, ratios):
    probs, options = [[0.1, 0.5], [0.25, 1.0]], options | {"autoreset": "same_step"}
    pairs = temporal_pairs(
        *clock(2, 2), policy="uniform", action_probs=probs, num_actions=2, **options
    )
    np.testing.assert_allclose(2 * pairs.weight, ratios)
    assert pairs.effective_fraction == pytest.approx(sum(ratios) ** 2 / 2 / np.dot(ratios, ratios))


def test_self_normalised_weights_survive_products_that_overflow():
    probs = np.full((200, 2), 1e-4)
    pairs = temporal_pairs(
        *clock(200, 2),
        hops=199,
        autoreset="same_step",
        policy="uniform",
        action_probs=probs,
        num_actions=2,
        self_normalise=True,
    )
    assert pairs.weight.sum() == pytest.approx(1)


def test_the_two_batches_come_from_different_environments():
    pairs = temporal_pairs(*clock(20, 5), autoreset="same_step")
    first, second = map(np.flatnonzero, pairs.split(np.random.default_rng(0)))
    assert len(first) + len(second) == 100
    assert set(first % 5).isdisjoint(second % 5)


def test_a_sample_has_the_expectation_of_the_whole():
    rng = np.random.default_rng(0)
    s, a = rng.integers(STATES, size=(9, 2)), rng.integers(ACTIONS, size=(9, 2))
    pairs = temporal_pairs(
        s, s < 0, hops=2, actions=a, policy="uniform", action_probs=BEHAVIOUR[s, a], num_actions=2
    )
    sample = pairs.sample(100_000, rng)
    np.testing.assert_allclose(graph_terms(sample, TABLE), graph_terms(pairs, TABLE), rtol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": np.zeros(4)}, r"expected shape \(time, environments, ...\).*\(4,\)"),
        ({"episode_ends": np.zeros((2, 4))}, r"expected shape \(4, 2\).*got \(2, 4\)"),
        ({"episode_ends": np.ones((4, 2))}, "no pair"),
        ({"actions": np.zeros(4)}, r"actions: expected shape \(4, 2\).*got \(4,\)"),
        ({"actions": np.full((4, 2), 2), "num_actions": 2}, "actions must be"),
        ({"hops": 4}, "hops must be from 1 to 3"),
        ({"autoreset": "NextStep"}, "'same_step', 'next_step'"),
        ({"previous_ends": np.zeros(3)}, "previous_ends: expected shape"),
        ({"policy": "greedy"}, "'behaviour', 'uniform'"),
        ({"policy": "uniform"}, "needs action_probs"),
        ({"policy": "uniform", "num_actions": 2, "action_probs": -np.ones((4, 2))}, "not log"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"observations": np.zeros((4, 2, 3)), "episode_ends": np.zeros((4, 2))}
    with pytest.raises(ValueError, match=message):
        temporal_pairs(**arguments | change)
