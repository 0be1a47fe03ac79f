"""Any Gymnasium environment with discrete actions, our grid worlds included."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from laprl.envs.vector import Step, VectorEnv

Reader = Callable[[Any], NDArray[Any]]
COUNTABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
UNBOUNDED = 1e6


class Gym(VectorEnv):
    """Copies of one environment, stepped in turn. Games are cut after `max_steps`, if given."""

    def __init__(
        self, make: Callable[[], gym.Env[Any, Any]], num_envs: int, max_steps: int | None = None
    ) -> None:
        self.envs = [make() for _ in range(num_envs)]
        self.num_envs, self._max_steps = num_envs, max_steps or np.inf
        actions = self.envs[0].action_space
        if not isinstance(actions, spaces.Discrete):
            raise ValueError(f"its actions are {type(actions).__name__}; PQN needs Discrete ones")
        self.num_actions, self._first_action = int(actions.n), int(actions.start)
        self.read = observation_reader(self.envs[0].observation_space)
        self.shape = self.read(self.envs[0].observation_space.sample()).shape

    def reset(self, seeds: NDArray[np.int64]) -> NDArray[Any]:
        self._score, self._length = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        starts = [env.reset(seed=int(seed)) for env, seed in zip(self.envs, seeds, strict=True)]
        return np.stack([self.read(observation) for observation, _ in starts])

    def send(self, actions: NDArray[np.int64]) -> None:
        self._actions = (actions + self._first_action).tolist()

    def receive(self) -> Step:
        steps = [env.step(action) for env, action in zip(self.envs, self._actions, strict=True)]
        seen, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        observation = np.stack([self.read(one) for one in seen])
        reward, terminal = np.array(rewards, np.float64), np.array(terminated, bool)
        ended, score = terminal | np.array(truncated, bool), self._score + reward
        capped = (self._length + 1 >= self._max_steps) & ~ended
        reset = ended | capped
        timed_out = reset & ~terminal
        last = observation[timed_out]
        for index in np.flatnonzero(reset):
            observation[index] = self.read(self.envs[index].reset()[0])
        self._score, self._length = np.where(reset, 0, score), np.where(reset, 0, self._length + 1)
        return Step(observation, reward, terminal, timed_out, last, reset, capped, score)

    def render(self) -> NDArray[np.uint8]:
        return np.asarray(self.envs[0].render())


def observation_reader(space: spaces.Space[Any]) -> Reader:
    """Images go channels last, discrete values become one-hot, and bounded ones span [−1, 1]."""
    parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    if all(isinstance(part, COUNTABLE) for part in parts):
        return lambda value: np.asarray(spaces.flatten(space, value), np.float32)
    if not isinstance(space, spaces.Box):
        kind = type(space).__name__
        raise ValueError(f"its observations are {kind}; PQN takes vectors, images or discrete ones")
    if space.dtype == np.uint8 and len(space.shape) in (2, 3):
        if len(space.shape) == 3 and space.shape[0] <= 4 < space.shape[2]:
            return lambda image: np.moveaxis(image, 0, 2)
        return np.atleast_3d
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    bounded = (np.maximum(-low, high) < UNBOUNDED) & (low < high)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    centre, radius = (high + low) / 2, (high - low) / 2
    return lambda value: ((np.ravel(value) - centre) / radius).astype(np.float32)
