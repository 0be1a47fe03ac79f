"""Four objectives whose minimisers span, or are, the Laplacian's smoothest eigenvectors.

Each is a function of the graph terms ⟨u_i, L u_i⟩ = ½·E[(u_i(s) − u_i(s′))²] and of the
constraint errors e_jk = ⟨u_j, u_k⟩ − δ_jk. A squared error is estimated as the product of the
errors of two independent batches: squaring one batch's error adds its variance, which shrinks
the later features. ⟦·⟧ stops the gradient.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from laprl.laplacian.batch import Batch

Matrix = Float[Tensor, "d d"]
Rows = Float[Tensor, "*batches rows d"]
Errors = Float[Tensor, "*batches d d"]
Terms = Float[Tensor, " d"]


class Objective(nn.Module):
    """A loss on the features of one batch. A subclass defines `loss`, or else `forward`.

    `forward` suits a penalty: it gets the graph terms, and `error` on each of two batches.
    """

    identity: Tensor
    whitens = False
    """Whether the loss reads `batch.gram` and no anchors, and depends on the span alone."""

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
        """What the encoder descends."""
        differences, errors = batch.differences, self.error(batch.anchors).unbind()
        self._errors = errors[0].detach(), errors[-1].detach()
        return self(differences.square().sum(0), errors[0], errors[-1])

    def advance(self, batch: Batch) -> None:
        """Move the objective's own variables, if it has any. It follows `loss` on that batch."""
        if errors := self.__dict__.pop("_errors", None):
            self.ascend(*errors)

    def log(self, **numbers: Tensor | float) -> None:
        """Add numbers to the learner's diagnostics, and so to a run's metrics and tables."""
        self.logged |= {k: v.detach() if isinstance(v, Tensor) else v for k, v in numbers.items()}

    def error(self, rows: Rows) -> Errors:
        """The constraint errors, from features scaled so that rowsᵀ·rows is their Gram matrix."""
        return rows.mT @ rows - self.identity

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        raise NotImplementedError

    def ascend(self, first: Matrix, second: Matrix) -> None:
        """`advance`, for a penalty: it gets the two constraint errors."""


def missing_part(objective: object) -> str | None:
    """What keeps this from being an objective, if anything does."""
    if not isinstance(objective, Objective):
        lacking = [n for n in ("loss", "advance", "log", "dim") if not hasattr(objective, n)]
        return "is no laprl.Objective" + (f", and lacks {', '.join(lacking)}" if lacking else "")
    if not hasattr(objective, "dim"):
        return "lacks dim: its __init__ must call super().__init__(dim)"
    kind = type(objective)
    if kind.loss is Objective.loss and kind.forward is Objective.forward:
        return "lacks the method loss(batch), or else forward(graph, first, second)"
    return None


class GDO(Objective):
    """Σ_i ⟨u_i, L u_i⟩ + b Σ_jk e_jk² (Wu et al.). It finds the span, up to a rotation."""

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        return graph.sum() + self.barrier * (first * second).sum()


class GGDO(Objective):
    """Σ_i c_i ⟨u_i, L u_i⟩ + b Σ_jk min(c_j, c_k) e_jk², with c = d, …, 1 (Wang et al.)."""

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        c = torch.arange(self.dim, 0, -1, device=graph.device, dtype=graph.dtype)
        return c @ graph + self.barrier * (torch.minimum(c, c[:, None]) * first * second).sum()


class Asymmetric(Objective):
    """e_jk = ⟨u_j, ⟦u_k⟧⟩ − δ_jk for k ≤ j: a feature gives way to the earlier ones only."""

    def error(self, rows: Rows) -> Errors:
        return (rows.mT @ rows.detach() - self.identity).tril()


class AGDO(Asymmetric):
    """Σ_i ⟨u_i, L u_i⟩ + b Σ_{k<j} ⟨u_j, ⟦u_k⟧⟩² + (b/2) Σ_i e_ii² (Ahmed et al., Eq. 7).

    Feature i settles at squared norm 1 − λ_i/b, and at zero if λ_i ≥ b. Eigenvalues reach 2, so
    keep the barrier above 2.
    """

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        squares = first * second
        # ⟨u_i, ⟦u_i⟧⟩ already halves the diagonal's gradient, so only its value is halved here.
        return graph.sum() + self.barrier * (squares.sum() - squares.detach().trace() / 2)


class ALLO(Asymmetric):
    """Σ_i ⟨u_i, L u_i⟩ + Σ_{k≤j} β_jk e_jk + b Σ_{k≤j} e_jk², with e_jk = ⟨u_j, ⟦u_k⟧⟩ − δ_jk.

    From Gomez et al. The duals β rise by `dual_lr`·e, and their diagonal settles at −2λ. The
    barrier rises by `barrier_growth` times the mean positive part of a running mean of e².
    """

    DUAL_LIMIT = 100.0
    RUNNING_RATE = 0.1
    duals: Tensor
    running_square: Tensor

    def __init__(
        self, dim: int, barrier: float = 2.0, dual_lr: float = 1e-4, barrier_growth: float = 0.01
    ) -> None:
        super().__init__(dim, barrier)
        if not (dual_lr >= 0 and barrier_growth >= 0):
            raise ValueError("dual_lr and barrier_growth must not be negative")
        self.dual_lr, self.barrier_growth = dual_lr, barrier_growth
        self.register_buffer("duals", torch.zeros(self.dim, self.dim))
        self.register_buffer("running_square", torch.zeros(self.dim, self.dim))

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        linear = (self.duals * (first + second) / 2).sum()
        return graph.sum() + linear + self.barrier * (first * second).sum()

    @torch.no_grad()
    def ascend(self, first: Matrix, second: Matrix) -> None:
        self.duals += self.dual_lr * (first + second) / 2
        self.duals.clamp_(-self.DUAL_LIMIT, self.DUAL_LIMIT)
        self.running_square += self.RUNNING_RATE * (first * second - self.running_square)
        constraints = self.dim * (self.dim + 1) / 2
        self.barrier += self.barrier_growth * self.running_square.clamp(min=0).sum() / constraints
