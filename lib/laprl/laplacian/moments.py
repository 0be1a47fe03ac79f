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

    def __init__(self, dim: int, like: Tensor, on_ends: bool = False) -> None:
        self._on_ends = on_ends  # The Gram matrix is over the pairs' ends, and not the anchors.
        like = like.double() if on_ends else like  # Nothing then keeps it well conditioned.
        self._sums, self._mass = like.new_zeros(2, dim, dim), 0.0  # Dirichlet, Gram
        self._halves = like.new_zeros(2, 2, dim, dim)
        self._ritz: tuple[Tensor, Tensor] | None = None
        self._signs: Tensor | None = None  # The last read-out, whose signs the next one keeps.

    @torch.no_grad()
    def add(self, batch: Batch, decay: float, anchors: Tensor | None = None) -> None:
        if self._on_ends:
            self._sums.mul_(decay).add_(torch.stack([batch.dirichlet, batch.gram]))
        else:
            anchors = batch.anchors if anchors is None else anchors
            rows = anchors.flatten(0, 1)
            self._sums[0].addmm_(batch.differences.T, batch.differences, beta=decay)
            self._sums[1].addmm_(rows.T, rows, beta=decay, alpha=1 / len(anchors))
        self._mass, self._ritz = decay * self._mass + 1, None
        if not decay:
            self._halves.zero_()
        for (dirichlet, gram), half in zip(self._halves, batch.pairs.halves(), strict=False):
            features = batch.features.to(gram.dtype)
            edges = half.differences(features)
            rows = half.end_rows(features) if self._on_ends else half.anchor_rows(features)
            dirichlet.addmm_(edges.T, edges, beta=decay)
            gram.addmm_(rows.T, rows, beta=decay)

    def replace(self, other: "Moments") -> None:
        """Take the means of `other`, with the weight of one update."""
        self._sums, self._halves = other.means(), other._halves / other._mass
        self._mass, self._ritz = 1.0, None

    def means(self) -> Tensor:
        if not self._mass:
            raise RuntimeError("the learner has seen no pairs yet: call update() or loss() first")
        if not self._sums.isfinite().all():
            raise NotFiniteError("the Laplacian loss is not finite")
        return self._sums / self._mass

    def read_out(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues, and the matrix that takes the encoder's output to the features."""
        if self._ritz is None:
            dirichlet, gram = self.means()
            self._ritz = rayleigh_ritz(dirichlet, gram, signs=self._signs)
            if self._on_ends:  # A whitened objective gives its raw features no order to go by.
                self._signs = self._ritz[1]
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
        sums = {"moments": self._sums, "moment_mass": self._mass, "half_moments": self._halves}
        return sums | ({} if self._signs is None else {"signs": self._signs})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums.copy_(state["moments"])
        self._halves.copy_(state.get("half_moments", torch.zeros(())))
        self._mass, self._ritz = state["moment_mass"], None
        self._signs = state["signs"].to(self._sums.device) if "signs" in state else None
