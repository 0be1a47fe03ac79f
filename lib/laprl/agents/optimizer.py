"""RAdam in one pass over memory."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


class FusedRAdam(torch.optim.Adam):
    """The steps of `torch.optim.RAdam`, taken by Adam's fused kernel.

    Once the variance is tractable, RAdam is Adam with its step scaled by the rectification r_t
    and its ε divided by √(1 − β₂ᵗ). Before that it is momentum, on the moments that Adam keeps.
    """

    EPSILON = 1e-8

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
        group["lr"] = lr * squared**0.5 if rho > 5 else 0.0
        group["eps"] = self.EPSILON / (1 - beta2**t) ** 0.5
        super().step()
        group["lr"] = lr
        if rho <= 5:
            for parameter in (each for each in group["params"] if each.grad is not None):
                parameter.add_(self.state[parameter]["exp_avg"], alpha=-lr / (1 - beta1**t))
