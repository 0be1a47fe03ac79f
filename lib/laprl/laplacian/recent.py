"""Anchors remembered from recent updates, so that a short rollout suffices for an update."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from laprl.laplacian.arrays import Observations, count, each
from laprl.laplacian.graph import Pairs

UPDATES, ROWS = 32, 64
"""How many updates are remembered, and how many anchors each adds to each of the two batches."""


class RecentAnchors:
    """A few short trajectories cover the graph badly, and the noise in their constraint errors
    swamps the graph term. Anchors from the last `UPDATES` rollouts cover it far better.

    Independent batches stay apart, so the product of their errors stays unbiased.
    """

    def __init__(self) -> None:
        self._observations: Observations = None  # update × batch × row × …
        self._actions = torch.zeros(UPDATES, 2, ROWS, dtype=torch.int64)
        self._halves = torch.arange(2)[:, None].repeat(UPDATES, 1, ROWS)
        self._added = 0

    def add(self, pairs: Pairs, rng: np.random.Generator) -> Callable[[], None]:
        """Remember some of their anchors. The result undoes that."""
        weights = pairs.anchor_weight * pairs.split(rng)[[0, -1]]
        rows = np.stack([rng.choice(pairs.anchors, ROWS, p=w / w.sum()) for w in weights])
        new = {"observations": each(lambda all_: all_[torch.from_numpy(rows)], pairs.observations)}
        for name, values in {"actions": pairs.actions, "halves": pairs.half}.items():
            if values is not None:
                new[name] = torch.from_numpy(values[rows])
        before, slot = self.state_dict(), self._added % UPDATES
        if self._observations is None:
            self._observations = each(lambda o: o.new_zeros(UPDATES, *o.shape), new["observations"])
        each(_check_shape, self._observations, new["observations"])
        memory = {name: self.state_dict()[name] for name in new}
        replaced = each(lambda kept: kept[slot].clone(), memory)
        each(lambda kept, values: kept[slot].copy_(values), memory, new)
        self._added += 1

        def undo() -> None:
            each(lambda kept, values: kept[slot].copy_(values), memory, replaced)
            self.load_state_dict(before)

        return undo

    def anchored(self, pairs: Pairs, size: int, rng: np.random.Generator) -> Pairs:
        """The edges of `pairs`, with two batches of `size` remembered anchors."""
        groups = np.arange(2).repeat(size)
        update = rng.integers(min(self._added, UPDATES), size=2 * size)
        drawn = torch.from_numpy((update * 2 + groups) * ROWS + rng.integers(ROWS, size=2 * size))
        actions, halves = (kept.flatten()[drawn].numpy() for kept in (self._actions, self._halves))
        return replace(
            pairs,
            observations=each(
                lambda own, kept: torch.cat([own, kept.flatten(0, 2)[drawn].to(own)]),
                pairs.observations,
                self._observations,
            ),
            actions=None if pairs.actions is None else np.append(pairs.actions, actions),
            half=None if pairs.half is None else np.append(pairs.half, halves),
            anchors=count(pairs.observations) + np.arange(2 * size),
            anchor_weight=np.ones(2 * size),
            groups=groups,
        )

    def state_dict(self) -> dict[str, Any]:
        kept = {
            "observations": self._observations,
            "actions": self._actions,
            "halves": self._halves,
        }
        return kept | {"added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._observations, self._actions = state["observations"], state["actions"].cpu()
        self._halves, self._added = state.get("halves", self._halves).cpu(), state["added"]


def _check_shape(kept: Tensor, new: Tensor) -> None:
    if new.shape != kept.shape[1:]:
        expected, given = tuple(kept.shape[3:]), tuple(new.shape[2:])
        raise ValueError(f"observations: expected each of shape {expected}, got {given}")
