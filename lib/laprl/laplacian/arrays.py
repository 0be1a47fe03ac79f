"""Handle observations alike, whether they are one array or a dict of arrays."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Array = ArrayLike | Tensor
Observations = Any
"""Observations are an array, or a mapping whose values are observations."""


def each(function: Callable[..., Any], first: Observations, *others: Observations) -> Any:
    """Apply `function` to every array of `first`, and to its counterparts in `others`."""
    layouts = [sorted(o, key=str) if isinstance(o, Mapping) else None for o in (first, *others)]
    if wrong := [layout for layout in layouts if layout != layouts[0]]:
        expected, given = (
            "one array" if k is None else f"keys {k}" for k in (layouts[0], *wrong[:1])
        )
        raise ValueError(f"observations: expected {expected}, got {given}")
    if not isinstance(first, Mapping):
        return function(first, *others)
    return {key: each(function, first[key], *(other[key] for other in others)) for key in first}


def leaves(observations: Observations) -> Iterator[Any]:
    if isinstance(observations, Mapping):
        for inner in observations.values():
            yield from leaves(inner)
    else:
        yield observations


def leading_shape(observations: Observations, axes: int) -> tuple[int, ...]:
    """Give the sizes of the first `axes` axes, on which all the arrays must agree."""
    shapes = {tuple(leaf.shape[:axes]) for leaf in leaves(observations)}
    if len(shapes) != 1:
        raise ValueError(f"observations: expected arrays that start alike, got {sorted(shapes)}")
    return shapes.pop()


def count(observations: Observations) -> int:
    return len(next(leaves(observations)))


def chunks(observations: Observations, size: int) -> Iterator[Observations]:
    for start in range(0, max(count(observations), 1), size):
        yield each(lambda rows, start=start: rows[start : start + size], observations)


def as_tensor(values: Array) -> Tensor:
    """Convert `values` to a tensor, without a copy where PyTorch can."""
    if isinstance(values, Tensor):
        return values.detach()
    return torch.from_numpy(np.require(values, requirements=["C", "W"]))


def as_rows(observations: Observations, shapes: Any) -> tuple[Observations, tuple[int, ...]]:
    """Flatten the leading axes, and give their shape too. One observation has the `shapes`."""
    batches = set()

    def flatten(shape: tuple[int, ...], values: Array) -> Tensor:
        rows = as_tensor(values)
        batch = rows.shape[: max(rows.ndim - len(shape), 0)]
        if rows.shape[len(batch) :] != tuple(shape):
            expected = ", ".join(["...", *map(str, shape)])
            raise ValueError(f"observations: expected shape ({expected}), got {tuple(rows.shape)}")
        batches.add(tuple(batch))
        return rows.reshape(batch.numel(), *shape)

    flat = each(flatten, shapes, observations)
    if len(batches) > 1:
        raise ValueError(f"observations: expected arrays that start alike, got {sorted(batches)}")
    return flat, batches.pop()
