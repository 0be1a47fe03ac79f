"""What an objective sees: the moments of the encoder's output on one batch of pairs."""

from functools import cached_property

from jaxtyping import Float
from torch import Tensor

from laprl.laplacian.graph import Pairs

Matrix = Float[Tensor, "d d"]


class Batch:
    """Each value is differentiable, and computed when it is first asked for.

    Weights, hops, actions and restarts are already in them.
    """

    def __init__(self, pairs: Pairs, features: Tensor, seed: list[int]) -> None:
        self.pairs, self.features, self._seed = pairs, features, seed

    @cached_property
    def differences(self) -> Float[Tensor, "rows d"]:
        """Rows R whose RᵀR is `dirichlet`."""
        return self.pairs.differences(self.features)

    @cached_property
    def ends(self) -> Float[Tensor, "rows d"]:
        """Rows R whose RᵀR is `gram`."""
        return self.pairs.end_rows(self.features)

    @cached_property
    def anchors(self) -> Float[Tensor, "batches rows d"]:
        """For each of two independent batches of states, rows R whose RᵀR is its Gram matrix.

        There is one batch if the pairs are a whole distribution and no sample.
        """
        return self.pairs.anchor_rows(self.features, self.pairs.split(self._seed))

    @cached_property
    def dirichlet(self) -> Matrix:
        """D = ½·E[(f(x) − f(x′))(f(x) − f(x′))ᵀ], in float64."""
        return self.differences.double().T @ self.differences.double()

    @cached_property
    def gram(self) -> Matrix:
        """G = E[f fᵀ] over both ends of the same pairs, in float64. D lies between 0 and 2G."""
        return self.ends.double().T @ self.ends.double()
