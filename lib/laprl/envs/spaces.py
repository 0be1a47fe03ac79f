"""From a Gymnasium observation to a network's input: a vector, or a picture with channels last."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from laprl.envs.names import Layout

Reader = Callable[[Any], NDArray[Any]]
COUNTABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
UNBOUNDED = 1e6
TRUSTED = 30
"""A bound up to this is taken at its word. A wider one may only mean "large"."""
SMALLEST_SIDE = {2: 16, 3: 8, 4: 8}
"""By the number of axes: a smaller array of anything but bytes is a table, not a picture."""


def observation_reader(
    space: spaces.Space[Any], layout: Layout = "auto", loose_bounds: Collection[float] = ()
) -> Reader:
    """Return the function that turns one observation of `space` into a network's input.

    Pictures then span 0 to 255, discrete values are one-hot, and bounded ones span [−1, 1].
    Entries whose bound is among `loose_bounds` count as unbounded, and stay as they are.
    """
    parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    countable = all(isinstance(part, COUNTABLE) for part in parts)
    if not countable and not isinstance(space, spaces.Box):
        kind = type(space).__name__
        raise ValueError(f"its observations are {kind}; PQN takes vectors, images or discrete ones")
    layout = guess_layout(space) if layout == "auto" else layout
    if layout != "flat" and (countable or len(space.shape or ()) not in SMALLEST_SIDE):
        raise ValueError(f"its observations are no pictures, so their layout cannot be {layout}")
    if not isinstance(space, spaces.Box):
        return lambda value: np.asarray(spaces.flatten(space, value), np.float32)

    bound = _bounds(space)
    bounded = (bound < UNBOUNDED) & (space.low < space.high) & ~np.isin(bound, list(loose_bounds))
    low = np.where(bounded, space.low.astype(np.float64), -1 if layout == "flat" else 0)
    high = np.where(bounded, space.high.astype(np.float64), 1)
    if layout == "flat":
        centre, radius = (high + low).ravel() / 2, (high - low).ravel() / 2
        return lambda value: ((np.ravel(value) - centre) / radius).astype(np.float32)
    if space.dtype == np.uint8:
        return lambda picture: _channels_last(np.asarray(picture), layout)
    gain, dtype = 255 / (high - low), np.uint8 if space.dtype == bool else np.float32
    return lambda picture: _channels_last(((picture - low) * gain).astype(dtype), layout)


def guess_layout(space: spaces.Space[Any]) -> Layout:
    """Guess whether observations are pictures, and if so where their channels are.

    Two equal axes are a picture's sides. Without them, the shorter end holds the channels.
    """
    if not isinstance(space, spaces.Box) or len(space.shape) not in SMALLEST_SIDE:
        return "flat"
    first, middle, last = space.shape[-3:] if len(space.shape) > 2 else (*space.shape, 1)
    leading = len(space.shape) > 2 and first != middle and (middle == last or first < last)
    side = min(middle, last if leading else first)
    if space.dtype != np.uint8 and side < SMALLEST_SIDE[len(space.shape)]:
        return "flat"
    return "channels_first" if leading else "channels_last"


def is_ambiguous(space: spaces.Space[Any]) -> bool:
    """Say whether the guessed layout is in doubt, since the channels are as many as a side."""
    layout, shape = guess_layout(space), list(space.shape or ())[-3:]
    if layout == "flat" or len(shape) < 3:
        return False
    return shape.pop(0 if layout == "channels_first" else -1) >= min(shape)


def find_loose_bounds(space: spaces.Space[Any], observations: Iterable[Any]) -> list[float]:
    """Find the wide bounds that only mean "large", judging by some `observations`.

    Values of size x under a bound b reach the network as x / b. That is further from 1 than x
    itself if x² < b. Entries with the same bound are judged together.
    """
    if not isinstance(space, spaces.Box) or space.dtype == np.uint8:
        return []
    bound = _bounds(space)
    if not len(wide := np.unique(bound[(bound > TRUSTED) & (bound < UNBOUNDED)])):
        return []
    seen = np.zeros(space.shape)
    for observation in observations:
        seen = np.maximum(seen, np.abs(observation))
    return [float(b) for b in wide if seen[bound == b].max() ** 2 < b]


def loose_entries(space: spaces.Space[Any], loose_bounds: Collection[float]) -> NDArray[np.bool_]:
    """Mark the entries of the flattened observation that have one of these bounds."""
    if not isinstance(space, spaces.Box):
        return np.zeros(0, bool)
    return np.isin(_bounds(space), list(loose_bounds)).ravel()


def _bounds(space: spaces.Box) -> NDArray[np.float64]:
    return np.maximum(-space.low.astype(np.float64), space.high.astype(np.float64))


def _channels_last(picture: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """Put the channels last. Those of a stack of pictures go side by side."""
    if picture.ndim == 2:
        return picture[..., None]
    picture = np.moveaxis(picture, -3, -1) if layout == "channels_first" else picture
    return np.concatenate(list(picture), -1) if picture.ndim == 4 else picture
