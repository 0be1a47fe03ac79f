"""A weighted sample of a graph: its edges, and the nodes that carry the inner product."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]
Weights = NDArray[np.float64]
Batches = NDArray[np.bool_]
"""For each batch, which anchors are in it."""
Form = Literal["distance_to_mean", "mean_distance"]


@dataclass(frozen=True)
class Pairs:
    """Edges and anchors as indices into `observations`, so that each row is encoded once.

    The graph term is ½ Σ weight·(f(source) − f(target))², and ⟨f, g⟩ is the mean of f·g over
    the anchors under `anchor_weight`. Anchors of different `groups` are independent; without
    groups the anchors are the whole distribution, and one batch gives the exact error.

    With `actions`, nodes are state-actions. With `uniform_form` too, targets and anchors range
    over all actions, uniformly. With probability `restart` an edge instead leads from an anchor
    to a uniformly drawn anchor.

    Features have the shape (rows, d) over states and (rows, actions, d) over state-actions.
    """

    observations: Tensor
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
    """The importance weights' effective sample size, as a fraction of the pairs."""

    @classmethod
    def from_draws(
        cls, observations: Tensor, source: Indices, target: Indices, anchors: Indices
    ) -> Self:
        """Equally weighted draws, whose anchors' first and second halves are independent."""
        weight = np.full(len(source), 1 / len(source))
        groups = np.arange(len(anchors)) * 2 // len(anchors)
        return cls(observations, source, target, weight, anchors, np.ones(len(anchors)), groups)

    def __len__(self) -> int:
        return len(self.source)

    def compact(self) -> Self:
        """The same sample with only the rows that it uses."""
        used = np.zeros(len(self.observations), bool)
        used[self.source] = used[self.target] = used[self.anchors] = True
        if used.all():
            return self
        rows, position = np.flatnonzero(used), np.cumsum(used) - 1
        return replace(
            self,
            observations=_take(self.observations, rows),
            source=position[self.source],
            target=position[self.target],
            anchors=position[self.anchors],
            actions=None if self.actions is None else self.actions[rows],
        )

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """`size` edges and two batches of `size` anchors, drawn with replacement by weight."""
        measure = self.anchor_weight / self.anchor_weight.sum()
        edge_mass = (1 - self.restart) * self.weight.sum()
        mass = edge_mass + self.restart
        restarts = rng.binomial(size, self.restart / mass)
        edges = rng.choice(len(self), size - restarts, p=self.weight / self.weight.sum())
        return replace(
            self,
            source=np.append(self.source[edges], rng.choice(self.anchors, restarts, p=measure)),
            target=np.append(self.target[edges], rng.choice(self.anchors, restarts)),
            weight=np.full(size, mass / size),
            anchors=rng.choice(self.anchors, 2 * size, p=measure),
            anchor_weight=np.ones(2 * size),
            groups=np.arange(2).repeat(size),
            restart=0.0,
        ).compact()

    def differences(self, features: Tensor) -> Tensor:
        """Rows R whose RᵀR is the Dirichlet matrix ⟨f_j, L f_k⟩, with the graph terms diagonal."""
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

    def anchor_rows(self, features: Tensor, batches: Batches | None = None) -> Tensor:
        """Rows R whose RᵀR is the Gram matrix ⟨f_j, f_k⟩, or one such R for each of `batches`."""
        weight = self.anchor_weight if batches is None else self.anchor_weight * batches
        weight = weight / weight.sum(-1, keepdims=True)
        if self.uniform_form:
            return _scale(_take(features, self.anchors), weight / features.shape[1]).flatten(-3, -2)
        return _scale(_take(self._nodes(features), self.anchors), weight)

    def split(self, seed: np.random.Generator | list[int]) -> Batches:
        """Two independent batches of the anchors, or one if that is exact."""
        if self.groups is None:
            return np.ones((1, len(self.anchors)), bool)
        count = int(self.groups.max()) + 1
        order = np.arange(2) if count == 2 else np.random.default_rng(seed).permutation(count)
        first = (order < count // 2)[self.groups]
        return np.array([first, ~first])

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
