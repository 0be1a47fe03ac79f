"""Keep bounded copies of recent data: anchors for training, and pairs for the read-out."""

from collections import deque
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from laprl.laplacian.arrays import Observations, count, each, leaves
from laprl.laplacian.graph import Pairs

UPDATES, ROWS = 32, 64
"""Each of the last `UPDATES` updates keeps `ROWS` anchors for each of the two batches."""
BLOCKS, BLOCK_PAIRS, MOST_BYTES = 64, 64, 64 * 2**20
"""Pairs are remembered in blocks, which get smaller if together they would take more bytes."""
ARRAYS = "source", "target", "weight", "anchors", "anchor_weight", "groups", "actions"


class RecentAnchors:
    """Pool the anchors of the last `UPDATES` updates, so that a short rollout suffices for one.

    A few short trajectories cover the graph badly, and the noise in their constraint errors
    swamps the graph term. Independent batches stay apart, so their product stays unbiased.
    """

    def __init__(self) -> None:
        self._observations: Observations = None  # update × batch × row × …
        self._actions = torch.zeros(UPDATES, 2, ROWS, dtype=torch.int64)
        self._halves = torch.arange(2)[:, None].repeat(UPDATES, 1, ROWS)
        self._added = 0

    def add(self, pairs: Pairs, rng: np.random.Generator) -> Callable[[], None]:
        """Remember some anchors of `pairs`, and return a function that undoes it."""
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
        """Give the edges of `pairs` two batches of `size` remembered anchors."""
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


class RecentPairs:
    """Keep a sample of recent pairs, on which the encoder can be measured as it now is."""

    def __init__(self, dim: int, anchored: bool) -> None:
        self.blocks: deque[Pairs] = deque(maxlen=BLOCKS)
        self._dim, self._anchored, self._added = dim, anchored, 0

    def add(self, pairs: Pairs, window: float) -> None:
        """Copy blocks from `pairs`, at the rate that spreads them over `window` updates."""
        rate = BLOCKS / min(self._added + 1, max(window, BLOCKS))
        rng = np.random.default_rng(self._added)
        self._added += 1
        for _ in range(int(rate + rng.random())):
            block = pairs.sample(self._block_size(pairs), rng, self._anchored)
            copied = each(torch.clone, block.observations)  # The caller may reuse its buffer.
            self.blocks.append(replace(block, observations=copied, half=None, hop=None))

    def _block_size(self, pairs: Pairs) -> int:
        """Fit the limit on bytes, but keep at least eight pairs for each feature in all."""
        row = sum(leaf[0].nbytes for leaf in leaves(pairs.observations))
        affordable = MOST_BYTES // (BLOCKS * row * (4 if self._anchored else 2))
        return max(min(BLOCK_PAIRS, affordable), 1 + 8 * self._dim // BLOCKS)

    def state_dict(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

        names = [field.name for field in fields(Pairs)]
        blocks = [{name: plain(getattr(block, name)) for name in names} for block in self.blocks]
        return {"blocks": blocks, "added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.blocks.clear()
        for block in state["blocks"]:
            arrays = {k: v.cpu().numpy() for k, v in block.items() if k in ARRAYS and v is not None}
            self.blocks.append(Pairs(**block | arrays))
        self._added = state["added"]


def _check_shape(kept: Tensor, new: Tensor) -> None:
    if new.shape != kept.shape[1:]:
        expected, given = tuple(kept.shape[3:]), tuple(new.shape[2:])
        raise ValueError(f"observations: expected each of shape {expected}, got {given}")
