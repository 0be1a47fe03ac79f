"""State encoders, FiLM, and the branch that joins them."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from laprl.agents.kernels import LayerNorm, Linear

ATARI_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
"""(channels, kernel, stride) of each convolution."""
ATARI_SMALLEST_SIDE = 36
SMALL_IMAGE_LAYERS = ((16, 3, 1),)


def dense(inputs: int, outputs: int) -> nn.Sequential:
    """Build a linear layer with He-normal weights, followed by LayerNorm and ReLU."""
    return nn.Sequential(_he(Linear(inputs, outputs)), nn.LayerNorm(outputs), nn.ReLU(True))


def vector_encoder(inputs: int, widths: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(*(dense(*sizes) for sizes in pairwise([inputs, *widths])))


def dense_encoder(shape: Sequence[int], width: int, layers: int = 2) -> nn.Module:
    return vector_encoder(shape[0], [width] * layers)


def default_encoder(
    shape: Sequence[int], width: int, layers: int = 2, padded: bool = True
) -> nn.Module:
    if len(shape) == 3:
        return ImageEncoder(shape, width, padded)
    return dense_encoder(shape, width, layers)


def raw_encoder(shape: Sequence[int], width: int) -> nn.Module:
    """Build one dense layer on the centred observation: what a head is, without any features."""
    if len(shape) == 3:
        return ImageEncoder(shape, width, convolve=False)
    return dense_encoder(shape, width, layers=1)


class ImageEncoder(nn.Module):
    """PQN's encoder of pictures: from batch × height × width × channels to batch × `width`.

    Each convolution is followed by LayerNorm over channels and ReLU. Activations stay channels
    last throughout, so no layer copies them into another layout.

    The dense layer's input is measured from `centre`, which is zero until `recentre` moves it.
    """

    centre: Tensor

    def __init__(
        self, shape: Sequence[int], width: int, padded: bool = True, convolve: bool = True
    ) -> None:
        super().__init__()
        rows, columns, channels = shape
        large = min(rows, columns) >= ATARI_SMALLEST_SIDE
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        layers = ATARI_LAYERS if large else SMALL_IMAGE_LAYERS
        for outputs, kernel, stride in layers if convolve else ():
            pad = kernel // 2 if padded and not large else 0
            self.convolutions.append(_he(nn.Conv2d(channels, outputs, kernel, stride, pad)))
            self.norms.append(LayerNorm(outputs))
            rows, columns = ((side + 2 * pad - kernel) // stride + 1 for side in (rows, columns))
            channels = outputs
        self.dense = dense(rows * columns * channels, width)
        self.register_buffer("centre", torch.zeros(rows * columns * channels))
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.dense(self._convolve(images) - self.centre)

    @torch.no_grad()
    def recentre(self, images: Tensor, rate: float) -> None:
        """Move the centre by the fraction `rate` towards the mean over `images`.

        A game's frames are nearly all background. Uncentred, each of Adam's steps moves the
        features of all frames together, by more than the frames differ, and little else is
        learned. A bias could absorb the centre, so the network can express nothing new.
        """
        self.centre.lerp_(self._convolve(images).mean(0), rate)

    def _convolve(self, images: Tensor) -> Tensor:
        x = images.float().div_(255) if images.dtype == torch.uint8 else images / 255
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = norm(convolution(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).relu_()
        return x.flatten(1)


class PictureEncoder(nn.Module):
    """For small pictures: one narrow convolution and a dense layer, each with ReLU alone."""

    def __init__(self, shape: Sequence[int], width: int, channels: int = 4) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(shape[2], channels, 3, padding=1)
        self.dense = Linear(shape[0] * shape[1] * channels, width)
        self.convolution.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        maps = self.convolution((images / 64).sub_(1).permute(0, 3, 1, 2)).relu_()
        return self.dense(maps.permute(0, 2, 3, 1).flatten(1)).relu_()


class Rescaled(nn.Module):
    """Scales the entries of a vector that have no real bounds, and then encodes it.

    Each `loose` entry is divided by twice its recent root mean square.
    """

    RATE, LIMIT = 0.1, 10
    loose: Tensor
    square: Tensor
    batches: Tensor

    def __init__(self, encoder: nn.Module, loose: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("loose", loose)
        self.register_buffer("square", torch.ones(len(loose)))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, vectors: Tensor) -> Tensor:
        scaled = (vectors / (2 * (self.square + 1e-8).sqrt())).clamp(-self.LIMIT, self.LIMIT)
        return self.encoder(torch.where(self.loose, scaled, vectors))

    @torch.no_grad()
    def recentre(self, vectors: Tensor, rate: float) -> None:
        """Update the scales. The first batch is skipped: starts say little of the range."""
        if self.batches:
            self.square.lerp_(vectors.square().mean(0), (1 / self.batches).clamp(min=self.RATE))
        self.batches += 1


class FiLM(nn.Module):
    """Turns a state's embedding e_s into a state-action's: f(s, a) = α(e_a) ⊙ e_s + β(e_a).

    Without `actions` it gives the embeddings of all of them, as batch × actions × width.
    """

    EMBEDDING = 64

    def __init__(self, num_actions: int, width: int) -> None:
        super().__init__()
        self.actions = nn.Parameter(torch.randn(num_actions, self.EMBEDDING))
        self.alpha, self.beta = nn.Linear(self.EMBEDDING, width), nn.Linear(self.EMBEDDING, width)
        nn.init.ones_(self.alpha.bias)

    def forward(self, states: Tensor, actions: Tensor | None = None) -> Tensor:
        alpha, beta = self.alpha(self.actions), self.beta(self.actions)
        if actions is None:
            return torch.addcmul(beta, alpha, states[:, None])
        return functional.embedding(actions, alpha) * states + functional.embedding(actions, beta)


class Branch(nn.Module):
    """A state encoder, then FiLM for state-action nodes, then a linear output if `dim` is given.

    With `bfloat16` the encoder runs in that type. What follows it is always float32.
    `whitening`, once it is set, comes last.
    """

    def __init__(
        self, encoder: nn.Module, film: FiLM | None, width: int, dim: int | None, bfloat16: bool
    ) -> None:
        super().__init__()
        self.encoder, self.film, self.autocast = encoder, film, bfloat16
        self.output = nn.Identity() if dim is None else Linear(width, dim)
        self.width = dim or width
        self.whitening: nn.Module | None = None

    def recentre(self, observations: Tensor, rate: float) -> None:
        if isinstance(self.encoder, ImageEncoder | Rescaled):
            self.encoder.recentre(observations, rate)

    def forward(self, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        kind = observations.device.type
        with torch.autocast(kind, torch.bfloat16) if self.autocast else nullcontext():
            states = self.encoder(observations)
        states = states.float()
        output = self.output(states if self.film is None else self.film(states, actions))
        return output if self.whitening is None else self.whitening(output)


def _he(layer: nn.Linear | nn.Conv2d) -> nn.Module:
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
