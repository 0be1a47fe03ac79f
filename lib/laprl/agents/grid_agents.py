"""The agents of Ahmed et al. Each gives its policy as a table, and learns from a run of steps.

`period` is how many steps an agent takes between updates. `progress` runs from 0 to 1.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from laprl.agents.mlp import mlp
from laprl.agents.replay import Steps
from laprl.laplacian.graph import Weights

ACTIONS = 4


class Uniform:
    """Takes every action equally often, and learns nothing."""

    def __init__(self, observations: Tensor, period: int) -> None:
        self.observations, self.period = observations, period

    def policy(self, progress: float) -> Weights:
        """Return the probability of each action before slip, as states × actions."""
        return np.full((len(self.observations), ACTIONS), 1 / ACTIONS)

    def remember(self, steps: Steps) -> None:
        """Take note of the latest `period` steps."""

    def learn(self, progress: float, rng: np.random.Generator) -> None:
        """Update the policy from what is remembered."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class PPO(Uniform):
    """Full-batch PPO on Monte Carlo returns. Without `clip` it is the paper's VPG.

    `clip` is (initial, final): the range holds for half of training, then falls linearly.
    """

    def __init__(
        self,
        observations: Tensor,
        period: int,
        *,
        clip: tuple[float, float] | None,
        hidden: list[int],
        lr: float,
        gamma: float,
        epochs: int,
        entropy: float,
        max_grad_norm: float,
    ) -> None:
        super().__init__(observations, period)
        self.clip, self.gamma, self.epochs = clip, gamma, epochs
        self.entropy, self.max_grad_norm = entropy, max_grad_norm
        self.actor = mlp([observations.shape[1], *hidden, ACTIONS], output_gain=0.01)
        self.critic = mlp([observations.shape[1], *hidden, 1])
        self.networks = nn.ModuleList([self.actor, self.critic])
        self.optimizer = torch.optim.Adam(self.networks.parameters(), lr, fused=True)

    @torch.no_grad()
    def policy(self, progress: float) -> Weights:
        return self.actor(self.observations).double().softmax(1).numpy()

    def remember(self, steps: Steps) -> None:
        self.steps = steps

    def learn(self, progress: float, rng: np.random.Generator) -> None:
        steps = self.steps
        inputs, action = self.observations[steps.state], torch.from_numpy(steps.action)[:, None]
        with torch.no_grad():
            values = self.critic(self.observations)[:, 0]
            returns = torch.from_numpy(monte_carlo_returns(steps, values.numpy(), self.gamma))
            advantage = returns - values[steps.state]
            advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
            before = self.actor(inputs).log_softmax(1).gather(1, action)[:, 0]
        width = clip_range(self.clip, progress)
        for _ in range(self.epochs):
            log_policy = self.actor(inputs).log_softmax(1)
            ratio = (log_policy.gather(1, action)[:, 0] - before).exp()
            entropy = -(log_policy.exp() * log_policy).sum(1).mean()
            value_loss = (self.critic(inputs)[:, 0] - returns).square().mean() / 2
            loss = value_loss / 2 - surrogate(ratio, advantage, width) - self.entropy * entropy
            self.optimizer.zero_grad()
            loss.backward()
            for network in self.networks:
                nn.utils.clip_grad_norm_(network.parameters(), self.max_grad_norm)
            self.optimizer.step()

    def state_dict(self) -> dict[str, Any]:
        return {"networks": self.networks.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(state["optimizer"])


class DQN(Uniform):
    """One update a step. ε falls linearly from 1 over the first half of training."""

    def __init__(
        self,
        observations: Tensor,
        *,
        hidden: list[int],
        lr: float,
        gamma: float,
        buffer: int,
        batch_size: int,
        final_epsilon: float,
        target_every: int,
        max_grad_norm: float,
    ) -> None:
        super().__init__(observations, period=1)
        self.gamma, self.batch_size, self.final_epsilon = gamma, batch_size, final_epsilon
        self.target_every, self.max_grad_norm = target_every, max_grad_norm
        self.online = mlp([observations.shape[1], *hidden, ACTIONS])
        self.target = deepcopy(self.online).requires_grad_(False)
        self.networks = nn.ModuleList([self.online, self.target])
        self.optimizer = torch.optim.Adam(self.online.parameters(), lr, fused=True)
        self.memory = torch.zeros(buffer, 4)  # state, action, reward, successor
        self.seen = self.updates = 0

    @torch.no_grad()
    def policy(self, progress: float) -> Weights:
        epsilon = np.interp(progress, [0, 0.5], [1, self.final_epsilon])
        greedy = np.eye(ACTIONS)[self.online(self.observations).argmax(1).numpy()]
        return (1 - epsilon) * greedy + epsilon / ACTIONS

    def remember(self, steps: Steps) -> None:
        for transition in np.stack(steps[:4], 1):
            self.memory[self.seen % len(self.memory)] = torch.from_numpy(transition)
            self.seen += 1

    def learn(self, progress: float, rng: np.random.Generator) -> None:
        batch = self.memory[rng.integers(min(self.seen, len(self.memory)), size=self.batch_size)]
        state, action, _, successor = batch.long().T
        target = batch[:, 2] + self.gamma * self.target(self.observations[successor]).amax(1)
        value = self.online(self.observations[state]).gather(1, action[:, None])[:, 0]
        self.optimizer.zero_grad()
        (value - target).square().mean().backward()
        nn.utils.clip_grad_norm_(self.online.parameters(), self.max_grad_norm)
        self.optimizer.step()
        self.updates += 1
        if self.updates % self.target_every == 0:
            self.target.load_state_dict(self.online.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {
            "networks": self.networks.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "memory": self.memory,
            "counts": [self.seen, self.updates],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.memory, (self.seen, self.updates) = state["memory"], state["counts"]


def monte_carlo_returns(steps: Steps, values: np.ndarray, gamma: float) -> np.ndarray:
    """Return G_t = r_t + γ·G_{t+1}, using `values` at a time limit and after the last step."""
    returns, later = np.zeros_like(steps.reward), values[steps.successor[-1]]
    for t in reversed(range(len(returns))):
        later = steps.reward[t] + gamma * (values[steps.successor[t]] if steps.cut[t] else later)
        returns[t] = later
    return returns


def clip_range(clip: tuple[float, float] | None, progress: float) -> float:
    return np.inf if clip is None else float(np.interp(progress, [0.5, 1], clip))


def surrogate(ratio: Tensor, advantage: Tensor, width: float) -> Tensor:
    """Return PPO's clipped objective, E[min(ratio·A, clip(ratio, 1 ± width)·A)]."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - width, 1 + width) * advantage).mean()


def policy_drift(before: Weights, after: Weights) -> float:
    """Measure how far a policy moved: max_s Σ_a |π′(a|s) − π(a|s)| (Assumption 4.2)."""
    return float(np.abs(after - before).sum(1).max())
