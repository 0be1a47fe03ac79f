"""Hold a weighted sample of a graph, and measure features on it.

The sample has edges, on which roughness is measured, and anchors, which are the nodes on which
inner products are measured.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from laprl.laplacian.arrays import Observations, count, each, leaves

Indices = NDArray[np.int64]
Weights = NDArray[np.float64]
Batches = NDArray[np.bool_]
"""Each row says which anchors are in one batch."""
Form = Literal["distance_to_mean", "mean_distance"]


class NoPairsError(ValueError):
    """The data hold no two observations of one episode."""


class TooFewPairsError(NoPairsError):
    """The features could fit so few pairs exactly, so the pairs say nothing about the graph."""


@dataclass(frozen=True)
class Pairs:
    """Hold edges and anchors as indices into `observations`, so that each row is encoded once.

    The graph term is ½ Σ weight·(f(source) − f(target))², and ⟨f, g⟩ is the mean of f·g over
    the anchors under `anchor_weight`. Anchors of different `groups` are independent; without
    groups the anchors are the whole distribution, and one batch gives the exact error.

    With `actions`, nodes are state-actions. With `uniform_form` too, targets and anchors range
    over all actions, uniformly. With probability `restart` an edge instead leads from an anchor
    to a uniformly drawn anchor.

    Features have the shape (rows, d) over states and (rows, actions, d) over state-actions.
    """

    observations: Observations
    source: Indices
    target: Indices
    weight: Weights
    anchors: Indices
    anchor_weight: Weights
    groups: Indices | None = None
    actions: Indices | None = None
    num_actions: int | None = None
    uniform_form: Form | None = None
    restart: float = 0.0
    effective_fraction: float = 1.0
    """This is the importance weights' effective sample size, as a fraction of the pairs."""
    continuous: bool = False
    """Nodes are state-actions with real actions: `observations` holds both, under those names."""
    half: Indices | None = None
    """This says, for each row, which of two independent halves of the data it is from."""
    hop: Indices | None = None
    """This is the number of steps that each edge spans, if it is known."""

    @classmethod
    def from_draws(
        cls, observations: Tensor, source: Indices, target: Indices, anchors: Indices
    ) -> Self:
        """Make equally weighted pairs. The two halves of `anchors` must be independent."""
        weight = np.full(len(source), 1 / len(source))
        groups = np.arange(len(anchors)) * 2 // len(anchors)
        return cls(observations, source, target, weight, anchors, np.ones(len(anchors)), groups)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def sample_size(self) -> float:
        """Count the pairs, or their observations if fewer. An exact distribution is infinite."""
        if self.groups is None and self.half is None:
            return np.inf
        return len(self) if self.half is None else min(len(self), count(self.observations))

    @cached_property
    def finite(self) -> bool:
        real = (leaf for leaf in leaves(self.observations) if leaf.is_floating_point())
        # A NaN or an infinity shows in the extremes, and finding those copies nothing.
        extremes = [float(end) for leaf in real if leaf.numel() for end in leaf.aminmax()]
        return bool(np.isfinite(extremes).all() and np.isfinite(self.weight).all())

    def compact(self) -> Self:
        """Drop the observations that no edge or anchor uses."""
        used = np.concatenate([self.source, self.target, self.anchors])
        if (total := count(self.observations)) > 8 * len(used):  # A small part of a data set.
            rows, position = np.unique(used, return_inverse=True)
        else:
            present = np.bincount(used, minlength=total) > 0
            rows, position = np.flatnonzero(present), (np.cumsum(present) - 1)[used]
        if len(rows) == total:
            return self
        edges = len(self)
        return replace(
            self,
            observations=each(lambda values: _take(values, rows), self.observations),
            source=position[:edges],
            target=position[edges : 2 * edges],
            anchors=position[2 * edges :],
            actions=None if self.actions is None else self.actions[rows],
            half=None if self.half is None else self.half[rows],
        )

    def sample(self, size: int, rng: np.random.Generator, anchors: bool = True) -> Self:
        """Draw `size` edges and two batches of `size` anchors, by weight and with replacement.

        Without `anchors` the edges' ends stand in for them, which halves the rows to encode.
        """
        total, by_edge, by_anchor = self._distributions
        mass = (1 - self.restart) * total + self.restart
        restarts = rng.binomial(size, self.restart / mass)
        edges = by_edge.searchsorted(rng.random(size - restarts), "right")
        leaving = self.anchors[by_anchor.searchsorted(rng.random(restarts), "right")]
        source = np.append(self.source[edges], leaving)
        target = np.append(self.target[edges], rng.choice(self.anchors, restarts))
        drawn = self.anchors[by_anchor.searchsorted(rng.random(2 * size), "right")]
        return replace(
            self,
            source=source,
            target=target,
            weight=np.full(size, mass / size),
            anchors=drawn if anchors else np.append(source, target),
            anchor_weight=np.ones(2 * size),
            groups=np.arange(2).repeat(size),
            hop=None if self.hop is None else np.append(self.hop[edges], np.ones(restarts, int)),
            restart=0.0,
        ).compact()

    def subset(self, edges: Indices, anchors: Indices) -> Self:
        """Keep some of the edges and anchors, by their positions. They stand for all of them."""
        return replace(
            self,
            source=self.source[edges],
            target=self.target[edges],
            weight=self.weight[edges] * (len(self) / len(edges)),
            anchors=self.anchors[anchors],
            anchor_weight=self.anchor_weight[anchors],
            groups=None if self.groups is None else self.groups[anchors],
            hop=None if self.hop is None else self.hop[edges],
        )

    def halves(self) -> list[Self]:
        """Split the data into its two independent halves. If it has none, the list is empty."""
        if self.half is None:
            return []
        halves = self.half[self.source], self.half[self.anchors]
        chosen = [[np.flatnonzero(half == which) for half in halves] for which in range(2)]
        both = all(len(edges) and len(anchors) for edges, anchors in chosen)
        return [self.subset(*kept) for kept in chosen] if both else []

    def pieces(self, size: int) -> Iterator[Self]:
        """Cut the data into pieces of about `size` rows, which take little memory to measure."""
        rows = min(count(self.observations), 2 * len(self) + len(self.anchors))
        number = min(-(-rows // size), len(self), len(self.anchors))
        if number == 1 or self.restart:  # Restarts join every anchor to every other.
            yield self
            return
        edges, anchors = (
            np.array_split(ends.argsort(), number) for ends in (self.source, self.anchors)
        )
        for kept in zip(edges, anchors, strict=True):
            yield self.subset(*kept).compact()

    def differences(self, features: Tensor) -> Tensor:
        """Give the changes along the edges, as rows R whose RᵀR is the matrix ⟨f_j, L f_k⟩."""
        nodes = self._nodes(features)
        ends = features.mean(1) if self.uniform_form else nodes
        half = (1 - self.restart) * self.weight / 2
        parts = [_scale(_take(nodes, self.source) - _take(ends, self.target), half)]
        if self.uniform_form == "mean_distance":
            # mean_a (x − f_a)² = (x − mean_a f_a)² + var_a f_a
            arriving = np.bincount(self.target, half, len(features)) / features.shape[1]
            parts.append(_scale(features - ends[:, None], arriving).flatten(0, 1))
        if self.restart:
            # E(x − y)² = E(x − E y)² + var y, for independent x and y
            points = _take(nodes, self.anchors)
            mass = self.anchor_weight / self.anchor_weight.sum() + 1 / len(points)
            parts.append(_scale(points - points.mean(0), self.restart * mass / 2))
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def end_rows(self, features: Tensor) -> Tensor:
        """Give the features at both ends of the edges, as rows R whose RᵀR is their Gram matrix."""
        half, rows = (1 - self.restart) * self.weight / 2, len(features)
        ends = self.source, self.target
        leaving, arriving = (np.bincount(end, half, rows).astype(float) for end in ends)
        if self.restart:
            mass = self.anchor_weight / self.anchor_weight.sum() + 1 / len(self.anchors)
            leaving += np.bincount(self.anchors, self.restart * mass / 2, rows)
        if not self.uniform_form:
            return _scale(self._nodes(features), leaving + arriving)
        every_action = _scale(features, arriving / features.shape[1]).flatten(0, 1)
        return torch.cat([_scale(self._nodes(features), leaving), every_action])

    def anchor_rows(self, features: Tensor, batches: Batches | None = None) -> Tensor:
        """Give the anchors' features, as rows R whose RᵀR is the Gram matrix ⟨f_j, f_k⟩.

        With `batches`, there is one such R for each.
        """
        weight = self.anchor_weight if batches is None else self.anchor_weight * batches
        weight = weight / weight.sum(-1, keepdims=True)
        if self.uniform_form:
            return _scale(_take(features, self.anchors), weight / features.shape[1]).flatten(-3, -2)
        return _scale(_take(self._nodes(features), self.anchors), weight)

    def split(self, seed: np.random.Generator | list[int]) -> Batches:
        """Split the anchors into two independent batches. An exact distribution stays as one."""
        if self.groups is None:
            return np.ones((1, len(self.anchors)), bool)
        groups = int(self.groups.max()) + 1
        order = np.arange(2) if groups == 2 else np.random.default_rng(seed).permutation(groups)
        first = (order < groups // 2)[self.groups]
        return np.array([first, ~first])

    @cached_property
    def _distributions(self) -> tuple[float, Weights, Weights]:
        """Give the edges' total weight, and the cumulative distributions of edges and anchors."""
        edges, anchors = self.weight.cumsum(), self.anchor_weight.cumsum()
        return float(self.weight.sum()), edges / edges[-1], anchors / anchors[-1]

    def _nodes(self, features: Tensor) -> Tensor:
        if self.actions is None:
            return features
        taken = np.arange(len(features)) * features.shape[1] + self.actions
        return _take(features.flatten(0, 1), taken)


def _take(values: Tensor, rows: Indices) -> Tensor:
    return values.index_select(0, torch.from_numpy(rows).to(values.device, non_blocking=True))


def _scale(rows: Tensor, weight: Weights) -> Tensor:
    root = np.sqrt(weight).reshape(*weight.shape, *[1] * (rows.ndim - 1))
    return rows * torch.as_tensor(root, dtype=rows.dtype).to(rows.device, non_blocking=True)
