"""The optimiser of the TD loss: RAdam in one pass over memory, and gradient clipping."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class FusedRAdam(torch.optim.Adam):
    """The steps of `torch.optim.RAdam`, taken by Adam's fused kernel.

    Once the variance is tractable, RAdam is Adam with its step scaled by the rectification r_t
    and its ε divided by √(1 − β₂ᵗ). Before that it is momentum, on the moments that Adam keeps.
    """

    EPSILON = 1e-8
    STATE = "step", "exp_avg", "exp_avg_sq"

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float) -> None:
        super().__init__([{"params": list(parameters), "updates": 0}], lr, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        group["updates"] += 1
        t, lr, (beta1, beta2) = group["updates"], group["lr"], group["betas"]
        limit = 2 / (1 - beta2) - 1
        rho = limit - 2 * t * beta2**t / (1 - beta2**t)
        squared = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)
        trained = [each for each in group["params"] if each.grad is not None]
        states = [self.state[each] or self._begin(each) for each in trained]
        counts, means, squares = ([state[name] for state in states] for name in self.STATE)
        # Adam's own `step` would spend longer on sorting a small network's tensors than on this.
        torch._foreach_add_(counts, 1)
        torch._fused_adam_(
            *(trained, [each.grad for each in trained], means, squares, [], counts),
            lr=lr * squared**0.5 if rho > 5 else 0.0,
            eps=self.EPSILON / (1 - beta2**t) ** 0.5,
            beta1=beta1,
            beta2=beta2,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
        if rho <= 5:
            torch._foreach_add_(trained, means, alpha=-lr / (1 - beta1**t))

    @torch.no_grad()
    def clip(self, max_norm: float) -> None:
        """Scale the gradient down to this norm, as `torch.nn.utils.clip_grad_norm_` does."""
        gradients = [each.grad for each in self.param_groups[0]["params"] if each.grad is not None]
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        if not (norm.is_cpu and norm < max_norm):  # A GPU would have to be waited for.
            torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp(max=1))

    def _begin(self, parameter: Tensor) -> dict[str, Tensor]:
        count = parameter.new_zeros((), dtype=torch.float32)
        zeros = count, torch.zeros_like(parameter), torch.zeros_like(parameter)
        self.state[parameter] = dict(zip(self.STATE, zeros, strict=True))
        return self.state[parameter]
