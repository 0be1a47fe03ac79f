"""The grid world of Ahmed et al., as a Gymnasium environment with its exact dynamics."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from laprl.envs.maps import parse_map, read_map

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
Observation = NDArray[np.float32]


class GridWorld(gym.Env[Observation, np.int64]):
    """Four moves on a map; a move into a wall, or off the map, stays.

    With probability `slip` the action is replaced by a uniform one. Any action at the goal pays
    1 and moves the agent to a uniform free cell, where episodes also start. Nothing terminates:
    episodes are cut after `episode_steps`. The observation is (row/H − ½, column/W − ½).

    `layout` is a map's text, as `read_map` gives it. States number the free cells row by row.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        layout: str | None = None,
        goal: tuple[int, int] | None = None,
        slip: float = 0.3,
        episode_steps: int = 1000,
        render_mode: str | None = None,
    ) -> None:
        if not 0 <= slip <= 1:
            raise ValueError(f"slip must be a probability, got {slip}")
        if episode_steps < 1:
            raise ValueError(f"episode_steps must be positive, got {episode_steps}")
        self.floor = parse_map(read_map("GridRoom-4") if layout is None else layout)
        self.cells = np.argwhere(self.floor)
        self.coordinates = (self.cells / self.floor.shape - 0.5).astype(np.float32)
        self.goal, self.slip, self.episode_steps = goal, slip, episode_steps
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(-0.5, 0.5, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(len(MOVES))

        states = {(row, column): s for s, (row, column) in enumerate(self.cells.tolist())}
        if goal is not None and tuple(goal) not in states:
            raise ValueError(f"the goal {goal} is not a free cell")
        self.goal_state = None if goal is None else states[goal[0], goal[1]]
        self.successors = [
            [states.get((row + down, column + right), s) for down, right in MOVES.values()]
            for (row, column), s in states.items()
        ]
        self.state = self._elapsed = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._elapsed = int(self.np_random.integers(len(self.cells))), 0
        return self.coordinates[self.state].copy(), {"state": self.state}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(MOVES):
            raise ValueError(f"the action must be from 0 to {len(MOVES) - 1}, got {action}")
        at_goal = self.state == self.goal_state
        if at_goal:
            self.state = int(self.np_random.integers(len(self.cells)))
        else:
            if self.np_random.random() < self.slip:
                action = self.np_random.integers(len(MOVES))
            self.state = self.successors[self.state][action]
        self._elapsed += 1
        cut = self._elapsed >= self.episode_steps
        return (
            self.coordinates[self.state].copy(),
            float(at_goal),
            False,
            cut,
            {"state": self.state},
        )

    def render(self) -> Any:
        return None if self.render_mode is None else self.draw(self.state)

    def draw(self, state: int) -> NDArray[np.uint8]:
        """Draw the map for a person, with the goal in green and the agent in red."""
        image = np.where(self.floor, 245, 110).astype(np.uint8)[..., None].repeat(3, 2)
        if self.goal is not None:
            image[self.goal[0], self.goal[1]] = (46, 160, 67)
        image[tuple(self.cells[state])] = (214, 39, 40)
        return image.repeat(12, 0).repeat(12, 1)

    def dynamics(self) -> sparse.csr_array:
        """Return the true probability of each move, as T[s·4 + a, s′]. It is for scoring only."""
        states, actions = len(self.cells), len(MOVES)
        nodes = np.arange(states * actions)
        moves = sparse.csr_array(
            (np.ones(len(nodes)), (nodes, np.ravel(self.successors))), (len(nodes), states)
        )
        slipped = (1 - self.slip) * np.eye(actions) + self.slip / actions
        dynamics = (sparse.kron(sparse.eye_array(states), slipped) @ moves).tolil()
        if self.goal_state is not None:
            dynamics[nodes[nodes // actions == self.goal_state]] = 1 / states
        return sparse.csr_array(dynamics)

    def state_dict(self) -> dict[str, Any]:
        random = self.np_random.bit_generator.state
        return {"state": self.state, "elapsed": self._elapsed, "random": random}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.state, self._elapsed = state["state"], state["elapsed"]
        self.np_random.bit_generator.state = state["random"]


def draw_goal(layout: str, seed: int) -> tuple[int, int]:
    """Return the goal that a seed has on a map, which is a uniformly drawn free cell."""
    cells = np.argwhere(parse_map(layout))
    row, column = cells[np.random.default_rng([seed, len(cells)]).integers(len(cells))]
    return int(row), int(column)
