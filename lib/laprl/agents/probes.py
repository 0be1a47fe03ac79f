"""What a Laplacian branch has learned, measured on data that it has not trained on."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from laprl.laplacian.pairs import temporal_pairs
from laprl.laplacian.readout import effective_rank, rayleigh_ritz


def rank_and_roughness(features: Tensor, episode_ends: NDArray[np.bool_]) -> tuple[float, float]:
    """From features of shape time × environment × d, or with actions before d to average over.

    Roughness is the mean of ½·E[(u(s) − u(s′))²] over the whitened features u, at one hop. It is
    0 for constants and 1 for noise, and shrinking or copying features cannot lower it. A dimension
    that the features lack counts as noise.
    """
    states = (features.mean(2) if features.ndim == 4 else features).double()
    pairs = temporal_pairs(states, episode_ends)
    changes, points = pairs.differences(pairs.observations), pairs.anchor_rows(pairs.observations)
    gram = points.T @ points
    eigenvalues, _ = rayleigh_ritz(changes.T @ changes, gram)
    return effective_rank(gram), float(eigenvalues.nan_to_num(1.0).mean())
