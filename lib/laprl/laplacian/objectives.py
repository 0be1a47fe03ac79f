"""Learn the Laplacian's smoothest eigenvectors, with a penalty that keeps them orthonormal.

Each objective is a function of the graph terms ⟨u_i, L u_i⟩ = ½·E[(u_i(s) − u_i(s′))²] and of the
constraint errors e_jk = ⟨u_j, u_k⟩ − δ_jk. A squared error is estimated as the product of the
errors of two independent batches: squaring one batch's error adds its variance, which shrinks
the later features. ⟦·⟧ stops the gradient, and b is the barrier.
"""

import math

import torch
from torch import Tensor

from laprl.laplacian.objective import Errors, Matrix, Objective, Rows, Terms


class GDO(Objective):
    """Learn the eigenvectors' span, by the graph drawing objective of Wu et al.

    The loss is Σ_i ⟨u_i, L u_i⟩ + b Σ_jk e_jk².
    """

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        return graph.sum() + self.barrier * (first * second).sum()


class GGDO(Objective):
    """Learn the eigenvectors in order, by giving the earlier features more weight (Wang et al.).

    The loss is Σ_i c_i ⟨u_i, L u_i⟩ + b Σ_jk min(c_j, c_k) e_jk², with c = d, …, 1.
    """

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        c = torch.arange(self.dim, 0, -1, device=graph.device, dtype=graph.dtype)
        return c @ graph + self.barrier * (torch.minimum(c, c[:, None]) * first * second).sum()


class Asymmetric(Objective):
    """Make a feature give way to the earlier ones only, by e_jk = ⟨u_j, ⟦u_k⟧⟩ − δ_jk for k ≤ j."""

    def error(self, rows: Rows) -> Errors:
        return (rows.mT @ rows.detach() - self.identity).tril()


class AGDO(Asymmetric):
    """Learn the eigenvectors in order, by the asymmetric objective of Ahmed et al., Eq. 7.

    The loss is Σ_i ⟨u_i, L u_i⟩ + b Σ_{k<j} ⟨u_j, ⟦u_k⟧⟩² + (b/2) Σ_i e_ii².

    Feature i settles at squared norm 1 − λ_i/b, and at zero if λ_i ≥ b. Eigenvalues reach 2,
    which is why the default barrier is higher.
    """

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        squares = first * second
        # ⟨u_i, ⟦u_i⟧⟩ already halves the diagonal's gradient, so only its value is halved here.
        return graph.sum() + self.barrier * (squares.sum() - squares.detach().trace() / 2)


class ALLO(Asymmetric):
    """Learn the eigenvectors in order, by the augmented Lagrangian of Gomez et al.

    The loss is Σ_i ⟨u_i, L u_i⟩ + Σ_{k≤j} β_jk e_jk + b Σ_{k≤j} e_jk².

    The duals β rise by `dual_lr`·e, and their diagonal settles at −2λ. The
    barrier rises by `barrier_growth` times the mean positive part of a running mean of e². With
    `error_clip`, the duals see no error beyond ± that, so a collapsed start cannot wind them up.
    """

    DUAL_LIMIT = 100.0
    RUNNING_RATE = 0.1
    duals: Tensor
    running_square: Tensor

    def __init__(
        self,
        dim: int,
        barrier: float = 2.0,
        dual_lr: float = 1e-4,
        barrier_growth: float = 0.01,
        error_clip: float = math.inf,
    ) -> None:
        super().__init__(dim, barrier)
        if not (dual_lr >= 0 and barrier_growth >= 0):
            raise ValueError("dual_lr and barrier_growth must not be negative")
        if not error_clip > 0:
            raise ValueError(f"error_clip must be positive, got {error_clip!r}")
        self.dual_lr, self.barrier_growth, self.error_clip = dual_lr, barrier_growth, error_clip
        self.register_buffer("duals", torch.zeros(self.dim, self.dim))
        self.register_buffer("running_square", torch.zeros(self.dim, self.dim))

    def forward(self, graph: Terms, first: Matrix, second: Matrix) -> Tensor:
        linear = (self.duals * (first + second) / 2).sum()
        return graph.sum() + linear + self.barrier * (first * second).sum()

    @torch.no_grad()
    def ascend(self, first: Matrix, second: Matrix) -> None:
        self.duals += self.dual_lr * ((first + second) / 2).clamp(-self.error_clip, self.error_clip)
        self.duals.clamp_(-self.DUAL_LIMIT, self.DUAL_LIMIT)
        self.running_square += self.RUNNING_RATE * (first * second - self.running_square)
        constraints = self.dim * (self.dim + 1) / 2
        self.barrier += self.barrier_growth * self.running_square.clamp(min=0).sum() / constraints
