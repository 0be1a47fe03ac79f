"""Running means of the features' Dirichlet and Gram matrices, and what they tell."""

from typing import Any

import torch
from torch import Tensor

from laprl.laplacian.batch import Batch
from laprl.laplacian.readout import agreement, effective_rank, orthogonality_error, rayleigh_ritz


class NotFiniteError(ValueError, FloatingPointError):
    """A batch, or the loss on it, holds a NaN or an infinity."""


class Moments:
    """Of all the data, and of each of two halves that share no trajectory."""

    def __init__(self, dim: int, like: Tensor) -> None:
        self._sums, self._mass = like.new_zeros(2, dim, dim), 0.0  # Dirichlet, Gram
        self._halves = like.new_zeros(2, 2, dim, dim)
        self._ritz: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def add(self, batch: Batch, decay: float, anchors: Tensor | None = None) -> None:
        anchors = batch.anchors if anchors is None else anchors
        rows = anchors.flatten(0, 1)
        self._sums[0].addmm_(batch.differences.T, batch.differences, beta=decay)
        self._sums[1].addmm_(rows.T, rows, beta=decay, alpha=1 / len(anchors))
        self._mass, self._ritz = decay * self._mass + 1, None
        if not decay:
            self._halves.zero_()
        for (dirichlet, gram), half in zip(self._halves, batch.pairs.halves(), strict=False):
            edges, rows = half.differences(batch.features), half.anchor_rows(batch.features)
            dirichlet.addmm_(edges.T, edges, beta=decay)
            gram.addmm_(rows.T, rows, beta=decay)

    def means(self) -> Tensor:
        if not self._mass:
            raise RuntimeError("the learner has seen no pairs yet: call update() or loss() first")
        if not self._sums.isfinite().all():
            raise NotFiniteError("the Laplacian loss is not finite")
        return self._sums / self._mass

    def read_out(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues, and the matrix that takes the encoder's output to the features."""
        if self._ritz is None:
            self._ritz = rayleigh_ritz(*self.means())
        return self._ritz

    def diagnostics(self) -> dict[str, float]:
        dirichlet, gram = self.means()
        found = {
            "graph_term": float(dirichlet.diag().mean()),
            "orthogonality_error": orthogonality_error(gram),
            "effective_rank": effective_rank(gram),
        }
        if self._halves.any():
            first, second = (rayleigh_ritz(*half)[1] for half in self._halves)
            found["half_agreement"] = float(agreement(first, second, gram).mean())
        return found

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self._sums, "moment_mass": self._mass, "half_moments": self._halves}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums.copy_(state["moments"])
        self._halves.copy_(state.get("half_moments", torch.zeros(())))
        self._mass, self._ritz = state["moment_mass"], None
