"""Adam for small networks, and the learner's automatic step size."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

AUTO_RATE, AUTO_FLOOR = 0.05, 0.001
"""The automatic step, relative to a tensor's size, at its peak and in the long run."""
AUTO_PEAK, AUTO_EVERY = 200, 20
"""The update at which it peaks (large early steps kill ReLUs), and how often it is set."""
AUTO_BETAS = (0.9, 0.95)
"""A short memory, since the first gradients of a quartic loss dwarf the later ones."""
VECTOR_SIZE = 0.02
"""The size assumed for biases and gains, whose initial values say nothing of their range."""


class Adam(torch.optim.Adam):
    """Plain Adam at a given step size. Without one, each tensor has a step size of its own."""

    def __init__(self, parameters: list[nn.Parameter], lr: float | None) -> None:
        if lr is None:
            super().__init__([{"params": [p]} for p in parameters], betas=AUTO_BETAS, fused=True)
        else:
            super().__init__(parameters, lr, fused=True)

    def advance(self, lr: float | None, updates: int) -> None:
        """`step`, straight to its kernel: on a grid its bookkeeping costs more than its sums."""
        for group in self.param_groups:
            if lr is not None:
                group["lr"] = lr
            elif updates % AUTO_EVERY == 0:
                group["lr"] = _automatic_lr(group["params"][0], updates)
            moving = [p for p in group["params"] if p.grad is not None]
            if not moving:
                continue
            means, squares, steps = map(list, zip(*map(self._moments, moving), strict=True))
            adam(
                [p.data for p in moving],
                [p.grad for p in moving],
                means,
                squares,
                [],
                steps,
                fused=True,
                lr=float(group["lr"]),
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=0.0,
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )

    def _moments(self, parameter: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        return state["exp_avg"], state["exp_avg_sq"], state["step"]


def _automatic_lr(parameter: Tensor, updates: int) -> float:
    rising, falling = (updates + AUTO_EVERY) / AUTO_PEAK, 2 / (1 + updates / AUTO_PEAK)
    rate = max(AUTO_RATE * min(rising, falling), AUTO_FLOOR)
    if parameter.ndim < 2:
        return rate * VECTOR_SIZE
    return rate * min(max(float(parameter.detach().square().mean().sqrt()), 0.01), 1.0)
