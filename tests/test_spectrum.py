"""Exact spectra against closed forms and against the definition."""

import numpy as np
import pytest
from scipy import sparse

from laprl import cosine_score, exact_spectrum
from laprl.envs.grid import GridWorld
from laprl.laplacian.forms import state_chain
from laprl.laplacian.spectrum import DENSE_LIMIT, stationary_distribution


def corridor(right):
    """A walk that steps right with these probabilities, else left, and stays at the ends."""
    chain = np.diag(right[:-1], 1) + np.diag(1 - right[1:], -1)
    return chain + np.diag(1 - chain.sum(1))


@pytest.mark.parametrize(("n", "p"), [(20, 0.9), (20, 0.1), (250, 0.9), (DENSE_LIMIT + 100, 0.6)])
def test_a_corridor_with_a_drift_and_tiny_masses_matches_its_closed_form(n, p):
    spectrum = exact_spectrum(corridor(np.full(n, p)), 3)
    waves = 1 - 2 * np.sqrt(p * (1 - p)) * np.cos(np.array([1, 2]) * np.pi / n)
    np.testing.assert_allclose(spectrum.eigenvalues, [0, *waves], atol=1e-9)
    np.testing.assert_allclose(spectrum.stationary[1:] / spectrum.stationary[:-1], p / (1 - p))
    assert (spectrum.eigenvectors[:, 0] == 1).all()


def test_two_wells_keep_their_shares_and_an_underflow_is_named():
    rho = stationary_distribution(sparse.csr_array(corridor(np.repeat([0.1, 0.9], 80))))
    np.testing.assert_allclose(rho, rho[::-1])
    with pytest.raises(ValueError, match="stationary mass is below"):
        exact_spectrum(corridor(np.full(400, 0.9)))


def test_an_irreversible_sparse_chain_keeps_its_stationary_distribution():
    world = GridWorld("\n".join(["." * 40] * 40))
    chain = state_chain(world.dynamics(), np.random.default_rng(0).dirichlet(np.ones(4), 1600))
    rho = stationary_distribution(chain)
    np.testing.assert_allclose(rho @ chain, rho, rtol=1e-10)


@pytest.mark.parametrize("n", [2, 7, DENSE_LIMIT + 1])
def test_path_matches_its_closed_form(n):
    chain = (np.eye(n, k=1) + np.eye(n, k=-1)) / 2
    chain[0, 0] = chain[-1, -1] = 0.5
    k = np.arange(min(n, 7))
    spectrum = exact_spectrum(chain, len(k))
    np.testing.assert_allclose(spectrum.eigenvalues, 1 - np.cos(np.pi * k / n), atol=1e-10)
    waves = np.cos(np.pi * np.outer(np.arange(n) + 0.5, k) / n)
    np.testing.assert_allclose(cosine_score(waves, spectrum), 1)


@pytest.mark.parametrize("forward", [0.5, 0.9])
@pytest.mark.parametrize("n", [12, DENSE_LIMIT + 1])
def test_cycle_matches_its_closed_form_to_the_end_of_the_eigenspace(n, forward):
    step = np.roll(np.eye(n), 1, 1)
    spectrum = exact_spectrum(forward * step + (1 - forward) * step.T, 4)
    k = np.array([0, 1, 1, 2, 2])
    np.testing.assert_allclose(spectrum.eigenvalues, 1 - np.cos(2 * np.pi * k / n), atol=1e-10)
    waves = np.cos(2 * np.pi * np.outer(np.arange(n), k) / n + np.arange(5))
    np.testing.assert_allclose(cosine_score(waves, spectrum), 1)


@pytest.mark.parametrize("restart", [0, 0.1])
def test_irreversible_chain_satisfies_the_definition(restart):
    chain = np.random.default_rng(0).dirichlet(np.ones(6), 6)
    spectrum = exact_spectrum(chain, restart=restart)
    mixed = (1 - restart) * chain + restart / 6
    rho, u = np.linalg.matrix_power(mixed, 200)[0], spectrum.eigenvectors
    laplacian = np.eye(6) - (mixed + mixed.T * rho / rho[:, None]) / 2
    np.testing.assert_allclose(spectrum.stationary, rho)
    np.testing.assert_allclose(laplacian @ u, u * spectrum.eigenvalues, atol=1e-12)
    np.testing.assert_allclose(u.T * rho @ u, np.eye(6), atol=1e-12)
    np.testing.assert_allclose(u[:, 0], 1)


@pytest.mark.parametrize("goal", [None, (12, 12), (3, 7)])
@pytest.mark.parametrize("restart", [0, 0.001])
def test_sparse_solver_agrees_with_dense_on_repeated_eigenvalues(goal, restart):
    world = GridWorld("\n".join(["." * 25] * 25), goal)
    assert len(world.cells) > DENSE_LIMIT
    chain = state_chain(world.dynamics(), np.full((625, 4), 0.25))
    quick, dense = (exact_spectrum(chain, dim, restart=restart) for dim in (11, None))
    count = len(quick.eigenvalues)
    assert count == np.sum(dense.eigenvalues < dense.eigenvalues[10] + 1e-8)
    np.testing.assert_allclose(quick.eigenvalues, dense.eigenvalues[:count], atol=1e-10)
    np.testing.assert_allclose(cosine_score(dense.eigenvectors[:, :count], quick), 1)


@pytest.mark.parametrize(
    ("chain", "dim", "message"),
    [
        (np.ones((2, 3)) / 3, None, r"expected shape \(n, n\), got \(2, 3\)"),
        (np.ones((2, 2)), None, "sum to 1"),
        (sparse.eye_array(3), None, "cannot reach"),
        (np.ones((2, 2)) / 2, 3, "dim must be from 1 to the 2 nodes"),
    ],
)
def test_bad_chains_are_named(chain, dim, message):
    with pytest.raises(ValueError, match=message):
        exact_spectrum(chain, dim)
