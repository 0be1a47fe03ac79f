"""Estimate the two matrices that turn an encoder's outputs into orthonormal, ordered features.

They are called the moments: the Dirichlet matrix, which measures how the outputs change along the
pairs, and the Gram matrix of their inner products. Here they are stacked in that order.
"""

import warnings
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from laprl.laplacian import readout
from laprl.laplacian.batch import Batch
from laprl.laplacian.collapse import warn_of_missing_features, warn_of_scaling
from laprl.laplacian.encoding import Encoding, NotFiniteError
from laprl.laplacian.graph import Pairs, TooFewPairsError
from laprl.laplacian.recent import RecentPairs

PIECE = 4096
"""A data set is measured about this many observations at a time."""


class Moments:
    """Keep track of the moments of an encoder that is being trained.

    Running means over the updates are precise, but lag behind an encoder that still moves. So
    before they are used they are checked against the present encoder on some remembered pairs,
    whose moments take their place if the two disagree.

    With `on_ends`, the Gram matrix is over both ends of the pairs, and not over their anchors.
    """

    def __init__(self, encoding: Encoding, like: Tensor, on_ends: bool) -> None:
        self._encoding, self._on_ends, dim = encoding, on_ends, encoding.dim
        like = like.double() if on_ends else like  # Nothing then keeps it well conditioned.
        self._sums, self._mass = like.new_zeros(2, dim, dim), 0.0
        self._halves = like.new_zeros(2, 2, dim, dim)  # Of data that share no trajectory.
        self._recent = RecentPairs(dim, anchored=not on_ends)
        self._signs: Tensor | None = None  # The last read-out, whose signs the next one keeps.
        self._exact_at: Tensor | None = None  # The weights that `calibrate` measured.
        self._solved: tuple[Tensor, Tensor, Tensor] | None = None  # Weights, and their read-out.

    @torch.no_grad()
    def add(self, batch: Batch, pairs: Pairs | None, decay: float) -> None:
        """Take in one update's `batch`, and remember some of the `pairs` that it was drawn from."""
        if self._on_ends:
            self._sums.mul_(decay).add_(torch.stack([batch.dirichlet, batch.gram]))
        else:
            rows = batch.anchors.flatten(0, 1)
            self._sums[0].addmm_(batch.differences.T, batch.differences, beta=decay)
            self._sums[1].addmm_(rows.T, rows, beta=decay, alpha=1 / len(batch.anchors))
        self._halves.mul_(decay)
        for sums, half in zip(self._halves, batch.pairs.halves(), strict=False):
            sums += self._matrices(half, batch.features.to(sums.dtype))
        self._mass = decay * self._mass + 1
        if pairs is not None:
            self._recent.add(pairs, window=1 / (1 - decay))
        self._exact_at = self._solved = None

    def calibrate(self, parts: Iterable[Pairs]) -> None:
        """Replace the running means by the moments of `parts`, with the weight of one update."""
        measured, size = self.measure(parts)
        if size < (least := 2 * self._encoding.dim):
            raise TooFewPairsError(
                f"calibrating {self._encoding.dim} features needs at least {least} pairs, among "
                f"as many observations; got {size:.0f}"
            )
        self._sums.copy_(measured[0])
        self._halves.copy_(measured[1:])
        self._mass, self._exact_at, self._solved = 1.0, self._encoding.weight_norms(), None

    def measure(self, parts: Iterable[Pairs]) -> tuple[Tensor, float]:
        """Give the present encoder's moments on `parts` and on each half, and the sample's size.

        Each part counts by its number of pairs, or of anchors, as it would if they were joined.
        """
        sums = self._sums.new_zeros(3, *self._sums.shape, dtype=torch.float64)
        total, size = sums.new_zeros(2, 1, 1), 0.0
        for part in parts:
            size += part.sample_size
            for piece in part.pieces(PIECE):
                features = self._encoding.encode_pairs(piece).double()
                states = len(piece) if self._on_ends else piece.anchor_weight.sum()
                counts = total.new_tensor([len(piece), states])[:, None, None]
                for summed, pairs in zip(sums, [piece, *piece.halves()], strict=False):
                    summed += counts * self._matrices(pairs, features)
                total += counts
        return sums / total, size

    def read_out(self) -> tuple[Tensor, Tensor]:
        """Give the eigenvalues, and the matrix that takes the encoder's output to the features."""
        weights = self._encoding.weight_norms()
        if self._solved is None or not _same(weights, self._solved[0]):
            exact = _same(weights, self._exact_at)
            dirichlet, gram = self._running() if exact else self._checked()
            self._solved = weights, *readout.rayleigh_ritz(dirichlet, gram, self._signs)
            if self._on_ends:  # A whitened objective gives its raw features no order to go by.
                self._signs = self._solved[2]
            warn_of_scaling(self._encoding, list(self._recent.blocks)[::8])
            warn_of_missing_features(self._solved[1])
        return self._solved[1:]

    def diagnostics(self) -> dict[str, float]:
        """Describe the raw outputs, or the features if the objective leaves the outputs free."""
        dirichlet, gram = self._running()
        found = {}
        if self._halves.any():
            first, second = (readout.rayleigh_ritz(*half)[1] for half in self._halves)
            found["half_agreement"] = float(readout.agreement(first, second, gram).mean())
        if self._on_ends:
            values = self.read_out()[0]
            dirichlet, gram = values.nan_to_num(0).diag(), values.isfinite().to(values).diag()
        else:
            warn_of_scaling(self._encoding, list(self._recent.blocks)[::8])
        return {
            "graph_term": float(dirichlet.diag().mean()),
            "orthogonality_error": readout.orthogonality_error(gram),
            "effective_rank": readout.effective_rank(gram),
        } | found

    def state_dict(self) -> dict[str, Any]:
        sums = {"moments": self._sums, "moment_mass": self._mass, "half_moments": self._halves}
        pairs = self._recent.state_dict()
        return sums | {"signs": self._signs, "exact_at": self._exact_at, "recent_pairs": pairs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums.copy_(state["moments"])
        self._halves.copy_(state.get("half_moments", torch.zeros(())))
        self._mass, self._exact_at, self._solved = state["moment_mass"], state.get("exact_at"), None
        self._signs = None if state.get("signs") is None else state["signs"].to(self._sums.device)
        self._recent.load_state_dict(
            deepcopy(state.get("recent_pairs", {"blocks": [], "added": 0}))
        )

    def _running(self) -> Tensor:
        if not self._mass:
            raise RuntimeError("the learner has seen no pairs yet: call fit() or update() first")
        if not self._sums.isfinite().all():
            raise NotFiniteError("the Laplacian loss is not finite")
        return self._sums / self._mass

    def _checked(self) -> Tensor:
        """Keep the running means, unless their lag exceeds the remembered pairs' sampling error."""
        running, blocks = self._running().double(), list(self._recent.blocks)
        if not blocks:
            if self._exact_at is not None:
                warnings.warn(
                    "the encoder has changed since calibrate(): call it again", stacklevel=5
                )
            return running
        first, second = (self.measure(blocks[start::2])[0][0] for start in range(2))
        fresh = (first + second) / 2
        gap, spread = readout.relative_squares([running - fresh, first - second], running + fresh)
        # With σ the error of `fresh`, the gap is lag² + σ², and the spread is 4σ².
        return running if gap < spread / 2 else fresh

    def _matrices(self, pairs: Pairs, features: Tensor) -> Tensor:
        edges = pairs.differences(features)
        rows = pairs.end_rows(features) if self._on_ends else pairs.anchor_rows(features)
        return torch.stack([edges.T @ edges, rows.T @ rows])


def _same(norms: Tensor, earlier: Tensor | None) -> bool:
    """Say whether the weights are unchanged, but for another device's round-off."""
    return earlier is not None and torch.allclose(norms, earlier.cpu(), equal_nan=True)
