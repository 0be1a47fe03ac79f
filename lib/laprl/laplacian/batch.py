"""Give an objective what it needs to know about the encoder's output on one batch of pairs."""

from functools import cached_property

from jaxtyping import Float
from torch import Tensor

from laprl.laplacian.graph import Pairs

Matrix = Float[Tensor, "d d"]


class Batch:
    """Compute the matrices that objectives are made of, each when it is first asked for.

    They are differentiable, and already take account of weights, hops, actions and restarts.
    """

    def __init__(self, pairs: Pairs, features: Tensor, seed: list[int]) -> None:
        self.pairs, self.features, self._seed = pairs, features, seed

    @cached_property
    def differences(self) -> Float[Tensor, "rows d"]:
        """Give the weighted changes along the pairs, as rows R whose RᵀR is `dirichlet`."""
        return self.pairs.differences(self.features)

    @cached_property
    def anchors(self) -> Float[Tensor, "batches rows d"]:
        """Give the outputs on two independent batches, as rows R whose RᵀR is a Gram matrix.

        There is one batch if the pairs are a whole distribution and no sample.
        """
        return self.pairs.anchor_rows(self.features, self.pairs.split(self._seed))

    @cached_property
    def dirichlet(self) -> Matrix:
        """Measure how the outputs change: D = ½·E[(f(x) − f(x′))(f(x) − f(x′))ᵀ], in float64."""
        return self.differences.double().T @ self.differences.double()

    @cached_property
    def gram(self) -> Matrix:
        """Measure the outputs' inner products, G = E[f fᵀ], over both ends of the same pairs.

        It is in float64. D lies between 0 and 2G.
        """
        ends = self.pairs.end_rows(self.features)
        return ends.double().T @ ends.double()
