"""The storage of one rollout, allocated once."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from laprl.agents.qlambda import epsilon_greedy
from laprl.envs.vector import Step, VectorEnv, draw_seeds

RECENT_GAMES = 50


class Rollout:
    """The steps of all training environments, in arrays of shape time × environment.

    Observations and Laplacian features live on the device, pictures as uint8. The small arrays
    stay on the host, where the emulator needs them. `parts` pairs each batch of environments with
    its slice of the columns.
    """

    def __init__(
        self,
        envs: list[VectorEnv],
        steps: int,
        feature_shape: tuple[int, ...],
        device: torch.device,
    ) -> None:
        size = envs[0].num_envs
        self.parts = [(slice(i * size, (i + 1) * size), part) for i, part in enumerate(envs)]
        shape, self.device = (steps, size * len(envs)), device
        self.features = torch.empty(*shape, *feature_shape, device=device)
        self.actions, self.probs = np.zeros(shape, np.int64), np.zeros(shape)
        self.rewards, self.values = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self.terminal, self.timed_out, self.reset = np.zeros((3, *shape), bool)
        self.scores: deque[float] = deque(maxlen=RECENT_GAMES)
        self.games = 0
        self._cuts: list[tuple[int, NDArray[np.intp], NDArray[Any]]] = []

    @property
    def recent_score(self) -> float | None:
        """The mean score of the last games, or None before any has ended."""
        return float(np.mean(self.scores)) if self.scores else None

    def start_games(self, rng: np.random.Generator) -> None:
        """Reset every environment. A resumed run does so too, as emulators cannot be saved."""
        steps, count = self.actions.shape
        seeds = draw_seeds(rng, count)
        first = torch.from_numpy(np.concatenate([e.reset(seeds[part]) for part, e in self.parts]))
        shape = steps + 1, *first.shape
        self.observations = torch.empty(shape, dtype=first.dtype, device=self.device)
        self.observations[-1] = first

    def begin(self) -> None:
        """Go on from where the last rollout stopped."""
        self.observations[0] = self.observations[-1]
        self._cuts.clear()

    def play_at_random(self, rng: np.random.Generator) -> None:
        """Fill the rollout with uniformly random steps, for which no network is needed."""
        self.begin()
        for t, (part, envs) in product(range(len(self.actions)), self.parts):
            values = np.zeros((envs.num_envs, envs.num_actions), np.float32)
            actions, probs = epsilon_greedy(values, 1.0, rng)
            self.record_choice(t, part, values, None, actions, probs)
            self.record_outcome(t, part, envs.step(actions))

    def state_dict(self) -> dict[str, Any]:
        return {"games": self.games, "scores": list(self.scores)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.games, self.scores = state["games"], deque(state["scores"], RECENT_GAMES)

    def record_choice(
        self,
        t: int,
        part: slice,
        values: NDArray[Any],
        features: Tensor | None,
        actions: NDArray[np.int64],
        probs: NDArray[Any],
    ) -> None:
        self.values[t, part], self.actions[t, part] = values.max(1), actions
        self.probs[t, part] = probs
        if features is not None:
            self.features[t, part] = features

    def record_outcome(self, t: int, part: slice, step: Step) -> None:
        # Frames cross in the emulator's layout, and the device transposes them.
        self.observations[t + 1, part] = torch.from_numpy(step.observation).to(self.device)
        self.rewards[t, part], self.terminal[t, part] = step.reward, step.terminal
        self.timed_out[t, part], self.reset[t, part] = step.timed_out, step.reset
        self.scores.extend(step.score[step.reset].tolist())
        self.games += int(step.reset.sum())
        if step.timed_out.any():
            self._cuts.append(
                (t, part.start + np.flatnonzero(step.timed_out), step.last_observation)
            )

    @torch.no_grad()
    def next_values(self, q: Callable[[Tensor], Tensor]) -> NDArray[np.float32]:
        """Return max_a Q of the state that each step really reached, even at a time limit."""
        last = q(self.observations[-1]).amax(1).cpu().numpy()
        values = np.concatenate([self.values[1:], last[None]])
        for t, envs, observations in self._cuts:
            values[t, envs] = q(self.on_device(observations)).amax(1).cpu().numpy()
        return values

    def minibatches(
        self, returns: NDArray[np.float32], count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Yield one shuffled epoch of (observations, actions, Laplacian features, returns)."""
        observations, features = self.observations[:-1].flatten(0, 1), self.features.flatten(0, 1)
        actions, targets = self.on_device(self.actions.ravel()), self.on_device(returns.ravel())
        order = self.on_device(rng.permutation(returns.size))
        chosen = features[order, actions[order]] if features.ndim == 3 else features[order]
        shuffled = (part.chunk(count) for part in (order, actions[order], chosen, targets[order]))
        for rows, taken, seen, wanted in zip(*shuffled, strict=True):
            yield observations.index_select(0, rows), taken, seen, wanted

    def on_device(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device, non_blocking=True)
