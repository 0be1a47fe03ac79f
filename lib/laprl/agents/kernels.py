"""Linear and LayerNorm layers that are faster on a CPU, and otherwise PyTorch's own.

Each computes what its parent class does, within round-off. On a GPU, under autocast, and while a
graph is being traced, it is simply its parent.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

LEAST_PRODUCT = 2**21
"""Multiplications in a product, below which a call to oneDNN costs more than it saves."""
LEAST_ROWS = 2048


class Linear(nn.Linear):
    """Multiplies with oneDNN. PyTorch's default, MKL, is half as fast on AMD processors."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (_is_plain(inputs) and inputs.numel() * self.out_features >= LEAST_PRODUCT):
            return super().forward(inputs)
        rows = _Product.apply(inputs.reshape(-1, self.in_features), self.weight, self.bias)
        # Autograd does not let the caller change a view of a Function's output in place.
        return rows if inputs.ndim == 2 else rows.unflatten(0, inputs.shape[:-1]).clone()


class LayerNorm(nn.LayerNorm):
    """Normalises many short rows in a few passes. PyTorch's kernel pays a fixed cost a row."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (_is_plain(inputs) and inputs.numel() >= LEAST_ROWS * inputs.shape[-1]):
            return super().forward(inputs)
        return _Normalise.apply(inputs.contiguous(), self.weight, self.bias, self.eps)


def _is_plain(inputs: Tensor) -> bool:
    """Say whether this is an ordinary float32 call on a CPU, with oneDNN switched on."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and inputs.is_cpu
        and inputs.dtype == torch.float32
        and not (torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active())
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
    )


class _Product(Function):
    """left·rightᵀ + bias. Its gradients are products of the same kind."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(left, right)
        # oneDNN reads a matrix in either order, but is slow on any other strides.
        right = right if right.T.is_contiguous() else right.contiguous()
        return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (left, right), wanted = (
            gradients,
            context.saved_tensors,
            context.needs_input_grad,
        )
        return (
            _Product.apply(gradient, right.T, None) if wanted[0] else None,
            _Product.apply(gradient.T, left.T, None) if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )


class _Normalise(Function):
    """LayerNorm over the last axis. The backward pass is PyTorch's own."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        size = len(weight)
        mean = (inputs @ inputs.new_full((size,), 1 / size))[..., None]
        centred = inputs - mean
        length = torch.linalg.vector_norm(centred, dim=-1, keepdim=True)
        scale = length.square_().div_(size).add_(eps).rsqrt_()
        context.save_for_backward(inputs, mean, scale, weight, bias)
        return torch.addcmul(bias, centred.mul_(scale), weight, out=centred)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, mean, scale, weight, bias = context.saved_tensors
        wanted = context.needs_input_grad[:3]
        arguments = inputs, weight.shape, mean, scale, weight, bias, wanted
        return *torch.ops.aten.native_layer_norm_backward(gradients[0], *arguments), None
