"""Define what an objective is, so that users can write their own."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from laprl.laplacian.batch import Batch, Matrix

Rows = Float[Tensor, "*batches rows d"]
Errors = Float[Tensor, "*batches d d"]
Terms = Float[Tensor, " d"]


class Objective(nn.Module):
    """Compute a loss on the features of one batch. A subclass defines `loss`, or else `forward`.

    `forward` suits an objective with a penalty. It gets each feature's graph term, and the Gram
    matrix's `error` on each of two independent batches. `barrier` is the penalty's weight.
    """

    identity: Tensor
    whitens = False
    """Set this if the loss depends on the features' span alone, and reads no anchors."""

    def __init__(self, dim: int, barrier: float = 2.5) -> None:
        super().__init__()
        if dim < 1 or int(dim) != dim:
            raise ValueError(f"dim must be a positive whole number, got {dim!r}")
        if not barrier > 0:
            raise ValueError(f"barrier must be positive, got {barrier!r}")
        self.dim = int(dim)
        self.barrier: Tensor
        self.register_buffer("barrier", torch.tensor(float(barrier)))
        self.register_buffer("identity", torch.eye(self.dim), persistent=False)
        self.logged: dict[str, Tensor | float] = {}

    def loss(self, batch: Batch) -> Tensor:
        """Compute the number that the encoder descends."""
        differences, errors = batch.differences, self.error(batch.anchors).unbind()
        self._errors = errors[0].detach(), errors[-1].detach()
        return self(differences.square().sum(0), errors[0], errors[-1])

    def advance(self, batch: Batch) -> None:
        """Move the objective's own variables, if it has any. It follows `loss` on that batch."""
        if errors := self.__dict__.pop("_errors", None):
            self.ascend(*errors)

    def log(self, **numbers: Tensor | float) -> None:
        """Add numbers to the learner's diagnostics, and so to a run's metrics and tables.

        A name that the learner or the run uses already gets the prefix `objective_`.
        """
        self.logged |= {k: v.detach() if isinstance(v, Tensor) else v for k, v in numbers.items()}

    def error(self, rows: Rows) -> Errors:
        """Measure how far the Gram matrix, which is rowsᵀ·rows, is from the identity."""
        return rows.mT @ rows - self.identity

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        raise NotImplementedError

    def ascend(self, first: Matrix, second: Matrix) -> None:
        """Move a penalty's own variables, such as duals, given the two batches' errors."""


def missing_part(objective: object) -> str | None:
    """Say what keeps this from being an objective, if anything does."""
    if not isinstance(objective, Objective):
        lacking = [n for n in ("loss", "advance", "log", "dim") if not hasattr(objective, n)]
        return "is no laprl.Objective" + (f", and lacks {', '.join(lacking)}" if lacking else "")
    if not hasattr(objective, "dim"):
        return "lacks dim: its __init__ must call super().__init__(dim)"
    kind = type(objective)
    if kind.loss is Objective.loss and kind.forward is Objective.forward:
        return "lacks the method loss(batch), or else forward(graph, first, second)"
    return None
