"""Calling somebody else's encoder: in its own dtype and device, and without its noise."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from laprl.laplacian.arrays import Observations, each

DROPOUT = nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout
DROPOUT += (nn.FeatureAlphaDropout,)  # type: ignore[assignment]


def call(encoder: nn.Module, like: Tensor, rows: Observations, with_actions: bool) -> Tensor:
    """The encoder's output, in float32 at least: sums of squares need more digits than half has."""

    def prepare(values: Tensor) -> Tensor:
        real = values.is_floating_point() or values.dtype == torch.bool
        return values.to(like.device, like.dtype if real else values.dtype)

    rows = each(prepare, rows)
    output = encoder(rows["observations"], rows["actions"]) if with_actions else encoder(rows)
    return output.to(torch.promote_types(like.dtype, torch.float32))


@contextmanager
def evaluating(
    network: nn.Module, only: Callable[[nn.Module], bool] | None = None
) -> Iterator[None]:
    modules = [m for m in network.modules() if m.training and (only is None or only(m))]
    for module in modules:
        module.training = False
    try:
        yield
    finally:
        for module in modules:
            module.training = True


def is_dropout(module: nn.Module) -> bool:
    return isinstance(module, DROPOUT)


@contextmanager
def warning_of_noise(device: torch.device) -> Iterator[None]:
    """Warn if what runs inside draws random numbers."""

    def state() -> Tensor:
        return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()

    before = state()
    yield
    if not torch.equal(before, state()):
        warnings.warn(
            "the encoder draws random numbers, as functional dropout or noisy layers do. Its noise "
            "counts as roughness, so the eigenvalues will be too high: put it in eval() mode "
            "while the learner calls it",
            stacklevel=6,
        )
