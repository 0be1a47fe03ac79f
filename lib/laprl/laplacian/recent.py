"""Anchors remembered from recent updates, so that a short rollout suffices for an update."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from laprl.laplacian.graph import Pairs

UPDATES, ROWS = 32, 64
"""How many updates are remembered, and how many anchors each adds to each of the two batches."""


class RecentAnchors:
    """A few short trajectories cover the graph badly, and the noise in their constraint errors
    swamps the graph term. Anchors from the last `UPDATES` rollouts cover it far better.

    Independent batches stay apart, so the product of their errors stays unbiased.
    """

    def __init__(self) -> None:
        self._observations: Tensor | None = None  # update × batch × row × …
        self._actions = torch.zeros(UPDATES, 2, ROWS, dtype=torch.int64)
        self._added = 0

    def add(self, pairs: Pairs, rng: np.random.Generator) -> None:
        weights = pairs.anchor_weight * pairs.split(rng)[[0, -1]]
        rows = np.stack([rng.choice(pairs.anchors, ROWS, p=w / w.sum()) for w in weights])
        observations = pairs.observations[torch.from_numpy(rows)]
        if self._observations is None:
            self._observations = observations.new_zeros(UPDATES, *observations.shape)
        if observations.shape != self._observations.shape[1:]:
            expected, given = tuple(self._observations.shape[3:]), tuple(observations.shape[2:])
            raise ValueError(f"observations: expected each of shape {expected}, got {given}")
        self._observations[self._added % UPDATES] = observations
        if pairs.actions is not None:
            self._actions[self._added % UPDATES] = torch.from_numpy(pairs.actions[rows])
        self._added += 1

    def anchored(self, pairs: Pairs, size: int, rng: np.random.Generator) -> Pairs:
        """The edges of `pairs`, with two batches of `size` remembered anchors."""
        assert self._observations is not None
        groups = np.arange(2).repeat(size)
        update = rng.integers(min(self._added, UPDATES), size=2 * size)
        drawn = torch.from_numpy((update * 2 + groups) * ROWS + rng.integers(ROWS, size=2 * size))
        remembered = self._observations.flatten(0, 2)[drawn].to(pairs.observations)
        actions = self._actions.flatten()[drawn].numpy()
        return replace(
            pairs,
            observations=torch.cat([pairs.observations, remembered]),
            actions=None if pairs.actions is None else np.append(pairs.actions, actions),
            anchors=len(pairs.observations) + np.arange(2 * size),
            anchor_weight=np.ones(2 * size),
            groups=groups,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"observations": self._observations, "actions": self._actions, "added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._observations, self._actions = state["observations"], state["actions"].cpu()
        self._added = state["added"]
