"""Decide how long to train on a fixed set of pairs."""

import time
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

ROUND = 100
"""A round has this many updates, or a quarter of those so far if that is more."""
GAIN = 0.01
"""A round helps if it takes any eigenvalue this share below its lowest value so far.

Their mean would hide one late feature that is only now leaving a rougher eigenvector.
"""
SCALES = 1, 1 / 3, 1 / 10
"""The step size goes on to the next of these multiples after a round that does not help."""


def train_until_flat(
    update: Callable[[float], None], eigenvalues: Callable[[], Tensor], most: int, progress: bool
) -> None:
    """Call `update(scale)` in rounds, until even the smallest step gains nothing."""
    scales, best, done, shown = list(SCALES), torch.tensor(torch.inf), 0, time.monotonic()

    def show(updates: int, end: str = "") -> None:
        figure = f", mean eigenvalue {best.mean():<9.4g}" if done else ""
        print(f"\rfit: {updates:,} updates{figure}", end=end, flush=True)

    while scales and done < most:
        length = min(max(ROUND, done // 4), most - done)
        for number in range(length):
            update(scales[0])
            if progress and time.monotonic() > shown + 1:
                show(done + number + 1)
                shown = time.monotonic()
        roughness = _after_the_constant(eigenvalues())
        if length >= ROUND and (roughness > (1 - GAIN) * best).all():
            scales.pop(0)
        best, done = torch.minimum(best, roughness), done + length
    if progress:
        show(done, end="\n")
    if scales:
        warnings.warn(
            f"fit stopped short at max_updates={most}, before the features had settled: call it "
            "again to go on",
            stacklevel=3,
        )


def _after_the_constant(eigenvalues: Tensor) -> Tensor:
    """Leave out the first, if there are others. A missing feature is as rough as can be."""
    others = eigenvalues[1:] if len(eigenvalues) > 1 else eigenvalues
    return others.cpu().nan_to_num(2).clamp(min=1e-8)
