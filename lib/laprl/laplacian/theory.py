"""Check the convergence theory of AGDO, on small chains and with exact gradients.

The theory is Section 4 of Ahmed et al., "Online Laplacian-Based Representation Learning in
Reinforcement Learning", whose numbers are cited. Features `u` are states × d; `b` is the barrier.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from laprl.laplacian.spectrum import (
    Floats,
    Spectrum,
    dirichlet_matrix,
    form_spectrum,
    stationary_distribution,
)


@dataclass(frozen=True)
class Chain:
    """Hold a small Markov chain P, its stationary distribution ρ, and the matrix diag(ρ)·L."""

    transitions: Floats
    rho: Floats
    dirichlet: Floats

    @classmethod
    def of(cls, transitions: Floats) -> Self:
        rho = stationary_distribution(sparse.csr_array(transitions))
        return cls(transitions, rho, dirichlet_matrix(rho[:, None] * transitions))

    def spectrum(self) -> Spectrum:
        return form_spectrum(self.dirichlet, self.rho)


class Trace(NamedTuple):
    """Hold the features before and after each stage, and ‖G‖² (Eq. 10) at every step."""

    features: Floats
    gradient_map: Floats


def loss(u: Floats, chain: Chain, b: float) -> float:
    """Compute the loss of Eq. 7, which is Σ_i ⟨u_i, L u_i⟩ + (b/2)·‖Gram − I‖²."""
    error = u.T * chain.rho @ u - np.eye(u.shape[1])
    return float((u * (chain.dirichlet @ u)).sum() + b / 2 * np.square(error).sum())


def minimum_loss(chain: Chain, b: float, dim: int) -> float:
    """Give the lowest loss: Σ_i (λ_i − λ_i²/2b) over the smallest eigenvalues, each capped at b."""
    values = np.minimum(chain.spectrum().eigenvalues[:dim], b)
    return float((values - values**2 / (2 * b)).sum())


def field(u: Floats, chain: Chain, b: float) -> Floats:
    """Compute the direction g that AGDO descends (Eq. 9).

    It uses one triangle of the error matrix, where the gradient of `loss` would use all of it.
    """
    weighted = chain.rho[:, None] * u
    return 2 * (chain.dirichlet @ u + b * (weighted @ np.triu(u.T @ weighted) - weighted))


def jacobian(u: Floats, chain: Chain, b: float) -> Floats:
    """Differentiate g by the features, in d × d blocks. Eq. 16 keeps only the diagonal ones."""
    (states, dim), measure = u.shape, np.diag(chain.rho)
    weighted = measure @ u
    gram, blocks = u.T @ weighted, np.zeros((dim, states, dim, states))
    for i in range(dim):
        blocks[i, :, i] = 2 * (chain.dirichlet - b * measure)
        for j in range(i + 1):
            blocks[i, :, i] += 2 * b * np.outer(weighted[:, j], weighted[:, j])
            blocks[i, :, j] += 2 * b * np.outer(weighted[:, j], weighted[:, i])
            blocks[i, :, j] += 2 * b * gram[i, j] * measure
    return blocks.reshape(u.size, u.size)


def equilibrium(chain: Chain, b: float, order: Sequence[int | None]) -> Floats:
    """Build a point at which g vanishes (Lemma 4.3).

    It has the eigenvectors `order`, at squared norm 1 − λ/b. None stands for a zero feature.
    """
    spectrum = chain.spectrum()
    scaled = spectrum.eigenvectors * np.sqrt(np.maximum(1 - spectrum.eigenvalues / b, 0))
    return np.stack([np.zeros(len(scaled)) if k is None else scaled[:, k] for k in order], 1)


def growth_rate(u: Floats, chain: Chain, b: float) -> float:
    """Find how fast the worst small disturbance grows under u̇ = −g. Negative means stable."""
    return float(-np.linalg.eigvals(jacobian(u, chain, b)).real.min())


def project(u: Floats, rho_min: float) -> Floats:
    """Project onto the set C, where each feature's Euclidean squared norm is at most 2/ρ_min."""
    return u / np.sqrt(np.maximum(np.square(u).sum(0) * rho_min / 2, 1))


def descend(
    u: Floats, chains: Sequence[Chain], b: float, step: float, steps_each: int, rho_min: float
) -> Trace:
    """Run Algorithm 1, with a policy that changes after every `steps_each` steps."""
    features, squares = [u], []
    for chain in chains:
        for _ in range(steps_each):
            before, u = u, project(u - step * field(u, chain, b), rho_min)
            squares.append(np.square(before - u).sum() / step**2)
        features.append(u)
    return Trace(np.array(features), np.array(squares))


def smoothness(b: float, dim: int, rho_min: float) -> float:
    """Give α, the bound of Proposition 4.5 on how fast g can change."""
    return 2 + (2 + (12 + 4 * dim) / rho_min) * b


def probes(states: int, dim: int, rho_min: float, rng: np.random.Generator) -> list[Floats]:
    """Choose points on the edge of C: one with all features on each state, and 200 at random."""
    directions = [*np.eye(states)[:, :, None].repeat(dim, 2), *rng.normal(size=(200, states, dim))]
    return [u / np.linalg.norm(u, axis=0) * np.sqrt(2 / rho_min) for u in directions]


def steepest_slope(points: Sequence[Floats], chain: Chain, b: float, rho_min: float) -> float:
    """Search for the largest ‖g(u) − g(u′)‖/‖u − u′‖, for u and u′ in C near `points`."""
    slopes = []
    for point in points:
        direction = np.linalg.svd(jacobian(point, chain, b))[2][0].reshape(point.T.shape).T
        u, v = (project(0.999 * point + side * 1e-4 * direction, rho_min) for side in (1, -1))
        change = field(u, chain, b) - field(v, chain, b)
        slopes.append(np.linalg.norm(change) / np.linalg.norm(u - v))
    return float(max(slopes))


def condition_number(chain: Chain) -> float:
    """Measure how sensitive the stationary distribution is to a change of the chain.

    This is Cho and Meyer's κ = ½ max_{i≠j} m_ij/m_jj, for mean first passage times m. With the
    fundamental matrix Z, m_ij/m_jj = Z_jj − Z_ij.
    """
    fundamental = np.linalg.inv(np.eye(len(chain.rho)) - chain.transitions + chain.rho)
    return float((fundamental.diagonal() - fundamental).max() / 2)


def drift_bounds(chain: Chain, delta: float, b: float, dim: int, rho_min: float) -> Floats:
    """Bound how far P, ρ, the Laplacian and the loss move if the policy moves by `delta`.

    These are Lemma 4.6 (a) to (d).
    """
    of_rho = condition_number(chain) * delta
    of_laplacian = np.sqrt(len(chain.rho)) * (delta + of_rho) + of_rho
    of_loss = 2 * dim * of_laplacian / rho_min + 8 * b * dim**2 * of_rho / rho_min**2
    return np.array([delta, of_rho, of_laplacian, of_loss])


def drifts(before: Chain, after: Chain, b: float, points: Sequence[Floats]) -> Floats:
    """Measure the changes that `drift_bounds` bounds. The loss's is the largest at `points`."""
    return np.array(
        [
            np.linalg.norm(after.transitions - before.transitions, np.inf),
            np.abs(after.rho - before.rho).max(),
            np.linalg.norm(after.dirichlet - before.dirichlet, 2),
            max(abs(loss(u, after, b) - loss(u, before, b)) for u in points),
        ]
    )


def ergodic_bound(alpha: float, excess: float, loss_drift: Floats) -> Floats:
    """Bound the mean of ‖G‖² over the first T steps, for every T (Eq. 12).

    `excess` is L(u¹) − L*, and `loss_drift` holds each step's bound on the drift of the loss.
    """
    return 2 * alpha * (excess + np.cumsum(loss_drift)) / np.arange(1, len(loss_drift) + 1)
