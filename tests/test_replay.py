"""The episode buffer and policy-corrected replay."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from laprl import AGDO, LaplacianLearner
from laprl.agents.mlp import mlp
from laprl.agents.replay import EpisodeBuffer, Steps, TransitionCounts
from laprl.envs.grid import GridWorld


def episodes(*paths, finished=True):
    """The steps along each path of states."""
    rows = [
        (s, 0, 0.0, path[t + 1], t == len(path) - 2 and (finished or path is not paths[-1]))
        for path in paths
        for t, s in enumerate(path[:-1])
    ]
    return Steps.stack(rows)


def flow(pairs):
    states, total = (
        pairs.observations.argmax(1).numpy(),
        np.zeros([pairs.observations.shape[1]] * 2),
    )
    np.add.at(total, (states[pairs.source], states[pairs.target]), pairs.weight)
    return total


def moments(pairs):
    """The Dirichlet and Gram matrices of one-hot observations."""
    parts = pairs.differences(pairs.observations), pairs.anchor_rows(pairs.observations)
    return np.array([(rows.T @ rows).numpy() for rows in parts])


def test_buffer_keeps_the_last_episodes_counting_the_one_in_progress():
    buffer = EpisodeBuffer(torch.eye(8), episodes=2)
    buffer.add(episodes([0, 1, 2], [3, 4]))
    assert np.argwhere(flow(buffer.pairs())).tolist() == [[0, 1], [1, 2], [3, 4]]
    buffer.add(episodes([5, 6], finished=False))
    buffer.add(episodes([6, 7], finished=False))
    assert np.argwhere(flow(buffer.pairs())).tolist() == [[3, 4], [5, 6], [6, 7]]


def test_geometric_hops_by_hand_stop_at_the_end_of_the_episode():
    buffer = EpisodeBuffer(torch.eye(5), episodes=2, hop_discount=0.5)
    buffer.add(episodes([0, 1, 2], [3, 4]))
    expected = np.zeros((5, 5))
    expected[[0, 0, 1, 3], [1, 2, 2, 4]] = 2 / 9, 1 / 9, 1 / 3, 1 / 3
    np.testing.assert_allclose(flow(buffer.pairs()), expected)


@pytest.mark.parametrize("hop_discount", [0.0, 0.5, 0.9])
def test_whole_buffer_pairs_are_the_expectation_of_a_sample(hop_discount):
    buffer = EpisodeBuffer(torch.eye(8).double(), 3, hop_discount)
    buffer.add(episodes([0, 1, 0, 2, 3, 1, 4], [5, 6, 5], [7, 7], finished=False))
    whole, sample = buffer.pairs(), buffer.sample(200_000, np.random.default_rng(0))
    np.testing.assert_allclose(flow(sample), flow(whole), atol=0.003)
    np.testing.assert_array_equal(flow(sample) > 0, flow(whole) > 0)
    np.testing.assert_allclose(moments(sample), moments(whole), atol=0.003)


def test_encoding_each_state_once_gives_the_gradient_of_encoding_every_sample():
    observations = torch.tensor(GridWorld().coordinates).double()
    buffer, rng = EpisodeBuffer(observations, 1), np.random.default_rng(0)
    buffer.add(episodes(rng.integers(40, 60, size=100)))
    once = buffer.sample(64, rng)
    rows = np.concatenate([once.source, once.target, once.anchors])
    source, target, anchors = np.split(np.arange(256), [64, 128])
    every = replace(
        once, observations=observations[rows], source=source, target=target, anchors=anchors
    )
    gradients, encoded = [], []
    for pairs in (once, every):
        torch.manual_seed(0)
        encoder = mlp([2, 16, 4]).double()
        encoder.register_forward_pre_hook(lambda _, inputs: encoded.append(len(inputs[0])))
        LaplacianLearner(encoder, AGDO(4), lr=1e-3, batch_size=None).update(pairs)
        gradients.append([p.grad for p in encoder.parameters()])
    assert encoded == [len(set(rows)), 256]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("restart", [0.0, 0.2])
def test_counts_reweighted_to_any_policy_give_its_exact_chain(restart):
    dynamics = GridWorld("...\n.X.", goal=(1, 2), slip=0.4).dynamics().toarray()
    rng, counts = np.random.default_rng(0), TransitionCounts(torch.eye(5).double(), 4, restart)
    # Outcomes in their exact proportions, with each action tried a different number of times.
    times = np.rint(10 * dynamics).astype(int) * rng.integers(1, 9, (20, 1))
    for node, successor in np.argwhere(times):
        step = node // 4, node % 4, 0.0, successor, False
        counts.add(Steps.stack([step] * times[node, successor]))
    policy = rng.dirichlet(np.ones(4), 5)
    chain = (1 - restart) * np.einsum("sa,sat->st", policy, dynamics.reshape(5, 4, 5)) + restart / 5
    measure = np.diag(np.linalg.matrix_power(chain, 4096)[0])
    expected = [measure - (measure @ chain + chain.T @ measure) / 2, measure]
    np.testing.assert_allclose(moments(counts.pairs(policy)), expected, atol=1e-10)
    sample = counts.pairs(policy).sample(200_000, rng)
    np.testing.assert_allclose(moments(sample), expected, atol=0.003)


def test_counts_ignore_unseen_states_and_untried_actions():
    counts = TransitionCounts(torch.eye(4), 4, restart=0.01)
    counts.add(episodes([0, 2, 0]))
    pairs = counts.pairs(np.full((4, 4), 0.25))
    assert pairs.anchors.tolist() == [0, 2]
    np.testing.assert_allclose(flow(pairs)[[0, 2], [2, 0]], 0.5)


def test_both_memories_survive_a_state_dict():
    for build, policy in [
        (lambda: EpisodeBuffer(torch.eye(4), 2, 0.5), []),
        (lambda: TransitionCounts(torch.eye(4), 4, 0.01), [np.full((4, 4), 0.25)]),
    ]:
        memory, copy = build(), build()
        memory.add(episodes([0, 1, 2], [3, 1, 0]))
        copy.load_state_dict(memory.state_dict())
        np.testing.assert_array_equal(flow(copy.pairs(*policy)), flow(memory.pairs(*policy)))


def test_a_state_that_was_never_left_is_no_sink():
    counts = TransitionCounts(torch.zeros(3, 2), 1, restart=1e-6)
    counts.add(Steps.stack([(s, 0, 0.0, t, False) for s, t in [(0, 1), (1, 0), (0, 1), (1, 2)]]))
    assert counts.pairs(np.ones((3, 1))).anchor_weight == pytest.approx([0.25, 0.5, 0.25], abs=1e-4)
