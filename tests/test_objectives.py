"""Each objective against its equation, on a small irreversible chain with exact gradients."""

import numpy as np
import pytest
import torch

from laprl import AGDO, ALLO, GDO, GGDO, cosine_score, exact_spectrum

STATES, DIM = 5, 3
CHAIN = np.random.default_rng(0).dirichlet(np.full(STATES, 0.5), STATES)
RHO = np.linalg.matrix_power(CHAIN, 500)[0]
LAPLACIAN = np.eye(STATES) - (CHAIN + CHAIN.T * RHO / RHO[:, None]) / 2
START = np.random.default_rng(1).normal(size=(STATES, DIM))


def evaluate(objective, u):
    """The loss, its gradient and the constraint errors."""
    table = torch.tensor(u, requires_grad=True)
    graph = (table * (torch.tensor(RHO[:, None] * LAPLACIAN) @ table)).sum(0)
    error = objective.error(table * torch.tensor(RHO).sqrt()[:, None])
    loss = objective(graph, error, error)
    loss.backward()
    return loss.item(), table.grad.numpy(), error


def descend(objective, steps):
    u = START / 2
    for _ in range(steps):
        _, gradient, error = evaluate(objective, u)
        u = u - 0.04 * gradient / RHO[:, None]
        objective.ascend(error, error)
    return u


def inner(u, v):
    return (RHO * u * v).sum()


def test_agdo_gradient_is_equation_9():
    b, u = 3.0, START.T
    expected = [
        RHO * 2 * (LAPLACIAN @ u[i] + b * (inner(u[i], u[i]) - 1) * u[i])
        + RHO * 2 * b * sum(inner(u[i], u[j]) * u[j] for j in range(i))
        for i in range(DIM)
    ]
    np.testing.assert_allclose(evaluate(AGDO(DIM, b).double(), START)[1].T, expected)


@pytest.mark.parametrize(("kind", "c"), [(GDO, [1, 1, 1]), (GGDO, [3, 2, 1])])
def test_gdo_and_ggdo_are_equations_3_and_5(kind, c):
    u = START.T
    expected = sum(c[i] * inner(u[i], LAPLACIAN @ u[i]) for i in range(DIM)) + 3 * sum(
        min(c[j], c[k]) * (inner(u[j], u[k]) - (j == k)) ** 2 for j, k in np.ndindex(DIM, DIM)
    )
    assert evaluate(kind(DIM, 3.0).double(), START)[0] == pytest.approx(expected)


def test_agdo_settles_at_the_eigenvectors_with_the_norms_of_lemma_4_3():
    u, spectrum = descend(AGDO(DIM).double(), 1500), exact_spectrum(CHAIN)
    assert cosine_score(u, spectrum).min() > 0.9999
    np.testing.assert_allclose(RHO @ u**2, 1 - spectrum.eigenvalues[:DIM] / 2.5, atol=1e-4)


def test_allo_duals_give_the_eigenvalues():
    objective = ALLO(DIM, dual_lr=0.05).double()
    u, values = descend(objective, 1500), np.sort(np.linalg.eigvals(LAPLACIAN).real)[:DIM]
    np.testing.assert_allclose(-objective.duals.diag() / 2, values, atol=1e-3)
    np.testing.assert_allclose(u.T * RHO @ u, np.eye(DIM), atol=1e-3)


def test_allo_ascent_by_hand():
    objective = ALLO(1, barrier=2.0, dual_lr=0.5, barrier_growth=1.0)
    objective.ascend(torch.tensor([[1.0]]), torch.tensor([[3.0]]))
    assert (objective.duals.item(), objective.barrier.item()) == pytest.approx((1.0, 2.3))
    objective.ascend(torch.tensor([[-1000.0]]), torch.tensor([[1.0]]))
    assert (objective.duals.item(), objective.barrier.item()) == pytest.approx((-100.0, 2.3))


@pytest.mark.parametrize("kind", [GDO, GGDO, AGDO, ALLO])
def test_two_batches_give_an_unbiased_gradient_and_one_does_not(kind):
    objective = kind(DIM).double()

    def gradient(weighted_batches):
        table = torch.tensor(START, requires_grad=True)
        for weight, *batches in weighted_batches:
            errors = [objective.error(torch.tensor(scale) @ table) for scale in batches]
            (weight * objective(torch.zeros(DIM).double(), *errors)).backward()
        return table.grad.numpy()

    one, whole = np.eye(STATES)[:, None], np.diag(RHO**0.5)
    exact = gradient([(1.0, whole, whole)])
    two = gradient((RHO[s] * RHO[t], one[s], one[t]) for s, t in np.ndindex(STATES, STATES))
    np.testing.assert_allclose(two, exact)
    assert not np.allclose(gradient((RHO[s], one[s], one[s]) for s in range(STATES)), exact, 0.1)


@pytest.mark.parametrize(("name", "value"), [("dim", 0), ("dim", 2.5), ("barrier", 0)])
def test_impossible_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        AGDO(**{"dim": 2, name: value})
