"""The tabular theory against autograd and hand results, and its two counter-examples."""

from itertools import permutations

import numpy as np
import pytest
import torch

from laprl import AGDO, cosine_score
from laprl.laplacian import theory

B, DIM = 2.5, 3
RNG = np.random.default_rng(0)
CHAIN = theory.Chain.of(RNG.dirichlet(np.full(4, 0.5), 4))
START, LEAST = RNG.normal(size=(4, DIM)), CHAIN.rho.min()


def test_loss_and_field_are_those_of_the_trained_objective():
    u, objective = torch.tensor(START, requires_grad=True), AGDO(DIM, B).double()
    error = objective.error(u * torch.tensor(CHAIN.rho).sqrt()[:, None])
    loss = objective((u * (torch.tensor(CHAIN.dirichlet) @ u)).sum(0), error, error)
    loss.backward()
    assert theory.loss(START, CHAIN, B) == pytest.approx(loss.item())
    np.testing.assert_allclose(theory.field(START, CHAIN, B), u.grad)


def test_jacobian_matches_finite_differences():
    nudges = 1e-6 * np.eye(START.size).reshape(-1, DIM, 4).transpose(0, 2, 1)
    changes = [
        theory.field(START + h, CHAIN, B) - theory.field(START - h, CHAIN, B) for h in nudges
    ]
    expected = np.stack([change.T.ravel() for change in changes], 1) / 2e-6
    np.testing.assert_allclose(theory.jacobian(START, CHAIN, B), expected, atol=1e-6)


def test_every_permutation_is_an_equilibrium_and_only_the_ordered_one_is_stable():
    for order in permutations([0, 1, 2, 3, None], DIM):
        u = theory.equilibrium(CHAIN, B, order)
        np.testing.assert_allclose(theory.field(u, CHAIN, B), 0, atol=1e-12)
        assert (theory.growth_rate(u, CHAIN, B) < 0) == (order == (0, 1, 2))


@pytest.mark.parametrize("b", [B, 0.8])
def test_algorithm_1_reaches_the_minimum_loss(b):
    u = theory.descend(START, [CHAIN], b, 0.1, 5000, LEAST).features[-1]
    assert theory.loss(u, CHAIN, b) == pytest.approx(theory.minimum_loss(CHAIN, b, DIM), abs=1e-5)
    assert cosine_score(u, CHAIN.spectrum())[:2].min() > 0.999


def test_projection_and_constants_by_hand():
    projected = theory.project(np.array([[3.0, 1.0], [4.0, 1.0]]), rho_min=0.5)
    np.testing.assert_allclose(projected, [[1.2, 1], [1.6, 1]])
    assert theory.smoothness(b=1, dim=2, rho_min=0.5) == 44
    np.testing.assert_allclose(theory.ergodic_bound(3, 1, np.array([0, 4.0])), [6, 15])
    coin = theory.Chain.of(np.full((4, 4), 0.25))  # Every passage takes 4 steps, so κ = ½.
    np.testing.assert_allclose(theory.drift_bounds(coin, 0.2, 1, 2, 0.25), [0.2, 0.1, 0.7, 62.4])


def test_condition_number_matches_first_passage_times():
    ratios = []
    for j in range(4):
        others = np.delete(np.delete(CHAIN.transitions, j, 0), j, 1)
        ratios.append(np.linalg.solve(np.eye(3) - others, np.ones(3)).max() * CHAIN.rho[j])
    assert theory.condition_number(CHAIN) == pytest.approx(max(ratios) / 2)


@pytest.mark.parametrize("seed", range(10))
def test_lemma_4_6_holds_on_random_decision_processes(seed):
    rng = np.random.default_rng(seed)
    dynamics, policies = rng.dirichlet(np.full(4, 0.3), (4, 2)), rng.dirichlet([1, 1], (2, 4))
    before, after = map(theory.Chain.of, np.einsum("psa,sat->pst", policies, dynamics))
    least, delta = min(*before.rho, *after.rho), np.abs(policies[0] - policies[1]).sum(1).max()
    measured = theory.drifts(before, after, B, theory.probes(4, DIM, least, rng))
    assert (measured > 0).all()
    assert (measured <= theory.drift_bounds(before, delta, B, DIM, least)).all()


def test_proposition_4_5_fails_on_a_chain_that_stays_in_one_state():
    sticky = theory.Chain.of(np.tile([0.98, 0.01, 0.01], (3, 1)))
    u, v = np.zeros((2, 3, DIM))
    u[0], v[0] = 14.1, 14.0  # Both are in C, since 14.1² < 2/0.01.
    change = np.linalg.norm(theory.field(u, sticky, B) - theory.field(v, sticky, B))
    slope = change / np.linalg.norm(u - v)
    assert theory.smoothness(B, DIM, 0.01) < slope <= theory.steepest_slope([u], sticky, B, 0.01)


def test_theorem_4_7_fails_from_a_rotated_minimiser():
    rotation = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]])
    u = theory.equilibrium(CHAIN, B, (0, 1, 2)) @ rotation
    assert theory.loss(u, CHAIN, B) == pytest.approx(theory.minimum_loss(CHAIN, B, DIM), abs=1e-12)
    trace = theory.descend(u, [CHAIN], B, 1 / theory.smoothness(B, DIM, LEAST), 100, LEAST)
    assert trace.gradient_map.mean() > 1e-3
    assert theory.loss(trace.features[-1], CHAIN, B) > theory.loss(u, CHAIN, B) + 1e-9
