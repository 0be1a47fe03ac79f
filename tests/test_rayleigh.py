"""The whitened objective, the wide read-out, and the layer that keeps features steady for Q."""

import io

import numpy as np
import pytest
import torch
from scipy.linalg import eigh
from torch import nn

from laprl import (
    ALLO,
    LaplacianLearner,
    Rayleigh,
    cosine_score,
    exact_spectrum,
    temporal_pairs,
    transition_pairs,
    wide_read_out,
)
from laprl.agents.encoders import Branch, dense_encoder
from laprl.agents.whitening import Whitening, kept_white
from laprl.laplacian.graph import Pairs
from laprl.laplacian.readout import feature_drift

STATES, DIM = 12, 4
CHAIN = np.random.default_rng(0).dirichlet(np.full(STATES, 0.15), STATES)
RHO = np.linalg.matrix_power(CHAIN, 500)[0]
FLOW = RHO[:, None] * CHAIN
DIRICHLET = np.diag(RHO) - (FLOW + FLOW.T) / 2


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def whole_chain(observations=None):
    """An irreversible chain, whose states weigh from 0.002 to 0.2."""
    source, target = np.indices(FLOW.shape).reshape(2, -1)
    rows = torch.arange(STATES) if observations is None else observations
    return Pairs(rows, source, target, FLOW.ravel(), np.arange(STATES), RHO)


def loss_of(table):
    encoder = nn.Embedding.from_pretrained(torch.tensor(table), freeze=False)
    return LaplacianLearner(encoder, Rayleigh(table.shape[1])).loss(whole_chain()).item()


def ring_walks(rng, times=32, envs=16):
    return (rng.integers(30, size=envs) + rng.choice([-1, 1], (times, envs)).cumsum(0)) % 30


def test_the_loss_sums_the_ritz_values_of_the_span():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(STATES, DIM))
    ritz = eigh(table.T @ DIRICHLET @ table, table.T * RHO @ table, eigvals_only=True)
    assert loss_of(table) == pytest.approx((ritz / 2 - 1).sum(), abs=1e-4)
    mixed = 1e3 * table @ (np.eye(DIM) + 0.3 * rng.normal(size=(DIM, DIM)))
    assert loss_of(mixed) == pytest.approx(loss_of(table), abs=1e-4)


def test_a_copied_feature_gains_nothing_and_warns():
    table = np.random.default_rng(1).normal(size=(STATES, DIM))
    with pytest.warns(UserWarning, match="span fewer than their 5"):
        assert loss_of(table[:, [0, 1, 2, 3, 0]]) == pytest.approx(loss_of(table), abs=1e-4)


def test_it_reaches_the_weighted_spectrum_of_an_irreversible_chain():
    learner = LaplacianLearner(nn.Embedding(STATES, DIM), Rayleigh(DIM), lr=0.1)
    for _ in range(400):
        learner.update(whole_chain())
    values, vectors = eigh(DIRICHLET, np.diag(RHO))
    features = learner.features(np.arange(STATES)).numpy()
    np.testing.assert_allclose(learner.eigenvalues(), values[:DIM], atol=1e-3)
    np.testing.assert_allclose(abs(features.T * RHO @ vectors[:, :DIM]), np.eye(DIM), atol=0.02)


def test_defaults_recover_a_ring_from_short_fresh_rollouts():
    rng, step = np.random.default_rng(0), np.roll(np.eye(30), 1, 1)
    learner = LaplacianLearner(nn.Embedding(30, 5), Rayleigh(5))
    for _ in range(600):
        learner.update(temporal_pairs(ring_walks(rng), np.zeros((32, 16), bool)))
    exact = 1 - np.cos(2 * np.pi * np.array([1, 1, 2, 2]) / 30)
    features = learner.features(np.arange(30))
    assert cosine_score(features, exact_spectrum((step + step.T) / 2))[:5].min() > 0.99
    np.testing.assert_allclose(learner.eigenvalues()[1:], exact, rtol=0.1)


def test_a_restored_learner_keeps_its_signs_and_continues_identically():
    rng, ends = np.random.default_rng(0), np.zeros((32, 16), bool)
    learner, copy = (LaplacianLearner(nn.Embedding(30, 5), Rayleigh(5)) for _ in "ab")
    for _ in range(20):
        learner.update(temporal_pairs(ring_walks(rng), ends))
        learner.read_out()
    torch.save(learner.state_dict(), file := io.BytesIO())
    copy.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    pairs = temporal_pairs(ring_walks(rng), ends)
    for each in (learner, copy):
        each.update(pairs)
    assert torch.equal(learner.features(np.arange(30)), copy.features(np.arange(30)))


def test_too_small_a_batch_is_refused_with_the_size_that_it_needs():
    learner = LaplacianLearner(nn.Linear(3, 8), Rayleigh(8))
    before = learner.encoder.weight.clone()
    with pytest.raises(ValueError, match=r"at least 16 pairs.* has 15"):
        learner.update(transition_pairs(torch.randn(15, 3), torch.randn(15, 3)))
    assert learner.updates == 0
    assert torch.equal(learner.encoder.weight, before)


@pytest.mark.parametrize("fault", ["identical frames", "dead features"])
def test_features_that_span_nothing_give_a_finite_loss_and_a_warning(fault):
    encoder = nn.Sequential(nn.Linear(3, 4), nn.ReLU())
    frames = torch.ones(20, 4, 3) if fault == "identical frames" else torch.randn(20, 4, 3)
    nn.init.constant_(encoder[0].bias, 1 if fault == "identical frames" else -100)
    learner = LaplacianLearner(encoder, Rayleigh(4))
    with pytest.warns(UserWarning, match=r"too much alike.* dead units"):
        learner.update(temporal_pairs(frames, np.zeros((20, 4), bool)))
    assert np.isfinite(learner.diagnostics()["loss"])
    assert all(p.isfinite().all() for p in encoder.parameters())


def test_the_wide_read_out_of_a_full_basis_is_the_exact_spectrum():
    encoder = nn.Sequential(nn.Linear(STATES, 20), nn.Tanh(), nn.Linear(20, DIM)).double()
    hidden, states = encoder[0].weight.clone(), torch.eye(STATES).double()
    wide_read_out(encoder, [whole_chain(states)] * 2)
    exact = eigh(DIRICHLET, np.diag(RHO))[1][:, :DIM]
    features = encoder(states).detach().numpy()
    np.testing.assert_allclose(abs(features.T * RHO @ exact), np.eye(DIM), atol=1e-4)
    assert torch.equal(encoder[0].weight, hidden)


def test_a_wide_read_out_needs_more_pairs_than_units():
    pairs = transition_pairs(torch.randn(30, 20), torch.randn(30, 20))
    with pytest.raises(ValueError, match="at least 40 pairs"):
        wide_read_out(nn.Linear(20, DIM), pairs)


def test_whitening_undoes_a_flip_a_swap_and_a_change_of_scale():
    raw, layer = torch.randn(4000, 3) @ torch.ones(3, 3).triu(), Whitening(3)
    layer.follow(layer(raw), layer(raw))
    before = layer(raw)
    torch.testing.assert_close(before.T @ before / len(raw), torch.eye(3), atol=0.01, rtol=0)
    changed = raw[:, [1, 0, 2]] * torch.tensor([-1, 2, 0.5])
    layer.follow(before, layer(changed))
    assert feature_drift(before, layer(changed)) < 0.02


def test_whitened_features_drift_no_more_than_allos():
    angles = torch.arange(30) * 2 * torch.pi / 30
    circle, drift = torch.stack([angles.cos(), angles.sin()], 1), {}
    for objective in (ALLO(5), Rayleigh(5)):
        torch.manual_seed(0)
        rng, branch = np.random.default_rng(0), Branch(dense_encoder([2], 64), None, 64, 5, False)
        branch.whitening = Whitening(5) if objective.whitens else None
        learner, steps = LaplacianLearner(branch, objective, lr=1e-3), []
        for _ in range(150):
            frames, before = circle[ring_walks(rng)], learner.encode(circle)
            with kept_white(branch, frames.flatten(0, 1)):
                learner.update(temporal_pairs(frames, np.zeros((32, 16), bool)))
            steps.append(feature_drift(before, learner.encode(circle)))
        drift[objective.whitens] = np.array(steps[3:])  # The first few find the Gram matrix.
    features = learner.encode(circle)
    torch.testing.assert_close(features.T @ features / 30, torch.eye(5), atol=0.2, rtol=0)
    assert drift[True].mean() < drift[False].mean()
    assert drift[True].max() < drift[False].max()
