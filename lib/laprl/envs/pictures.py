"""A grid world in pictures, which has exact eigenvectors however much else the pictures show.

The *distractors* are clutter and noise. They say nothing of the agent, and no action moves them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from laprl.envs.grid import GridWorld
from laprl.envs.names import Distractors

GROUND = 0.15
COLOURS = np.array([[0.2, 0.3, 0.4], [0.5, 0.1, 0.2], [0.2, 0.5, 0.1]], np.float32)
"""What a wall, the agent and clutter add to red, green and blue."""
CLUTTERED, NOISE = 0.1, 0.05
DRIFT = 0.002
"""The chance that a step draws a cell's slow distractors anew. It is also their eigenvalue."""


class Backdrop(NamedTuple):
    """The distractors of some cells."""

    clutter: NDArray[np.bool_]
    ground: NDArray[np.float32]
    """The noisy brightness, with a last axis of red, green and blue."""


class Camera:
    """Pictures a batch of games, step after step.

    `fast` distractors are drawn anew for each frame. `slow` ones look just the same in any one
    frame, but a cell keeps its own for hundreds of steps.
    """

    def __init__(self, world: GridWorld, distractors: Distractors = "fast") -> None:
        self.world, self.distractors = world, distractors

    def __call__(self, states: ArrayLike, rng: np.random.Generator) -> NDArray[np.uint8]:
        """Picture each state in a new game, with one pixel a cell: states × rows × columns × 3."""
        shape = np.size(states), *self.world.floor.shape
        if self.distractors == "none":
            plain = np.full((*shape, 3), 255 * GROUND + 0.5, np.float32)
            self._backdrop = Backdrop(np.zeros(shape, bool), plain)
        else:
            self._backdrop = _draw(shape, rng)
        return self._picture(states)

    def next(self, states: ArrayLike, rng: np.random.Generator) -> NDArray[np.uint8]:
        """Picture the same games as last time, one step later."""
        if self.distractors != "slow":
            return self(states, rng)
        changed = rng.random(self._backdrop.clutter.shape, np.float32) < DRIFT
        for kept, new in zip(self._backdrop, _draw((changed.sum(),), rng), strict=True):
            kept[changed] = new
        return self._picture(states)

    def _picture(self, states: ArrayLike) -> NDArray[np.uint8]:
        row, column = self.world.cells[np.asarray(states)].T
        layers = np.zeros(self._backdrop.ground.shape, np.float32)
        layers[..., 0], layers[..., 2] = ~self.world.floor, self._backdrop.clutter
        layers[np.arange(len(row)), row, column, 1] = 1
        pictures = (layers.reshape(-1, 3) @ (255 * COLOURS)).reshape(layers.shape)
        pictures += self._backdrop.ground
        return pictures.clip(0, 255, out=pictures).astype(np.uint8)


def _draw(shape: tuple[int, ...], rng: np.random.Generator) -> Backdrop:
    """Put clutter on a tenth of the cells, and Gaussian noise of 0.05 on every value."""
    clutter = rng.random(shape, np.float32) < CLUTTERED
    return Backdrop(clutter, _quantiles().take(rng.integers(2**16, size=(*shape, 3), dtype="u2")))


@cache
def _quantiles() -> NDArray[np.float32]:
    """Tabulate the ground's noisy brightness. A look-up is thrice as fast as a normal draw."""
    normal = ndtri((np.arange(2**16) + 0.5) / 2**16)
    return (255 * (GROUND + NOISE * normal) + 0.5).astype(np.float32)
