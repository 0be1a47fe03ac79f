"""Features that stay orthonormal for a Q head, and as near as they can to what they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from laprl.laplacian.encoding import evaluating

Rows = Float[Tensor, "*rows d"]
LEAST_RATE = 0.02
"""The Gram matrix averages about the last 50 batches."""
DAMPING = 1e-3
RIDGE = 1e-5
"""A direction with less than this share of the mean variance is not scaled all the way up."""


class Whitening(nn.Module):
    """Multiplies by a d × d matrix, which `follow` sets. No gradient does."""

    matrix: Tensor
    batches: Tensor
    gram: Tensor
    """The running Gram matrix of the outputs. `follow` leaves it at the identity."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(dim))
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("gram", torch.eye(dim), persistent=False)

    def forward(self, features: Rows) -> Rows:
        return features @ self.matrix

    @torch.no_grad()
    def observe(self, outputs: Rows) -> None:
        """Count a batch of outputs in the Gram matrix. The next `follow` whitens them."""
        if (gram := self._with_batch(self.gram.double(), outputs)) is not None:
            self.gram.copy_(gram)

    @torch.no_grad()
    def follow(self, before: Rows, after: Rows) -> None:
        """Update the matrix, from its outputs on one batch before and after the encoder changed.

        With after ≈ before·T, the running Gram matrix G has become S = TᵀGT, into which the batch
        is mixed. Every S^(-½)·Q with orthogonal Q whitens the features. Procrustes' Q is the one
        that moves them least, so they neither flip nor swap.
        """
        if not after.isfinite().all():  # The run's loss will say so.
            return
        moved = _mixing(before, after)
        if (gram := self._with_batch(moved.T @ self.gram.double() @ moved, after)) is None:
            return
        variance, directions = torch.linalg.eigh(gram)
        whiten = directions * variance.rsqrt()
        left, _, right = torch.linalg.svd(whiten.T @ moved.T)
        self.matrix.copy_(self.matrix.double() @ whiten @ left @ right)
        nn.init.eye_(self.gram)

    def _with_batch(self, gram: Tensor, outputs: Rows) -> Tensor | None:
        """Mix a batch into `gram`. The result is None if the batch shows nothing."""
        rows, matrix = outputs.flatten(0, -2).double(), self.matrix.double()
        seen, inverse = rows.T @ rows / len(rows), torch.linalg.inv(matrix)
        raw_variance = (seen @ inverse * inverse).sum() / len(matrix)
        if not 0 < raw_variance < torch.inf:
            return None
        self.batches += 1
        seen += RIDGE * raw_variance * matrix.T @ matrix
        return torch.lerp(gram, seen, (1 / self.batches.double()).clamp(min=LEAST_RATE))


def sample_rows(branch: Any, count: int) -> Tensor:
    """Choose, among `count` observations, enough to measure the branch's Gram matrix on."""
    return torch.linspace(0, count - 1, min(count, max(4 * branch.width, 128))).long()


@contextmanager
def kept_white(branch: Any, observations: Tensor, outputs: Tensor | None = None) -> Iterator[None]:
    """Wrap a change to a branch. Its whitening, if it has one, then follows on `observations`.

    `outputs` are the branch's present outputs on them, if they are at hand.
    """
    if branch.whitening is None:
        yield
        return
    rows = sample_rows(branch, len(observations))

    @torch.no_grad()
    def encode() -> Tensor:
        with evaluating(branch):
            return torch.cat([branch(observations[part]) for part in rows.split(256)])

    before = encode() if outputs is None else outputs[rows]
    yield
    branch.whitening.follow(before, encode())


def _mixing(before: Rows, after: Rows) -> Tensor:
    """Find the d × d matrix T with after ≈ before·T, from two outputs on the same observations.

    Least squares would shrink the features at each step. This T keeps the Gram matrix of `after`
    exactly, and is Procrustes' rotation between the two once whitened. Directions that these
    observations hardly show are taken not to have moved.
    """
    old, new = (rows.flatten(0, -2).double() for rows in (before, after))
    prior = DAMPING * len(old) * torch.eye(old.shape[1], dtype=old.dtype, device=old.device)
    first, second = (torch.linalg.cholesky(rows.T @ rows + prior).T for rows in (old, new))
    whiten = torch.linalg.inv(first)
    left, _, right = torch.linalg.svd(whiten.T @ (old.T @ new + prior) @ torch.linalg.inv(second))
    return whiten @ left @ right @ second
