"""Compute the exact eigenvalues and eigenvectors of a finite Markov chain's Laplacian."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from laprl.laplacian.stationary import Floats, stationary_distribution

TIE = 1e-8
"""Eigenvalues closer than this share an eigenspace. Real gaps on the maps go down to 4e-4."""
DENSE_LIMIT = 600
SHIFT = 1e-4


@dataclass(frozen=True)
class Spectrum:
    """Hold the smallest eigenpairs, to the end of the last eigenspace that was asked for.

    The eigenvectors are columns, orthonormal under the weights `stationary`.
    """

    eigenvalues: Floats
    eigenvectors: Floats
    stationary: Floats


def exact_spectrum(transitions: Any, dim: int | None = None, *, restart: float = 0.0) -> Spectrum:
    """Compute the eigenvalues and eigenvectors of a Markov chain's Laplacian.

    That is L = I − ½(P + D⁻¹PᵀD), where the diagonal of D is the stationary distribution of P.

    Args:
        transitions: a dense or sparse n × n matrix whose rows sum to 1.
        dim: how many eigenpairs are needed; all by default.
        restart: the probability with which the chain jumps to a uniformly drawn node instead.
    """
    chain = _checked(transitions)
    nodes = chain.shape[0]
    if dim is not None and not 1 <= dim <= nodes:
        raise ValueError(f"dim must be from 1 to the {nodes} nodes, got {dim}")
    rho = stationary_distribution(chain, restart)
    flow = sparse.diags_array((1 - restart) * rho) @ chain
    if dim is None or nodes <= DENSE_LIMIT or 4 * dim > nodes:
        return form_spectrum(
            dirichlet_matrix(flow.toarray() + restart * rho[:, None] / nodes), rho, dim
        )
    return _sparse_spectrum(flow, rho, restart, dim)


def dirichlet_matrix(flow: Floats) -> Floats:
    """Build the matrix A that measures roughness: fᵀAf = ½ Σ flow(x, y)·(f(x) − f(y))²."""
    symmetric = (flow + flow.T) / 2
    np.fill_diagonal(symmetric, 0)
    return np.diag(symmetric.sum(1)) - symmetric


def form_spectrum(dirichlet: Floats, measure: Floats, dim: int | None = None) -> Spectrum:
    """Find the smoothest functions, by solving dirichlet·u = λ·diag(measure)·u."""
    root = np.sqrt(measure)
    values, vectors = scipy.linalg.eigh(dirichlet / root / root[:, None], driver="evd")
    return _smallest(values, vectors, measure, dim or len(measure))


def _smallest(values: Floats, vectors: Floats, measure: Floats, dim: int) -> Spectrum:
    count = int(np.sum(values <= values[dim - 1] + TIE))
    eigenvectors = vectors[:, :count] / np.sqrt(measure)[:, None]
    eigenvectors[:, 0] *= np.copysign(1, eigenvectors[:, 0] @ measure)
    if abs(eigenvectors[:, 0] @ measure - 1) < 1e-12:  # Round-off swamps it where ρ is tiny.
        eigenvectors[:, 0] = 1
    return Spectrum(np.maximum(values[:count], 0), eigenvectors, measure)


def _sparse_spectrum(flow: sparse.csr_array, rho: Floats, restart: float, dim: int) -> Spectrum:
    """Solve a large chain by shift-and-invert Lanczos, with Woodbury's identity for restarts."""
    nodes, root = len(rho), np.sqrt(rho)
    scale = sparse.diags_array(1 / root)
    shifted = (1 + SHIFT) * sparse.eye_array(nodes) - scale @ (flow + flow.T) @ scale / 2
    solve = splu(shifted.tocsc()).solve
    left = np.stack([root, 1 / (nodes * root)], 1) * np.sqrt(restart / 2)
    right, solved = left[:, ::-1].T, solve(left)
    correction = solved @ np.linalg.inv(np.eye(2) - right @ solved)

    def inverse(vector: Floats) -> Floats:
        partial = solve(vector)
        return partial + correction @ (right @ partial)

    operator = LinearOperator((nodes, nodes), inverse, dtype=np.float64)
    start, count = np.random.default_rng(0).normal(size=nodes), 2 * dim + 8
    while True:
        inverses, vectors = eigsh(operator, min(count, nodes - 1), which="LA", v0=start)
        spectrum = _smallest(1 / inverses[::-1] - SHIFT, vectors[:, ::-1], rho, dim)
        if len(spectrum.eigenvalues) < count:
            return spectrum
        count *= 2


def _checked(transitions: ArrayLike) -> sparse.csr_array:
    matrix: Any = transitions if sparse.issparse(transitions) else np.asarray(transitions)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"transitions: expected shape (n, n), got {matrix.shape}")
    chain = sparse.csr_array(matrix, dtype=np.float64)
    sums = chain.sum(1)
    if chain.min() < 0 or not np.allclose(sums, 1, atol=1e-5):
        raise ValueError("transitions: every row must hold probabilities that sum to 1")
    return sparse.csr_array(sparse.diags_array(1 / sums) @ chain)
