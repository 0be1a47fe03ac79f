"""What a Laplacian branch has learned, measured on data that it has not trained on."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from laprl.laplacian.pairs import temporal_pairs
from laprl.laplacian.readout import effective_rank, rayleigh_ritz

FOLDS, SHRINKAGE = 5, 1e-3
CHUNK, EXTREMES = 128, 4


def rank_and_roughness(features: Tensor, episode_ends: NDArray[np.bool_]) -> tuple[float, float]:
    """Measure the effective rank and the roughness of features along some trajectories.

    Their shape is time × environment × d. An axis of actions before d is averaged over.
    Roughness is the mean of ½·E[(u(s) − u(s′))²] over the whitened features u, at one hop. It is
    0 for constants and 1 for noise, and shrinking or copying features cannot lower it. A dimension
    that the features lack counts as noise.
    """
    states = (features.mean(2) if features.ndim == 4 else features).double()
    dirichlet, gram = _moments(states, episode_ends)
    eigenvalues, _ = rayleigh_ritz(dirichlet, gram)
    return effective_rank(gram), float(eigenvalues.nan_to_num(1.0).mean())


def linear_probe(features: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-validated R² of a linear fit from `features` to each column of `labels`.

    Rows are in order of time, and each fifth is predicted from the others. The features are
    whitened first, so only their span counts. R² is below 0 where the mean predicts better.
    """
    features, labels = features.double(), labels.double()
    fold = torch.arange(len(labels)) * FOLDS // len(labels)
    errors = torch.zeros_like(labels)
    for held in (fold == k for k in range(FOLDS)):
        x, y = features - features[~held].mean(0), labels - labels[~held].mean(0)
        gram = x[~held].T @ x[~held]
        x = x @ rayleigh_ritz(gram, gram)[1]
        errors[held] = y[held] - x[held] @ (x[~held].T @ y[~held]) / (1 + SHRINKAGE)
    return 1 - errors.square().mean(0) / labels.var(0, correction=0)


def measure_games(
    encode: Callable[[Tensor], Tensor], moments: Iterable[Any], addresses: Mapping[str, int]
) -> dict[str, float]:
    """Measure rank and roughness, and probe the console's memory, on games from `random_play`.

    `lowest_i` and `highest_i` are the steps at which the i-th smoothest feature is so.
    """
    moments, parts, ram, ends = iter(moments), [], [], []
    while chunk := list(islice(moments, CHUNK)):
        output = encode(torch.from_numpy(np.stack([moment.frames for moment in chunk]))).cpu()
        parts.append(output.mean(1) if output.ndim == 3 else output)
        ram += [moment.ram[list(addresses.values())] for moment in chunk]
        ends += [[moment.last] for moment in chunk]
    features = torch.cat(parts).double()
    dirichlet, gram = _moments(features[:, None], np.array(ends))
    eigenvalues, rotation = rayleigh_ritz(dirichlet, gram)
    found = {
        "held_out_rank": effective_rank(gram),
        "held_out_span": float(eigenvalues.isfinite().sum()),
        "held_out_roughness": float(eigenvalues.nan_to_num(1.0).mean()),
    }
    fits = linear_probe(features, torch.from_numpy(np.array(ram))).tolist()
    found |= {f"probe_{name}": fit for name, fit in zip(addresses, fits, strict=True)}
    for i, values in enumerate((features @ rotation).T[1 : 1 + EXTREMES], 2):
        found |= {f"lowest_{i}": int(values.argmin()), f"highest_{i}": int(values.argmax())}
    return found


def _moments(states: Tensor, episode_ends: NDArray[np.bool_]) -> tuple[Tensor, Tensor]:
    pairs = temporal_pairs(states, episode_ends, autoreset="same_step")
    changes, points = pairs.differences(pairs.observations), pairs.anchor_rows(pairs.observations)
    return changes.T @ changes, points.T @ points
