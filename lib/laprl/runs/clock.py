"""Where a training loop's time goes."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class Phases:
    """Seconds by name. CUDA calls return before their work is done, so there events time them."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._pending: deque[tuple[str, Any, Any]] = deque()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        if not torch.cuda.is_initialized():
            began = time.perf_counter()
            yield
            self._seconds[name] += time.perf_counter() - began
            return
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        yield
        end.record()
        self._pending.append((name, start, end))
        self._collect(wait=False)

    def seconds(self) -> defaultdict[str, float]:
        """Wait for the device, and return the totals."""
        self._collect(wait=True)
        return self._seconds

    def _collect(self, wait: bool) -> None:
        while self._pending and (wait or self._pending[0][2].query()):
            name, start, end = self._pending.popleft()
            end.synchronize()
            self._seconds[name] += start.elapsed_time(end) / 1000
