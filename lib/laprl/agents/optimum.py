"""On a grid world, how near an agent is to the best policy. Nothing here feeds into learning."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from laprl.envs.grid import MOVES, GridWorld
from laprl.envs.grid_batch import observe
from laprl.envs.pictures import Camera

MAX_CELLS = 1000
"""Larger maps are not scored, since that would take longer than training."""
LOOKS = 8
"""Pictures of each cell, from which the agent's choices there are estimated."""


def game_value(world: GridWorld, policy: NDArray[np.float64] | None = None) -> float:
    """Compute a policy's expected score in one game, or without one, the best that can be had.

    `policy` has the probability of each action before slip, as states × actions.
    """
    dynamics, values = world.dynamics(), np.zeros(len(world.cells))
    rewards = np.arange(len(values)) == world.goal_state
    for _ in range(world.episode_steps):
        later = (dynamics @ values).reshape(-1, len(MOVES))
        values = rewards + (later.max(1) if policy is None else (policy * later).sum(1))
    return float(values.mean())


@torch.no_grad()
def greedy_policy(
    world: GridWorld, camera: Camera | None, q: Callable[[Tensor], Tensor], device: torch.device
) -> NDArray[np.float64]:
    """Find how often each action has the highest Q-value in each state."""
    states, rng, choices = np.arange(len(world.cells)), np.random.default_rng(0), []
    for _ in range(LOOKS if camera else 1):
        seen = torch.from_numpy(observe(world, states, rng, camera)).to(device)
        choices.append(q(seen).argmax(1))
    return np.eye(len(MOVES))[torch.stack(choices).cpu().numpy()].mean(0)
