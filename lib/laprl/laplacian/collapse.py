"""Warn when the features have collapsed, or when badly scaled inputs will make them."""

import warnings

import torch
from torch import Tensor, nn

from laprl.laplacian.encoding import Encoding
from laprl.laplacian.graph import Pairs

FAINT = 1e-5, 1 / 20
"""An input is faint if its range is between these shares of the largest value. Less is constant."""
FAR = 10
"""The inputs are far from zero if their mean is so many times as long as their spread."""


def warn_of_missing_features(eigenvalues: Tensor) -> None:
    """Warn if the encoder's outputs span fewer dimensions than there are features."""
    if eigenvalues.isnan().any():
        warnings.warn(
            f"the features have collapsed to fewer than their {len(eigenvalues)} dimensions, so "
            "the last are zero, with eigenvalues of NaN: the inputs are badly scaled or too much "
            "alike, or the encoder is too narrow or has dead units",
            stacklevel=5,
        )


def warn_of_low_barrier(eigenvalues: Tensor, barrier: float) -> None:
    """Warn if a feature lowers its loss by shrinking to zero. Eigenvalues do not exceed 2."""
    if barrier < 2 and not (eigenvalues < barrier).all():
        warnings.warn(
            f"a feature's eigenvalue reaches the barrier of {barrier:.3g}, so it may collapse to "
            "zero and leave only noise: raise the barrier above 2",
            stacklevel=4,
        )


def warn_of_scaling(encoding: Encoding, samples: list[Pairs]) -> None:
    """Check what a first linear layer receives, which is after any scaling by the encoder."""
    first = next(m for m in encoding.encoder.modules() if list(m.parameters(recurse=False)))
    if type(first) is not nn.Linear:
        return
    seen = [rows for pairs in samples for rows in encoding.inputs_of(first, pairs)]
    if not seen:
        return
    inputs = torch.cat([rows.reshape(-1, first.in_features) for rows in seen]).float()
    share = (inputs.amax(0) - inputs.amin(0)) / inputs.abs().max()
    if inputs.mean(0).norm() > FAR * inputs.std(0).norm() > 0:
        fault = "its inputs are far from zero beside their spread"
    elif faint := ((share > FAINT[0]) & (share < FAINT[1])).nonzero().flatten().tolist():
        fault = f"its input {faint[0]} varies far less than the others"
    else:
        return
    warnings.warn(
        f"the encoder's first layer learns badly, and the features may collapse, because {fault}: "
        "standardise the observations",
        stacklevel=5,
    )
