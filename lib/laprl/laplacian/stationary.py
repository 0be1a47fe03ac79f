"""Compute stationary distributions that are accurate in every entry, however small.

A linear solver subtracts, and so loses masses below 10⁻¹⁶ of the largest. Eliminating states as
Grassmann, Taksar and Heyman do only adds, multiplies and divides.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

Floats = NDArray[np.float64]
SMALLEST_MASS = 1e-300


def stationary_distribution(chain: sparse.csr_array, restart: float = 0.0) -> Floats:
    """Find how often the chain visits each node: ρᵀ = ρᵀ((1 − restart)·P + restart·uniform)."""
    nodes = chain.shape[0]
    if not 0 <= restart < 1:
        raise ValueError(f"restart must be in [0, 1), got {restart}")
    if restart:  # No mass is below restart / nodes.
        rho = spsolve((sparse.eye_array(nodes) - (1 - restart) * chain.T).tocsc(), np.ones(nodes))
        return rho / rho.sum()
    if connected_components(chain > 0, connection="strong")[0] > 1:
        raise ValueError("some node cannot reach another: give restart a small positive value")
    with np.errstate(all="ignore"):
        rho = _eliminate_sparse(sparse.csr_array(chain, dtype=np.float64))
        rho /= rho.sum()
    if not rho.min() > SMALLEST_MASS:
        raise ValueError(
            f"some node's stationary mass is below {SMALLEST_MASS}: give restart a small "
            "positive value"
        )
    return rho


def _eliminate_sparse(rates: sparse.csr_array) -> Floats:
    """Take out many nodes at once, of few neighbours and with no edge among them."""
    rounds, rng = [], np.random.default_rng(0)
    while (nodes := rates.shape[0]) > 100 and rates.nnz < nodes**2 / 10:
        rates = sparse.csr_array(sparse.triu(rates, 1) + sparse.tril(rates, -1))
        linked = sparse.csr_array((rates + rates.T) > 0)
        priority = 1 / (np.diff(linked.indptr) + rng.random(nodes))
        out = priority > (linked @ sparse.diags_array(priority)).max(1).toarray().ravel()
        entering = rates[~out][:, out] @ sparse.diags_array(1 / rates[out].sum(1))
        rates = sparse.csr_array(rates[~out][:, ~out] + entering @ rates[out][:, ~out])
        rounds.append((out, entering))
    rho = _eliminate_dense(rates.toarray())
    for out, entering in reversed(rounds):
        kept, rho = rho, np.empty(len(out))
        rho[~out], rho[out] = kept, kept @ entering
    return rho


def _eliminate_dense(rates: Floats) -> Floats:
    for last in range(len(rates) - 1, 0, -1):
        rates[:last, last] /= rates[last, :last].sum()
        rates[:last, :last] += np.outer(rates[:last, last], rates[last, :last])
    rho = np.ones(len(rates))
    for node in range(1, len(rates)):
        rho[node] = rho[:node] @ rates[:node, node]
    return rho
