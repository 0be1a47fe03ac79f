"""Learn features that change smoothly, but do change, and so ignore slow distractors."""

import numpy as np
from torch import Tensor

from laprl.laplacian.batch import Batch
from laprl.laplacian.graph import TooFewPairsError
from laprl.laplacian.rayleigh import Rayleigh


class Band(Rayleigh):
    """Learn eigenvectors from the middle of the spectrum, and not from its smooth end.

    This is `Rayleigh`, on the change over one hop minus the mean change over all the pairs' hops.
    Noise changes equally over both, and what is nearly constant changes over neither, so neither
    gains. In a reversible chain, an eigenvector with the eigenvalue λ at one hop costs
    Σ_k h_k (1 − λ)^k − (1 − λ), where h_k is the weight of the hop k. With three equal hops that is
    lowest at λ = 0.45, and with seven at λ = 0.34.

    The features hold no constant and are not the smoothest, so they serve an agent, and not
    `LaplacianLearner.fit` or `distance`.
    """

    def change(self, batch: Batch) -> Tensor:
        pairs = batch.pairs
        near = np.flatnonzero(pairs.hop == 1)
        if not 0 < len(near) < len(pairs):
            raise TooFewPairsError("Band needs pairs of one hop and of more: give hops=3")
        rows = pairs.subset(near, np.arange(len(pairs.anchors)))
        steps = rows.differences(batch.features).double()
        return steps.T @ steps * (pairs.weight.sum() / rows.weight.sum()) - batch.dirichlet
