"""Measure how close learned features are to exact eigenvectors."""

from typing import Any

import numpy as np
import scipy.linalg

from laprl.laplacian.spectrum import TIE, Floats, Spectrum


def cosine_score(features: Any, spectrum: Spectrum) -> Floats:
    """Give the cosine of each feature i with the whole eigenspace of the i-th eigenvalue.

    `features` is nodes × d. Cosines are weighted by the stationary distribution and lie in
    [0, 1]; signs and rotations within an eigenspace do not change them. A zero column scores 0.
    """
    learned, exact = _weighted(features, spectrum)
    values = spectrum.eigenvalues
    tied = np.abs(values[:, None] - values[: learned.shape[1]]) <= TIE
    inside = np.linalg.norm(tied * (exact.T @ learned), axis=0)
    return np.minimum(inside / np.maximum(np.linalg.norm(learned, axis=0), 1e-300), 1.0)


def subspace_score(features: Any, spectrum: Spectrum) -> float:
    """Compare the learned span with the exact one, by the mean cosine of their principal angles.

    It ignores order, and falls if two columns repeat one vector, which `cosine_score` forgives
    within an eigenspace. Dimensions that the features lack count as 0.
    """
    learned, exact = _weighted(features, spectrum)
    dim, values = learned.shape[1], spectrum.eigenvalues
    span = exact[:, values <= values[dim - 1] + TIE]
    cosines = scipy.linalg.svdvals(span.T @ scipy.linalg.orth(learned, rcond=1e-6))
    return float(np.minimum(cosines, 1).sum() / dim)


def eigenvalue_error(eigenvalues: Any, spectrum: Spectrum) -> float:
    """Give the mean relative error of the eigenvalues after the first, which is zero."""
    learned = np.asarray(eigenvalues, np.float64)[1:]
    return float(np.mean(np.abs(learned / spectrum.eigenvalues[1 : len(learned) + 1] - 1)))


def _weighted(features: Any, spectrum: Spectrum) -> tuple[Floats, Floats]:
    on_host = features.detach().cpu().numpy() if hasattr(features, "detach") else features
    learned = np.asarray(on_host, np.float64)
    nodes, known = spectrum.eigenvectors.shape
    if learned.ndim != 2 or len(learned) != nodes or not 1 <= learned.shape[1] <= known:
        raise ValueError(
            f"features: expected shape ({nodes}, d) with d at most {known}, got {learned.shape}"
        )
    root = np.sqrt(spectrum.stationary)[:, None]
    return root * learned, root * spectrum.eigenvectors
