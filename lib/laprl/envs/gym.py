"""Any Gymnasium environment with discrete actions."""

from collections.abc import Callable, Collection
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from laprl.envs.spaces import Layout, loose_entries, observation_reader
from laprl.envs.vector import Step, VectorEnv


class Gym(VectorEnv):
    """Copies of one environment, stepped in turn. Games are cut after `max_steps`, if given."""

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        num_envs: int,
        max_steps: int | None = None,
        *,
        layout: Layout = "auto",
        loose_bounds: Collection[float] = (),
    ) -> None:
        self.envs = [make() for _ in range(num_envs)]
        self.num_envs, self._max_steps = num_envs, max_steps or np.inf
        actions = self.envs[0].action_space
        if not isinstance(actions, spaces.Discrete):
            raise ValueError(f"its actions are {type(actions).__name__}; PQN needs Discrete ones")
        self.num_actions, self._first_action = int(actions.n), int(actions.start)
        self.read = observation_reader(self.envs[0].observation_space, layout, loose_bounds)
        self.shape = self.read(self.envs[0].observation_space.sample()).shape
        if len(self.shape) == 1:
            self.loose = loose_entries(self.envs[0].observation_space, loose_bounds)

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
        reward, terminal = _scalars("reward", rewards), _scalars("end", terminated) != 0
        ended, score = terminal | (_scalars("end", truncated) != 0), self._score + reward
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


def _scalars(name: str, values: tuple[Any, ...]) -> NDArray[np.float64]:
    """Take one number from each environment, which may have wrapped it in an array."""
    try:
        return np.fromiter((np.asarray(value).item() for value in values), np.float64, len(values))
    except ValueError:
        raise ValueError(f"its {name} is {values[0]!r:.60}; PQN needs one number") from None
