"""The learner as its users meet it."""

import io

import numpy as np
import pytest
import torch
from torch import nn

from laprl import AGDO, ALLO, LaplacianLearner, cosine_score, exact_spectrum, temporal_pairs
from laprl.laplacian.recent import UPDATES, RecentAnchors


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rollout(seed=0, **options):
    rng = np.random.default_rng(seed)
    observations, ends = rng.normal(size=(10, 4, 3)), rng.random((10, 4)) < 0.1
    return temporal_pairs(observations, ends, autoreset="same_step", **options)


def network(*output):
    last = nn.Linear(8, int(np.prod(output)))
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), last, nn.Unflatten(1, output))


def test_defaults_recover_a_ring_from_short_fresh_rollouts():
    rng, step = np.random.default_rng(0), np.roll(np.eye(30), 1, 1)
    learner = LaplacianLearner(nn.Embedding(30, 11), AGDO(dim=11))
    for _ in range(800):
        observations = (rng.integers(30, size=16) + rng.choice([-1, 1], (32, 16)).cumsum(0)) % 30
        learner.update(temporal_pairs(observations, np.zeros((32, 16), bool)))
    exact = 1 - np.cos(2 * np.pi * np.array([1, 1, 2, 2]) / 30)
    features = learner.features(np.arange(30))
    assert not features.requires_grad
    assert cosine_score(features, exact_spectrum((step + step.T) / 2))[:5].min() > 0.99
    np.testing.assert_allclose(learner.eigenvalues()[1:5], exact, rtol=0.1)
    assert learner.eigenvalues()[0] < 1e-3
    assert learner.diagnostics()["effective_rank"] > 10


@pytest.mark.parametrize("state_action", [False, True])
def test_encoded_features_give_the_gradient_of_the_plain_path(state_action):
    uniform = {"policy": "uniform", "action_probs": np.full((10, 4), 0.3), "num_actions": 2}
    actions = np.random.default_rng(0).integers(2, size=(10, 4))
    pairs = rollout(hops=3, **({"actions": actions, **uniform} if state_action else {}))
    gradients = []
    for reuse in (False, True):
        torch.manual_seed(0)
        encoder = (network(2, 4) if state_action else network(4)).double()
        learner = LaplacianLearner(encoder, ALLO(4), lr=1e-3, chunk=7)
        learner.update(pairs, encoded=learner.encode(pairs.observations) if reuse else None)
        gradients.append([p.grad for p in encoder.parameters()])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("lr", [None, 0.01])
@pytest.mark.parametrize("through_file", [False, True])
def test_a_restored_learner_continues_identically(lr, through_file):
    learner, copy = (LaplacianLearner(network(4), ALLO(4), lr=lr, batch_size=16) for _ in "ab")
    for seed in range(3):
        learner.update(rollout(seed))
    state = learner.state_dict()
    if through_file:
        torch.save(state, file := io.BytesIO())
        state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    learner.update(rollout(3))
    copy.load_state_dict(state)
    copy.update(rollout(3))
    assert copy.features(np.eye(3)).equal(learner.features(np.eye(3)))
    assert copy.diagnostics() == learner.diagnostics()


def test_calibrated_features_are_orthonormal_with_their_own_eigenvalues():
    learner, pairs = LaplacianLearner(network(4).double(), AGDO(4)), rollout()
    learner.update(rollout(1))
    learner.calibrate(pairs)
    u = learner.features(pairs.observations)
    torch.testing.assert_close(u.T @ u / 40, torch.eye(4).double())
    graph = (u[pairs.source] - u[pairs.target]).square().mean(0) / 2
    torch.testing.assert_close(learner.eigenvalues(), graph)


def test_remembered_anchors_are_recent_keep_their_actions_and_stay_in_their_batch():
    recent, rng = RecentAnchors(), np.random.default_rng(0)
    for update in range(UPDATES + 5):
        names = np.tile([2 * update, 2 * update + 1], (3, 1))  # One for each environment.
        pairs = temporal_pairs(names, names < 0, actions=names % 3)
        recent.add(pairs, rng)
    batch = recent.anchored(pairs, 1000, rng)
    names = batch.observations[batch.anchors].numpy()
    assert set(names) == set(range(10, 2 * UPDATES + 10))
    np.testing.assert_array_equal(batch.actions[batch.anchors], names % 3)
    assert set(names[batch.groups == 0]).isdisjoint(names[batch.groups == 1])


def test_features_take_any_leading_dimensions_and_leave_the_mode_alone():
    encoder = nn.Sequential(network(4), nn.Dropout())
    learner = LaplacianLearner(encoder, AGDO(4))
    learner.update(rollout())
    many, one = learner.features(torch.ones(5, 2, 3)), learner.features(np.ones(3))
    torch.testing.assert_close(many, one.expand(5, 2, 4))
    assert encoder.training


def test_wrong_shapes_name_the_expected_and_the_given():
    learner = LaplacianLearner(network(4), AGDO(4))
    with pytest.raises(RuntimeError, match="no pairs yet"):
        learner.eigenvalues()
    learner.update(rollout())
    with pytest.raises(ValueError, match=r"expected shape \(\.\.\., 3\), got \(5, 2\)"):
        learner.features(np.zeros((5, 2)))
    with pytest.raises(ValueError, match=r"expected each of shape \(3,\), got \(2,\)"):
        learner.update(temporal_pairs(np.zeros((4, 2, 2)), np.zeros((4, 2))))
    with pytest.raises(ValueError, match=r"expected shape \(\d+, 5\).*got \(\d+, 4\)"):
        LaplacianLearner(network(4), AGDO(5)).update(rollout())
    with pytest.raises(ValueError, match=r"expected shape \(\d+, 2, 4\) \(batch, actions, dim\)"):
        learner.update(rollout(actions=np.ones((10, 4))))
