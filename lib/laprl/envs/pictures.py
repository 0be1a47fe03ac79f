"""A grid world in noisy pictures: it has exact eigenvectors, and no two frames alike."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from laprl.envs.grid import GridWorld

GROUND = 0.15
COLOURS = np.array([[0.2, 0.3, 0.4], [0.5, 0.1, 0.2], [0.2, 0.5, 0.1]], np.float32)
"""What a wall, the agent and clutter add to red, green and blue."""
CLUTTERED, NOISE = 0.1, 0.05


def photograph(world: GridWorld, states: ArrayLike, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Make a new picture of each state, with one pixel a cell: states × rows × columns × 3.

    Clutter falls on a tenth of the cells, and every value has Gaussian noise of 0.05.
    """
    row, column = world.cells[np.asarray(states)].T
    shape = len(row), *world.floor.shape
    layers = np.zeros((*shape, 3), np.float32)
    layers[..., 0], layers[np.arange(len(row)), row, column, 1] = ~world.floor, 1
    layers[..., 2] = rng.random(shape, np.float32) < CLUTTERED
    pictures = (layers.reshape(-1, 3) @ (255 * COLOURS)).reshape(layers.shape)
    pictures += _quantiles().take(rng.integers(2**16, size=layers.shape, dtype=np.uint16))
    return pictures.clip(0, 255, out=pictures).astype(np.uint8)


@cache
def _quantiles() -> NDArray[np.float32]:
    """Tabulate the ground's noisy brightness. A look-up is thrice as fast as a normal draw."""
    normal = ndtri((np.arange(2**16) + 0.5) / 2**16)
    return (255 * (GROUND + NOISE * normal) + 0.5).astype(np.float32)
