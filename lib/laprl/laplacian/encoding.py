"""Call a user's encoder in its own dtype and on its own device, and without its noise."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd

from laprl.laplacian.arrays import Observations, chunks, count, each
from laprl.laplacian.graph import Pairs


class NotFiniteError(ValueError, FloatingPointError):
    """A batch, or the loss on it, holds a NaN or an infinity."""


class Encoding:
    """Call an encoder of `dim` features, either for training or for use.

    `like` is one of its parameters, and gives its dtype and device.
    """

    def __init__(self, encoder: nn.Module, like: Tensor, dim: int, chunk: int) -> None:
        self.encoder, self.like, self.dim, self.chunk = encoder, like, dim, chunk
        self._switched_off = _is_dropout

    def forward(self, rows: Observations, with_actions: bool) -> Tensor:
        """Encode for a gradient. Noise would pass for roughness, so it is switched off.

        That is done by the dropout layers alone, or if the encoder still draws random numbers, by
        evaluation mode for all but its normalising layers.
        """
        before = self._random_state()
        with evaluating(self.encoder, self._switched_off):
            output = self._call(rows, with_actions)
        if torch.equal(before, self._random_state()):
            return output
        if self._switched_off is _is_dropout:
            self._switched_off = _is_no_norm
            return self.forward(rows, with_actions)
        warnings.warn(
            "the encoder draws random numbers even in eval() mode, so its features are noisy and "
            "that noise counts in their eigenvalues",
            stacklevel=1,
        )
        return output

    def encode(self, rows: Observations, with_actions: bool) -> Tensor:
        """Encode in evaluation mode, without a gradient, and `chunk` rows at a time."""
        with torch.no_grad(), evaluating(self.encoder):
            output = [self._call(part, with_actions) for part in chunks(rows, self.chunk)]
        torch.clear_autocast_cache()  # It would hand these gradient-free weights to an update.
        return torch.cat(output)

    def encode_pairs(self, pairs: Pairs) -> Tensor:
        """Encode every row of `pairs`, and check the result."""
        require_finite(pairs)
        features = self.encode(pairs.observations, pairs.continuous)
        self.check(features, pairs)
        if not features.square().sum().isfinite():
            raise NotFiniteError("the encoder's output is not finite")
        return features

    def inputs_of(self, layer: nn.Module, pairs: Pairs) -> list[Tensor]:
        """Collect what one of the encoder's layers receives on the rows of `pairs`."""
        seen: list[Tensor] = []
        with layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[:1])):
            self.encode(pairs.observations, pairs.continuous)
        return seen

    def check(self, features: Tensor, pairs: Pairs) -> None:
        """Refuse an output whose shape does not suit the nodes of `pairs`."""
        rows, given = count(pairs.observations), tuple(features.shape)
        expected: tuple[int, ...] = (rows, self.dim)
        if pairs.actions is not None:
            seen = max(int(pairs.actions.max()) + 1, given[1] if len(given) == 3 else 0)
            expected = (rows, pairs.num_actions or seen, self.dim)
        if given != expected:
            axes = "batch, dim" if pairs.actions is None else "batch, actions, dim"
            raise ValueError(f"encoder output: expected shape {expected} ({axes}), got {given}")

    def weight_norms(self) -> Tensor:
        """Summarise the encoder's tensors, to notice when anything has changed them."""
        tensors = [*self.encoder.parameters(), *self.encoder.buffers()]
        return torch.stack([t.detach().float().norm().to(self.like.device) for t in tensors]).cpu()

    def full_precision(self) -> torch.autocast:
        return torch.autocast(self.like.device.type, enabled=False)

    def _call(self, rows: Observations, with_actions: bool) -> Tensor:
        """Give the output in float32 at least: sums of squares need more digits than half has."""

        def prepare(values: Tensor) -> Tensor:
            real = values.is_floating_point() or values.dtype == torch.bool
            return values.to(self.like.device, self.like.dtype if real else values.dtype)

        rows = each(prepare, rows)
        inputs = (rows["observations"], rows["actions"]) if with_actions else (rows,)
        return self.encoder(*inputs).to(torch.promote_types(self.like.dtype, torch.float32))

    def _random_state(self) -> Tensor:
        device = self.like.device
        return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


@contextmanager
def evaluating(
    network: nn.Module, only: Callable[[nn.Module], bool] | None = None
) -> Iterator[None]:
    """Put the modules of `network`, or `only` some, in evaluation mode for a while."""
    modules = [m for m in network.modules() if m.training and (only is None or only(m))]
    for module in modules:
        module.training = False
    try:
        yield
    finally:
        for module in modules:
            module.training = True


def require_finite(pairs: Pairs) -> None:
    if not pairs.finite:
        raise NotFiniteError("the pairs hold a NaN or an infinity; the learner is unchanged")


def _is_dropout(module: nn.Module) -> bool:
    return isinstance(module, _DropoutNd)


def _is_no_norm(module: nn.Module) -> bool:
    return not isinstance(module, _NormBase)
