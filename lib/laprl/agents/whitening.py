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

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(dim))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, features: Rows) -> Rows:
        return features @ self.matrix

    @torch.no_grad()
    def follow(self, before: Rows, after: Rows) -> None:
        """Update the matrix, from its outputs on one batch before and after the encoder changed.

        `before` is from features whose running Gram matrix is I. With after ≈ before·T, theirs is
        now S = TᵀT, into which the batch is mixed. Every S^(-½)·Q with orthogonal Q whitens them.
        Procrustes' Q is the one that moves them least, so they neither flip nor swap.
        """
        new, matrix = after.flatten(0, -2).double(), self.matrix.double()
        raw_variance = torch.linalg.solve(matrix, new, left=False).square().mean()
        if not 0 < raw_variance < torch.inf:
            return
        moved = _mixing(before, after)
        seen = new.T @ new / len(new) + RIDGE * raw_variance * matrix.T @ matrix
        gram = torch.lerp(moved.T @ moved, seen, max(1 / (int(self.batches) + 1), LEAST_RATE))
        variance, directions = torch.linalg.eigh(gram)
        whiten = directions * variance.rsqrt()
        left, _, right = torch.linalg.svd(whiten.T @ moved.T)
        self.matrix.copy_(matrix @ whiten @ left @ right)
        self.batches += 1


@contextmanager
def kept_white(branch: Any, observations: Tensor) -> Iterator[None]:
    """Wrap a change to a branch. Its whitening, if it has one, then follows on `observations`."""
    if branch.whitening is None:
        yield
        return
    rows = min(len(observations), max(4 * branch.width, 128))
    sample = observations[torch.linspace(0, len(observations) - 1, rows).long()]

    @torch.no_grad()
    def outputs() -> Tensor:
        with evaluating(branch):
            return torch.cat([branch(part) for part in sample.split(256)])

    before = outputs()
    yield
    branch.whitening.follow(before, outputs())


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
