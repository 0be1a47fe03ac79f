"""Learn smooth features without a penalty, by whitening each batch."""

import warnings

import torch
from torch import Tensor

from laprl.laplacian.batch import Batch
from laprl.laplacian.graph import TooFewPairsError
from laprl.laplacian.objective import Objective

RIDGE = 1e-6


class Rayleigh(Objective):
    """Learn the eigenvectors' span, by lowering the eigenvalues λ that the read-out would give.

    The loss is −tr((G + εI)⁻¹(G − D/2)), with ε = 10⁻⁶·tr(G)/d, which is the sum of λ/2 − 1.
    D and G are the Dirichlet and Gram matrices of one batch, and the gradient flows through both.
    The loss depends on the features' span alone, and a lost dimension costs as much as the
    roughest could. It is the trace form of Pfau et al., *Spectral Inference Networks*.
    """

    whitens = True

    def __init__(self, dim: int) -> None:
        super().__init__(dim)

    def loss(self, batch: Batch) -> Tensor:
        if (size := batch.pairs.sample_size) < (least := 2 * self.dim):
            raise TooFewPairsError(
                f"{type(self).__name__}(dim={self.dim}) needs batches of at least {least} pairs, "
                f"among as many observations, and does better with {4 * least}; this one has {size}"
            )
        ridge = RIDGE * batch.gram.trace() / self.dim + 1e-30
        both = torch.cat([batch.gram, self.change(batch)], 1)
        # Without its check, a Gram matrix that is not finite gives a loss that is not.
        solved = torch.linalg.solve_ex(batch.gram + ridge * self.identity.double(), both).result
        spanned, roughness = (part.trace() for part in solved.split(self.dim, 1))
        if spanned < self.dim - 0.9:
            warnings.warn(
                f"the features span fewer than their {self.dim} dimensions on this batch: its "
                "observations are too much alike, or the encoder is too narrow or has dead units",
                stacklevel=1,
            )
        return roughness / 2 - spanned

    def change(self, batch: Batch) -> Tensor:
        """Give the matrix D, whose trace the whitened features lower."""
        return batch.dirichlet
