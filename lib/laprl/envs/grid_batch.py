"""Many copies of a grid world, which step and are drawn as one batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from laprl.envs.grid import MOVES, GridWorld
from laprl.envs.pictures import Camera
from laprl.envs.vector import Step, VectorEnv


class GridBatch(VectorEnv):
    """The rules are those of `world`. Games are cut after `max_steps`, if that comes first.

    An agent sees the pictures of a `camera` or, without one, its coordinates within ±1.
    """

    _states: NDArray[np.int64]
    _score: NDArray[np.float64]
    _elapsed: int

    def __init__(
        self,
        world: GridWorld,
        num_envs: int,
        max_steps: int | None = None,
        camera: Camera | None = None,
    ) -> None:
        self.world, self.num_envs, self.num_actions = world, num_envs, len(MOVES)
        self.shape = (*world.floor.shape, 3) if camera else (2,)
        self._camera, self._successors = camera, np.array(world.successors)
        self._steps = min(world.episode_steps, max_steps or world.episode_steps)

    def reset(self, seeds: NDArray[np.int64]) -> NDArray[Any]:
        self._rng = np.random.default_rng(seeds)
        return self._begin()

    def send(self, actions: NDArray[np.int64]) -> None:
        self._actions = actions

    def receive(self) -> Step:
        world, rng, count = self.world, self._rng, self.num_envs
        slipped = rng.random(count) < world.slip
        actions = np.where(slipped, rng.integers(self.num_actions, size=count), self._actions)
        at_goal = self._states == world.goal_state
        self._states = np.where(at_goal, self._anywhere(), self._successors[self._states, actions])
        self._score, self._elapsed = self._score + at_goal, self._elapsed + 1
        # Nothing terminates, so all games end together.
        score, cut = self._score, np.full(count, self._elapsed >= self._steps)
        reached = self._camera.next(self._states, rng) if self._camera else self._see()
        return Step(
            observation=self._begin() if cut[0] else reached,
            reward=at_goal.astype(np.float64),
            terminal=np.zeros(count, bool),
            timed_out=cut,
            last_observation=reached[cut],
            reset=cut,
            capped=cut & (self._steps < world.episode_steps),
            score=score,
        )

    def render(self) -> NDArray[np.uint8]:
        return self.world.draw(self._states[0])

    def _begin(self) -> NDArray[Any]:
        self._states, self._score, self._elapsed = self._anywhere(), np.zeros(self.num_envs), 0
        return self._see()

    def _see(self) -> NDArray[Any]:
        return observe(self.world, self._states, self._rng, self._camera)

    def _anywhere(self) -> NDArray[np.int64]:
        return self._rng.integers(len(self.world.cells), size=self.num_envs)


def observe(
    world: GridWorld, states: NDArray[np.int64], rng: np.random.Generator, camera: Camera | None
) -> NDArray[Any]:
    """Return what a PQN agent sees in each state, at the start of a game."""
    return camera(states, rng) if camera else 2 * world.coordinates[states]
