"""The fully connected networks of Ahmed et al., and the encoder of grid coordinates."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from laprl.agents.kernels import Linear


def mlp(sizes: Sequence[int], output_gain: float = 2**0.5) -> nn.Sequential:
    """Build linear layers with ReLU between them, orthogonal weights and zero biases."""
    layers: list[nn.Module] = []
    for number, (inputs, outputs) in enumerate(pairwise(sizes), 2):
        linear = Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, output_gain if number == len(sizes) else 2**0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU(True)]
    return nn.Sequential(*layers[:-1])


def relu_encoder(
    shape: Sequence[int], width: int, layers: int = 2, hidden: Sequence[int] | None = None
) -> nn.Sequential:
    """Build the hidden layers of an `mlp`, as an encoder of vectors."""
    return mlp([shape[0], *(hidden or [width] * layers)]).append(nn.ReLU(True))


class FourierFeatures(nn.Module):
    """Sines and cosines of fixed random projections, which let a small network turn at a wall.

    `scale` is the standard deviation of the frequencies, in radians per unit of each input.
    """

    frequencies: Tensor

    def __init__(self, count: int, scale: Sequence[float]) -> None:
        super().__init__()
        frequencies = torch.randn(len(scale), count) * torch.tensor(scale)[:, None]
        self.register_buffer("frequencies", frequencies)

    def forward(self, inputs: Tensor) -> Tensor:
        phase = inputs @ self.frequencies
        return torch.cat([phase.sin(), phase.cos()], -1)


def coordinate_encoder(
    frame: Sequence[int], hidden: Sequence[int], dim: int, fourier: int = 0, scale: float = 1.0
) -> nn.Sequential:
    """Build an encoder of coordinates, with `fourier` waves of about `scale` radians a cell."""
    if not fourier:
        return mlp([2, *hidden, dim])
    waves = FourierFeatures(fourier, [scale * side for side in frame])
    return nn.Sequential(waves, *mlp([2 * fourier, *hidden, dim]))
