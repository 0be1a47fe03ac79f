"""The five games of Young and Tian, *MinAtar*, on the authors' own package."""

from colorsys import hsv_to_rgb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from laprl.envs.vector import Step, VectorEnv


class MinAtar(VectorEnv):
    """10 × 10 pictures with a channel for each kind of object, and minimal actions.

    Only Freeway has a time limit of its own. Games are cut after `max_steps`, if given.
    """

    def __init__(
        self, game: str, num_envs: int, max_steps: int | None = None, *, sticky: float = 0.1
    ) -> None:
        from minatar import Environment  # It loads seaborn, which takes a second.

        self._make = lambda: Environment(game, sticky_action_prob=sticky)
        example = self._make()
        self._meanings = np.array(example.minimal_action_set())
        self.num_envs, self.num_actions = num_envs, len(self._meanings)
        self.shape, self._max_steps = tuple(example.state_shape()), max_steps or np.inf

    def reset(self, seeds: NDArray[np.int64]) -> NDArray[Any]:
        # A game's own reset would keep the last action, which may then stick.
        self._games = [self._make() for _ in range(self.num_envs)]
        for game, seed in zip(self._games, seeds.tolist(), strict=True):
            game.seed(seed)
            game.reset()
        self._score, self._length = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        return as_picture([game.state() for game in self._games])

    def send(self, actions: NDArray[np.int64]) -> None:
        self._actions = self._meanings[actions].tolist()

    def receive(self) -> Step:
        outcomes = [game.act(a) for game, a in zip(self._games, self._actions, strict=True)]
        reward, over = np.array(outcomes, np.float64).T
        terminal, score = over != 0, self._score + reward
        capped = (self._length + 1 >= self._max_steps) & ~terminal
        reset = terminal | capped
        observation = as_picture([game.state() for game in self._games])
        last = observation[capped]
        for index in np.flatnonzero(reset).tolist():
            self._games[index].reset()
            observation[index] = as_picture(self._games[index].state())
        self._score, self._length = np.where(reset, 0, score), np.where(reset, 0, self._length + 1)
        return Step(observation, reward, terminal, capped, last, reset, capped, score)

    def render(self) -> NDArray[np.uint8]:
        kinds = self.shape[2]
        colours = np.array([hsv_to_rgb(kind / kinds, 0.7, 255) for kind in range(kinds)])
        picture = (self._games[0].state()[..., None] * colours).max(2).astype(np.uint8)
        return picture.repeat(24, 0).repeat(24, 1)


def as_picture(states: Any) -> NDArray[np.uint8]:
    """Turn MinAtar's boolean states into pictures whose values are 0 and 255."""
    return np.array(states, bool).view(np.uint8) * np.uint8(255)
