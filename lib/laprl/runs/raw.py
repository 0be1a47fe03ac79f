"""From observations as a run's environment hands them over, to its network's input."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from laprl.build.parts import make_world
from laprl.build.pqn import make_envs
from laprl.envs.names import family
from laprl.settings.environments import probe
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings

COORDINATES = spaces.Box(-0.5, 0.5, (2,))


def read_raw(settings: PQNSettings | GridSettings, raw: Any) -> tuple[Tensor, tuple[int, ...]]:
    """Return one row for each observation, and the batch shape that they came in."""
    if isinstance(settings, GridSettings) or family(settings.env) == "grid":
        world = settings if isinstance(settings, GridSettings) else settings.world
        if world.pictures:
            shape = *make_world(world, 0).floor.shape, 3
            rows, batch = _checked(spaces.Box(0, 255, shape, np.uint8), raw)
            return torch.tensor(rows), batch
        points, batch = read_coordinates(raw)
        return points if world is settings else 2 * points, batch
    if family(settings.env) == "atari":
        stacked_last = np.shape(raw)[-3:] == (84, 84, 4)
        shape = (84, 84, 4) if stacked_last else (4, 84, 84)
        rows, batch = _checked(spaces.Box(0, 255, shape, np.uint8), raw)
        return torch.tensor(
            rows if stacked_last else rows.transpose(0, 2, 3, 1)
        ).contiguous(), batch
    if family(settings.env) == "minatar":
        shape = make_envs(settings, 1).shape
        rows, batch = _checked(spaces.Box(0, 1, shape, np.bool_), raw)
        return torch.tensor(rows).byte() * 255, batch
    from laprl.envs.spaces import observation_reader

    space, reading = probe(settings.env).space, settings.observation
    read = observation_reader(space, reading.layout, reading.loose_bounds or ())
    values: Any
    if isinstance(space, spaces.Tuple):  # One tuple, a tuple of arrays, or a list of tuples.
        parts = raw if isinstance(raw, tuple) else list(zip(*raw, strict=True))
        if len(parts) != len(space):
            raise UserError(f"observations: expected {len(space)} parts, got {len(parts)}")
        columns, batches = zip(*map(_checked, space, parts), strict=True)
        values, batch = zip(*columns, strict=True), batches[0]
    else:
        values, batch = _checked(space, raw)
    return torch.from_numpy(np.stack([read(value) for value in values])), batch


def read_coordinates(raw: Any) -> tuple[Tensor, tuple[int, ...]]:
    rows, batch = _checked(COORDINATES, raw)
    if np.abs(rows).max(initial=0) > 0.5:
        raise UserError(
            "observations: expected (row / H − ½, column / W − ½), got values beyond ±½"
        )
    return torch.from_numpy(rows.astype(np.float32)), batch


def _checked(space: Any, raw: Any) -> tuple[NDArray[Any], tuple[int, ...]]:
    array = raw.detach().cpu().numpy() if isinstance(raw, Tensor) else np.asarray(raw)
    batch = array.shape[: max(array.ndim - len(space.shape), 0)]
    if space.dtype.kind == "f":  # Bytes would be frames that span 0 to 255.
        typed = array.dtype.kind in "fi" and (len(space.shape) < 2 or array.dtype.kind == "f")
    else:
        exact = isinstance(space, spaces.Box) and space.dtype.itemsize == 1
        typed = array.dtype == space.dtype if exact else array.dtype.kind in "iub"
    if array.shape[len(batch) :] != space.shape or not typed or not array.size:
        expected = ", ".join(["...", *map(str, space.shape)])
        raise UserError(
            f"observations: expected {space.dtype} of shape ({expected}), as the environment gives "
            f"them; got {array.dtype} of shape {array.shape}"
        )
    rows = array.reshape(-1, *space.shape)
    if not np.isfinite(rows).all():
        raise UserError("observations: they hold a NaN or an infinity")
    if not isinstance(space, spaces.Box) and (wrong := [r for r in rows if r not in space][:1]):
        raise UserError(f"observations: expected values in {space}, got {wrong[0]}")
    return rows, batch
