"""CUDA graphs. A small network's kernels take longer to launch one by one than to run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

WARM_UP = 3
"""Ordinary calls before the recording, in which libraries choose their kernels."""


class Replayed:
    """A function of CUDA tensors, whose kernels are recorded once and then launched together.

    Its Python no longer runs after that. So it sees tensors that change in place, as weights do,
    and no other change. Each call overwrites the last one's outputs, and the gradients it left.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> Any:
        self._calls += 1
        if self._calls <= WARM_UP:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                outputs = self._function(*inputs)
            torch.cuda.synchronize()
            return outputs
        if self._calls == WARM_UP + 1:
            self._inputs = [given.clone() for given in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._outputs = self._function(*self._inputs)
        for recorded, given in zip(self._inputs, inputs, strict=True):
            if given.shape != recorded.shape:
                raise ValueError(f"recorded for the shape {recorded.shape}, got {given.shape}")
            recorded.copy_(given)
        self._graph.replay()
        return self._outputs
