"""The one interface through which PQN meets any environment."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]


class Step(NamedTuple):
    """One step of every environment. Where a game ended, `observation` starts the next one."""

    observation: NDArray[Any]
    reward: NDArray[np.float64]
    """Raw points."""
    terminal: Flags
    """The return ends here: the game is over or, in Atari, a life is lost."""
    timed_out: Flags
    """The game was cut, so the return goes on from `last_observation`."""
    last_observation: NDArray[Any]
    """One row for each true entry of `timed_out`."""
    reset: Flags
    """A whole game ended, either way."""
    capped: Flags
    """It ended at our cap on its length, not by its own rules."""
    score: NDArray[np.float64]
    """The raw points of the game so far, and so its final score where `reset`."""


class VectorEnv:
    """Environments that reset themselves in the step that ends a game.

    An observation is a float32 vector, or an image (height, width, channels) from 0 to 255.
    `send` and `receive` are separate so that the caller can work while the emulator does.
    """

    num_envs: int
    num_actions: int
    shape: tuple[int, ...]
    loose: Flags = np.zeros(0, bool)
    """The entries of a vector whose bounds only mean "large"."""

    def reset(self, seeds: NDArray[np.int64]) -> NDArray[Any]:
        raise NotImplementedError

    def send(self, actions: NDArray[np.int64]) -> None:
        raise NotImplementedError

    def receive(self) -> Step:
        raise NotImplementedError

    def render(self) -> NDArray[np.uint8]:
        """Draw the first environment, for a person to look at."""
        raise NotImplementedError

    def step(self, actions: NDArray[np.int64]) -> Step:
        self.send(actions)
        return self.receive()


def seed_globals(seed: int) -> None:
    """Seed NumPy's and Python's global generators, from which many environments draw."""
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a while, and then put them back as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    seed_globals(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def draw_seeds(rng: np.random.Generator, count: int) -> NDArray[np.int64]:
    """Draw distinct seeds below 2³¹. Counting up from a run's seed would share games."""
    return rng.choice(2**31 - 1, count, replace=False)
