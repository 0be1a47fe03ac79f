"""A notebook's side of its run folder: metrics, checkpoints, and the final summary."""

import io
import json
import math
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from laprl.runs import keyboard, provenance, store
from laprl.runs.checkpoint import load_state, save_state, save_weights
from laprl.runs.clock import Phases
from laprl.runs.locks import lock
from laprl.runs.networks import save_reading
from laprl.settings.errors import UserError
from laprl.settings.kinds import RunSettings

Item = TypeVar("Item")
SCORES = ("score", "scores", "cosine")
LOCK_WAIT = 60
"""Seconds for the kernel of a launcher that was killed to notice, and let go of the folder."""


class StoppedError(UserError):
    """The run was asked to stop. Its checkpoint is saved."""


class Run:
    """`job` is a notebook's parameter.

    A training notebook also gives its `scope`, and the names in it of what the loop `trains`. At
    the keyboard those go back to their untrained state, and the run takes a folder of its own.
    """

    _held: ClassVar[list[IO[str]]] = []
    """The lock of this process's latest run."""

    def __init__(
        self,
        job: Mapping[str, Any],
        settings: RunSettings,
        scope: keyboard.Scope | None = None,
        trains: Sequence[str] = (),
    ) -> None:
        self._job, self._settings, self._scope = dict(job), settings, scope or {}
        self._parts: dict[str, Any] = {}
        if scope is None and getattr(getattr(settings, "init", None), "run", None):
            raise UserError("this notebook would ignore init.run; take one from a new `laprl init`")
        self._release()
        if "launcher" in job:
            self.folder = Path(job["folder"])
            self._held.append(lock(self.folder / store.WRITER, LOCK_WAIT))
        else:
            self._parts = {
                name: self._scope[name] for name in trains if self._scope[name] is not None
            }
            self._open_at_keyboard(scope)
        torch.set_num_threads(settings.threads or torch.get_num_threads())
        self.progress, self.resumes = 0.0, 0
        self._phases = Phases()
        self._saved = self._polled = self._started = time.monotonic()
        self._earlier = 0.0
        self._ended: float | None = None
        self._interrupted = False
        self._board: Any = None

    @property
    def seconds(self) -> defaultdict[str, float]:
        """The time of each part that `timing` has seen."""
        return self._phases.seconds()

    @property
    def train_seconds(self) -> float:
        """Time in the loop, over all the attempts whose work was kept."""
        return self._earlier + (self._ended or time.monotonic()) - self._started

    def restore(self) -> Any:
        """The state of the last checkpoint, or None. It drops the metrics logged after that."""
        if (self.folder / store.SUMMARY).exists():
            raise UserError("this run is finished: run again from the cell that makes `run`")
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

    @contextmanager
    def training(self) -> Iterator[None]:
        """Around the loop. It is timed, and at the keyboard an interrupt stops it at a `poll`."""

        def interrupt(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, before)  # A second one does not wait.

        before = signal.getsignal(signal.SIGINT)
        if polite := bool(self._parts) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt)
        self.start_clock()
        try:
            yield
            self.progress = 1.0
        finally:
            self._ended, self._interrupted = time.monotonic(), False
            keyboard.leave(self._parts)
            if polite:
                signal.signal(signal.SIGINT, before)

    def stop_clock(self) -> dict[str, Any]:
        """The loop's time, whole and by part."""
        return {"seconds": dict(self.seconds), "train_seconds": self.train_seconds}

    def timing(self, part: str) -> AbstractContextManager[None]:
        return self._phases.timing(part)

    def log(self, **row: Any) -> None:
        """Append a row to the metrics. Values that are not defined yet are stored as null."""
        row = _defined(row)
        with (self.folder / store.METRICS).open("a") as metrics:
            metrics.write(json.dumps(row) + "\n")
        if self._settings.tensorboard:
            if self._board is None:
                from torch.utils.tensorboard import SummaryWriter

                self._board = SummaryWriter(self.folder, purge_step=row.get("step"))
            for name, value in row.items():
                if isinstance(value, int | float) and name != "step":
                    self._board.add_scalar(name, value, row.get("step"))
            self._board.flush()

    def metrics(self) -> list[dict[str, Any]]:
        return store.read_metrics(self.folder)

    def poll(
        self,
        progress: float | None = None,
        state: Mapping[str, Any] | Callable[[], Any] | None = None,
    ) -> None:
        """Report progress, checkpoint `state` when that is due, and stop if asked to.

        Of a value in `state` that has a `state_dict`, that is what is saved.
        """
        now = time.monotonic()
        due = progress == 1 or now - self._saved >= self._settings.checkpoint_seconds
        stop, self.progress = self._interrupted, self.progress if progress is None else progress
        if now - self._polled > 0.25 or progress == 1:
            self._polled = now
            if progress is not None:
                (self.folder / store.PROGRESS).write_text(f"{progress:.6f}")
            stop = stop or (self.folder / store.STOP).exists()
        if state is not None and (due or stop):
            values = (
                state()
                if callable(state)
                else {
                    name: value.state_dict() if hasattr(value, "state_dict") else value
                    for name, value in state.items()
                }
            )
            self._checkpoint(values)
        if stop:
            raise StoppedError(
                f"stopped at {self.progress:.0%}, in {self.folder}: the cells below show the agent "
                "as it is, and running this cell again goes on"
            )

    def polling(self, items: Iterator[Item]) -> Iterator[Item]:
        """Pass `items` on, stopping if asked to. It is for work that has no checkpoint."""
        for item in items:
            self.poll()
            yield item

    def save_weights(self, network: torch.nn.Module) -> None:
        self._require_trained()
        save_weights(self.folder / store.WEIGHTS, network)

    def save_agent(
        self, network: torch.nn.Module, usual: torch.nn.Module, seen: torch.Tensor, learner: Any
    ) -> None:
        """All that `load_run` needs. `usual` is the network that the settings alone build."""
        self.save_weights(network)
        save_reading(self.folder, network, usual, seen, learner)

    def save_cells(self, name: str, cells: ArrayLike, columns: list[str], values: Any) -> None:
        """A CSV with a row for each cell of a grid."""
        self._require_trained()
        text, header = io.StringIO(), ",".join(["row", "col", *columns])
        table = np.column_stack([cells, values])
        np.savetxt(text, table, "%.17g", ",", header=header, comments="")
        store.write_atomically(self.folder / name, text.getvalue())

    def finish(self, device: torch.device | None = None, **results: Any) -> dict[str, Any]:
        """Write the summary, which is the only proof that the notebook ran to its end."""
        self._require_trained()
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
        for name in () if "launcher" in self._job else (store.CHECKPOINT, store.PREVIOUS):
            (self.folder / name).unlink(missing_ok=True)
        self._release()
        return results

    def _open_at_keyboard(self, scope: keyboard.Scope | None) -> None:
        settings, asked = self._settings, self._job.get("folder")
        if self._parts:
            keyboard.rewind(self._job, settings, self._parts)
        base = asked or (
            keyboard.default_folder(settings) if scope else tempfile.mkdtemp("", "laprl-")
        )
        self._job["id"] = identity = keyboard.identify(settings, self._scope)
        self._job["commit"] = provenance.commit(Path.cwd())
        self.folder, held = keyboard.claim(Path(base), identity, None if scope else settings)
        self._held.append(held)
        (self.folder / store.STOP).unlink(missing_ok=True)
        config = {"id": identity, "settings": settings.model_dump(mode="json")}
        store.write_record(self.folder / store.CONFIG, config)
        if scope or (asked and self.folder != Path(asked)):
            going_on = (self.folder / store.CHECKPOINT).exists()
            print(f"{'Resuming the run' if going_on else 'A new run,'} in {self.folder}")
        self.folder = self.folder.absolute()

    def _require_trained(self) -> None:
        if self._parts and self.progress < 1:
            raise UserError(
                f"this run is {self.progress:.0%} trained: {keyboard.AGAIN.format('Train')}"
            )
        keyboard.require_trained(self._parts, self._scope)

    def _release(self) -> None:
        while self._held:
            self._held.pop().close()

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
        if isinstance(value, torch.Tensor | np.ndarray | np.generic):
            value = value.item() if math.prod(value.shape) == 1 else value.tolist()
        if isinstance(value, list):
            return [defined(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return {name: defined(value) for name, value in row.items()}


def _peak_memory_mb() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
