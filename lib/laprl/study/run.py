"""A notebook's side of its run folder: metrics, checkpoints, and the final summary."""

import io
import json
import math
import os
import resource
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from laprl.study import provenance, store
from laprl.study.checkpoint import load_state, save_state, save_weights
from laprl.study.clock import Phases
from laprl.study.locks import lock
from laprl.study.settings import RunSettings

Item = TypeVar("Item")
SCORES = ("score", "scores", "cosine")
LOCK_WAIT = 60
"""Seconds for the kernel of a launcher that was killed to notice, and let go of the folder."""


class StoppedError(Exception):
    """The run was asked to stop. Its checkpoint is saved."""


class Run:
    """`job` is a notebook's parameter. Without a `folder` in it, a temporary one is used."""

    def __init__(self, job: Mapping[str, Any], settings: RunSettings) -> None:
        self.folder = Path(job.get("folder") or tempfile.mkdtemp(prefix="laprl-"))
        self.folder.mkdir(parents=True, exist_ok=True)
        self._job, self._settings = job, settings
        self._lock = lock(self.folder / store.WRITER, LOCK_WAIT) if "launcher" in job else None
        if self._lock is None:
            store.write_record(self.folder / store.CONFIG, {"settings": settings.model_dump()})
        torch.set_num_threads(settings.threads or torch.get_num_threads())
        self._phases = Phases()
        self.resumes = 0
        self._saved = self._polled = self._started = time.monotonic()
        self._earlier = 0.0

    @property
    def seconds(self) -> defaultdict[str, float]:
        """The time of each part that `timing` has seen."""
        return self._phases.seconds()

    @property
    def train_seconds(self) -> float:
        """Time in the loop, over all the attempts whose work was kept."""
        return self._earlier + time.monotonic() - self._started

    def restore(self) -> Any:
        """The state of the last checkpoint, or None. It drops the metrics logged after that."""
        files = [self.folder / name for name in (store.CHECKPOINT, store.PREVIOUS)]
        saved = next((load_state(path) for path in files if path.exists()), None)
        with (self.folder / store.METRICS).open("ab") as metrics:
            kept = saved["metrics_bytes"] if saved else 0
            if metrics.tell() < kept:
                raise OSError(
                    f"{metrics.name} has lost rows; delete the checkpoints to start again"
                )
            metrics.truncate(kept)
        if saved:
            self.seconds.update(saved["seconds"])
            self._earlier, self.resumes = saved["train_seconds"], saved["resumes"] + 1
        return saved["state"] if saved else None

    def start_clock(self) -> None:
        self._saved = self._started = time.monotonic()

    def stop_clock(self) -> dict[str, Any]:
        """The loop's time, whole and by part."""
        return {"seconds": dict(self.seconds), "train_seconds": self.train_seconds}

    def timing(self, part: str) -> AbstractContextManager[None]:
        return self._phases.timing(part)

    def log(self, **row: Any) -> None:
        """Append a row to the metrics. Values that are not defined yet are stored as null."""
        with (self.folder / store.METRICS).open("a") as metrics:
            metrics.write(json.dumps(_defined(row)) + "\n")

    def metrics(self) -> list[dict[str, Any]]:
        return store.read_metrics(self.folder)

    def poll(self, progress: float | None = None, state: Callable[[], Any] | None = None) -> None:
        """Report progress, checkpoint `state()` when one is due, and stop if asked to."""
        now = time.monotonic()
        due = progress == 1 or now - self._saved >= self._settings.checkpoint_seconds
        stop = False
        if now - self._polled > 0.25 or progress == 1:
            self._polled = now
            if progress is not None:
                (self.folder / store.PROGRESS).write_text(f"{progress:.6f}")
            stop = (self.folder / store.STOP).exists()
        if state is not None and (due or stop):
            self._checkpoint(state())
        if stop:
            raise StoppedError

    def polling(self, items: Iterator[Item]) -> Iterator[Item]:
        """Pass `items` on, stopping if asked to. It is for work that has no checkpoint."""
        for item in items:
            self.poll()
            yield item

    def save_weights(self, network: torch.nn.Module) -> None:
        save_weights(self.folder / store.WEIGHTS, network)

    def save_cells(self, name: str, cells: ArrayLike, columns: list[str], values: Any) -> None:
        """A CSV with a row for each cell of a grid."""
        text, header = io.StringIO(), ",".join(["row", "col", *columns])
        table = np.column_stack([cells, values])
        np.savetxt(text, table, "%.17g", ",", header=header, comments="")
        store.write_atomically(self.folder / name, text.getvalue())

    def finish(self, device: torch.device | None = None, **results: Any) -> dict[str, Any]:
        """Write the summary, which is the only proof that the notebook ran to its end."""
        for name in SCORES:
            if name in results and not np.isfinite(np.asarray(results[name], float)).all():
                raise FloatingPointError(f"the {name.removesuffix('s')} is not finite")
        device = device or torch.device("cpu")
        gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
        summary = {
            **_defined(results),
            "resumes": self.resumes,
            "peak_memory_mb": _peak_memory_mb(),
            "id": self._job.get("id"),
            "commit": self._job.get("commit"),
            "versions": provenance.versions(),
            "device": str(device),
            "threads": torch.get_num_threads(),
            "hardware": provenance.processor() + gpu,
        }
        name = store.PENDING if "launcher" in self._job else store.SUMMARY
        store.write_record(self.folder / name, summary)
        if self._lock:
            self._lock.close()
        return results

    def _checkpoint(self, state: Any) -> None:
        start = time.monotonic()
        with (self.folder / store.METRICS).open("ab") as metrics:
            os.fsync(metrics.fileno())
            kept = metrics.tell()
        record = {"state": state, "metrics_bytes": kept, "resumes": self.resumes}
        record |= {"seconds": dict(self.seconds), "train_seconds": self.train_seconds}
        latest = self.folder / store.CHECKPOINT
        if latest.exists():
            latest.replace(self.folder / store.PREVIOUS)
        save_state(latest, record)
        self._saved = time.monotonic()
        self.seconds["checkpoints"] += self._saved - start


def require_finite(name: str, value: float, step: int) -> float:
    if not math.isfinite(value):
        raise FloatingPointError(f"the {name} is not finite at step {step}")
    return value


def _defined(row: Mapping[str, Any]) -> dict[str, Any]:
    def defined(value: Any) -> Any:
        if isinstance(value, list):
            return [defined(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return {name: defined(value) for name, value in row.items()}


def _peak_memory_mb() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
