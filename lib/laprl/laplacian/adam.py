"""Set up Adam, and choose its step size when the user gives none."""

import torch
from torch import Tensor, nn

AUTO_RATE, AUTO_FLOOR = 0.05, 0.01
"""The automatic step peaks at the first of these shares of a tensor's size.

It stops falling at the second, so that the features can follow a policy that changes late.
"""
AUTO_PEAK, AUTO_EVERY = 200, 20
"""It rises until the first of these updates, since large early steps kill ReLUs.

The second says how often it is set.
"""
AUTO_BETAS = (0.9, 0.95)
"""Adam's memory is short, since the first gradients of a quartic loss dwarf the later ones."""
VECTOR_SIZE = 0.02
"""This size is assumed for biases and gains, whose initial values say nothing of their range."""


def make_adam(parameters: list[nn.Parameter], lr: float | None) -> torch.optim.Adam:
    """Build plain Adam, or without `lr` one in which each tensor has a step size of its own."""
    if lr is None:
        return torch.optim.Adam([{"params": [p]} for p in parameters], betas=AUTO_BETAS, fused=True)
    return torch.optim.Adam(parameters, lr, fused=True)


def set_step(optimizer: torch.optim.Adam, lr: float | None, updates: int, scale: float) -> None:
    """Set the step size to `scale` times `lr`, or times the automatic step after `updates`."""
    for group in optimizer.param_groups:
        if lr is not None:
            group["lr"] = scale * float(lr)
        elif updates % AUTO_EVERY == 0:
            group["lr"] = scale * _automatic_lr(group["params"][0], updates)


def _automatic_lr(parameter: Tensor, updates: int) -> float:
    rising, falling = (updates + AUTO_EVERY) / AUTO_PEAK, 2 / (1 + updates / AUTO_PEAK)
    rate = min(AUTO_RATE * rising, max(AUTO_RATE * falling, AUTO_FLOOR))
    if parameter.ndim < 2:
        return rate * VECTOR_SIZE
    return rate * min(max(float(parameter.detach().square().mean().sqrt()), 0.01), 1.0)
