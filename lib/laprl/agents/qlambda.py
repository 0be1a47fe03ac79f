"""The steps of PQN that have a checkable answer: exploration and λ-returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def epsilon_greedy_policy(values: Array, epsilon: float) -> Array:
    """Return the ε-greedy policy of the values Q(s, ·): μ(a|s) = ε/|A| + (1 − ε)·[a is greedy]."""
    actions = values.shape[1]
    return epsilon / actions + (1 - epsilon) * np.eye(actions)[values.argmax(1)]


def epsilon_greedy(values: Array, epsilon: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw an action for each row of Q(s, ·), and return it with the probability that it had."""
    rows, choices = values.shape
    actions = np.where(
        rng.random(rows) < epsilon, rng.integers(choices, size=rows), values.argmax(1)
    )
    return actions, epsilon_greedy_policy(values, epsilon)[np.arange(rows), actions]


def lambda_returns(
    rewards: Array, next_values: Array, terminal: Array, timed_out: Array, gamma: float, lam: float
) -> Array:
    """Compute the λ-returns that Q learns from. All arrays are time × environment.

    G_t = r_t + γ(1 − d_t)[λ·G_{t+1} + (1 − λ)·v_{t+1}]

    `next_values[t]` is max_a Q of the state that step t really reached. The last step, and a step
    at a time limit, bootstrap from it in one step.
    """
    returns, later = np.empty_like(next_values), next_values[-1]
    for t in reversed(range(len(rewards))):
        mixed = np.where(timed_out[t], next_values[t], lam * later + (1 - lam) * next_values[t])
        returns[t] = later = rewards[t] + gamma * np.where(terminal[t], 0, mixed)
    return returns
