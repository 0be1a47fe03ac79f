"""What a grid learner is scored against. Nothing here feeds back into learning."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from laprl.envs.grid import GridWorld
from laprl.laplacian.forms import state_chain
from laprl.laplacian.graph import Pairs
from laprl.laplacian.score import cosine_score
from laprl.laplacian.spectrum import Floats, Spectrum, exact_spectrum

RESOLVED = 0.97
"""The least expected cosine of a vector that a run calls resolved."""


def true_spectrum(world: GridWorld, policy: Floats, dim: int, hop_discount: float = 0) -> Spectrum:
    """Return the exact spectrum of the policy's chain P̂, which restarts about once an episode.

    Geometric hops learn another operator, the mixture (1 − γ) Σ_k γ^(k−1) P̂^k.
    """
    chain, restart = state_chain(world.dynamics(), policy), 1 / world.episode_steps
    if not hop_discount:
        return exact_spectrum(chain, dim, restart=restart)
    step = (1 - restart) * chain.toarray() + restart / len(policy)
    mixture = (1 - hop_discount) * np.linalg.solve(np.eye(len(step)) - hop_discount * step, step)
    return exact_spectrum(mixture.clip(0), dim)


def repeated(spectrum: Spectrum, times: int) -> Spectrum:
    """Repeat a spectrum for `times` pictures of each state, so that noise counts as error."""
    vectors, mass = np.tile(spectrum.eigenvectors, (times, 1)), np.tile(spectrum.stationary, times)
    return Spectrum(spectrum.eigenvalues, vectors, mass / times)


def expected_cosines(vectors: Floats, resamples: Iterable[Pairs]) -> Floats:
    """Estimate each vector's accuracy, as its mean cosine with those of resampled data.

    It needs no truth. Where two eigenvalues are closer than the data can tell, the resamples mix
    their vectors. `vectors` has a row for each state, or several such blocks of rows.
    """
    cosines, dim = [], vectors.shape[1]
    for pairs in resamples:
        states = len(pairs.observations)
        mass = np.bincount(pairs.anchors, pairs.anchor_weight, states).astype(float)
        exact = buffer_eigenvectors(pairs, dim)
        unit = exact / np.sqrt(mass @ exact**2).clip(1e-300)
        found = Spectrum(np.arange(dim, dtype=float), unit, mass)
        cosines.append(cosine_score(vectors, repeated(found, len(vectors) // states)))
    return np.mean(cosines, 0)


def buffer_eigenvectors(pairs: Pairs, dim: int) -> Floats:
    """Return what a perfect learner would find in this buffer, with zeros at unseen states."""
    states = len(pairs.observations)
    flow = sparse.csr_array((pairs.weight, (pairs.source, pairs.target)), (states, states))
    if not pairs.restart:  # A sample of episodes is no closed chain; its undirected graph is one.
        flow = flow + flow.T
    seen = np.flatnonzero(flow.sum(1))
    chain = sparse.diags_array(1 / flow.sum(1)[seen]) @ flow[seen][:, seen]
    found = min(dim, len(seen))
    vectors = np.zeros((states, dim))
    spectrum = exact_spectrum(chain, found, restart=pairs.restart or 1e-10)
    vectors[seen, :found] = spectrum.eigenvectors[:, :found]
    return vectors
