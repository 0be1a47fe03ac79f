"""The Laplacian loss as an auxiliary task inside Stable-Baselines3's DQN.

A linear head on the Q-network's trunk learns the features, from the agent's own replay buffer and
under the agent's own optimiser. Run it with `python examples/sb3_auxiliary_loss.py [steps]`, after
`pip install stable-baselines3`.
"""

import sys

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from torch import nn

import laprl

DIM, WEIGHT = 4, 0.1


class LaplacianDQN(DQN):
    def _setup_model(self) -> None:
        super()._setup_model()
        trunk = self.q_net.q_net[:-1]
        head = nn.Linear(self.policy.net_arch[-1], DIM).to(self.device)
        self.policy.optimizer.add_param_group({"params": head.parameters()})
        encoder = nn.Sequential(trunk, head)
        self.learner = laprl.LaplacianLearner(encoder, laprl.AGDO(DIM), batch_size=None)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        assert self.replay_buffer is not None
        self._update_learning_rate(self.policy.optimizer)
        for _ in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size)
            with torch.no_grad():
                later = self.q_net_target(batch.next_observations).amax(1, keepdim=True)
            target = batch.rewards + self.gamma * (1 - batch.dones) * later
            value = self.q_net(batch.observations).gather(1, batch.actions)
            pairs = laprl.transition_pairs(batch.observations, batch.next_observations)
            loss = nn.functional.smooth_l1_loss(value, target) + WEIGHT * self.learner.loss(pairs)
            self.policy.optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()


def main(steps: int = 30_000) -> LaplacianDQN:
    agent = LaplacianDQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2e-3,
        batch_size=128,
        target_update_interval=250,
        exploration_fraction=0.2,
        seed=0,
    )
    agent.learn(steps)
    print("return:", evaluate_policy(agent, gym.make("CartPole-v1"), warn=False)[0])
    print("eigenvalues:", agent.learner.eigenvalues().tolist())
    print("diagnostics:", agent.learner.diagnostics())
    return agent


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
