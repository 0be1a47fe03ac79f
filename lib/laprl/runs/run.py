"""A notebook's side of its run: the loop, its checkpoints and metrics, and the final summary."""

import io
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from filelock import BaseFileLock
from numpy.typing import ArrayLike

from laprl.runs import cells, keyboard, live, provenance, sources, stopping, store
from laprl.runs.checkpoint import Checkpoints
from laprl.runs.clock import Phases
from laprl.runs.locks import lock
from laprl.runs.networks import save_network
from laprl.settings.errors import UserError

Item = TypeVar("Item")
SCORES = ("score", "scores", "cosine")
LOCK_WAIT = 120
"""Seconds for the kernel of a launcher that was killed to save its work and let go."""


class Run:
    """One run of a training notebook, whose parameter is `job`.

    Under a launcher the job names the folder. At the keyboard the run takes a new one, or that of
    an interrupted run if nothing was edited since.
    """

    _held: ClassVar[list[BaseFileLock]] = []
    """The lock of this process's latest run."""

    def __init__(self, job: Mapping[str, Any], settings: Any) -> None:
        self._job, self._settings, self._launched = dict(job), settings, "launcher" in job
        self._release()
        sources.recorder.begin_run()
        if self._launched:
            self.folder = Path(job["folder"])
            held = lock(self.folder / store.WRITER, LOCK_WAIT)
            held.acquire()
        else:
            self._history = len(cells.history())
            self._cells = cells.in_effect(cells.history())
            self.folder, held = keyboard.claim(job, settings, self._cells)
            stopping.requested.clear()
        self._held.append(held)
        torch.set_num_threads(settings.threads or torch.get_num_threads())
        self._commit = provenance.commit(Path.cwd())
        self._checkpoints, self._phases = Checkpoints(self.folder, settings), Phases()
        saved = self._checkpoints.saved
        self.seconds.update(saved.get("seconds", {}))
        self.done: dict[str, int] = saved.get("done", {})
        """The rounds that each loop has finished."""
        self.train_seconds: float = saved.get("train_seconds", 0.0)
        """Time in the loops, over all the attempts whose work was kept."""
        self.resumes: int = saved.get("resumes", -1) + 1
        self.log_due = False
        """Whether the present round should log a row."""
        self._saved = self._polled = self._round_began = time.monotonic()
        self._unfinished = False
        self._board: Any = None

    @property
    def seconds(self) -> defaultdict[str, float]:
        """The time of each part that `timing` has seen."""
        return self._phases.seconds()

    @property
    def round_seconds(self) -> float:
        """The time that the present round has taken so far."""
        return time.monotonic() - self._round_began

    def timing(self, part: str) -> AbstractContextManager[None]:
        return self._phases.timing(part)

    def keep(self, **parts: Any) -> None:
        """Name what a checkpoint holds. If the run has one, this restores the parts from it.

        A part is a NumPy generator, a list, None, or anything with a `state_dict`.
        """
        self._checkpoints.keep(parts)

    def loop(self, name: str, rounds: int, then: int = 0) -> Iterator[int]:
        """Count the rounds that are still to do, from 0 in a new run.

        Between two rounds this saves a checkpoint if one is due, stops if it is asked to, and
        draws the curves. `then` is the number of rounds in later loops, for the progress shown.
        """
        if (self.folder / store.SUMMARY).exists():
            raise UserError("this run is finished: run again from the cell that makes `run`")
        first, view = self.done.setdefault(name, 0), live.Live()
        every, total = -(-rounds // self._settings.log_points), sum(self.done.values()) - first
        total += rounds + then
        self._unfinished = True
        with stopping.deferred():
            for number in range(first, rounds):
                done, last = number + 1, number + 1 == rounds
                self.log_due, self._round_began = last or done % every == 0, time.monotonic()
                yield number
                self.done[name] = done
                self.train_seconds += self.round_seconds
                progress = min(sum(self.done.values()) / total, 1)
                stop = self._asked_to_stop(progress, now=last)
                if (
                    stop
                    or last
                    or time.monotonic() - self._saved >= self._settings.checkpoint_seconds
                ):
                    self._checkpoint()
                left = view.time_left(done - first, rounds - done)
                title = f"{name}: {done / rounds:.0%}" + f", about {left} left" * bool(left)
                view.show(partial(live.curves, self.folder, title), force=last or stop)
                if stop:
                    stopping.requested.clear()
                    raise stopping.StoppedError(
                        f"stopped at {progress:.0%}, in {self.folder}: the cells below show the "
                        "agent as it is, and running this cell again goes on"
                    )
        self._unfinished = False

    def polling(self, items: Iterable[Item], what: str = "steps played") -> Iterator[Item]:
        """Pass `items` on and count them, stopping if asked to. This work has no checkpoint."""
        view, number = live.Live(), 0
        for number, item in enumerate(items, 1):
            if self._asked_to_stop():
                raise stopping.StoppedError("stopped")
            view.show(partial(live.text, f"{number:,} {what} so far"))
            yield item
        view.show(lambda: live.text(f"{number:,} {what}"), force=True)

    def log(self, learned: Mapping[str, Any] | None = None, /, **row: Any) -> None:
        """Append a row to the metrics. Values that are not defined yet are stored as null.

        `learned` is a learner's diagnostics. Those that share a name with the row's own numbers
        get the prefix `objective_`, since a user's objective logged them.
        """
        for name, value in (learned or {}).items():
            row[f"objective_{name}" if name in row else name] = value
        row = _plain(row)
        with (self.folder / store.METRICS).open("a") as metrics:
            metrics.write(json.dumps(row) + "\n")
        if self._settings.tensorboard:
            self._log_to_tensorboard(row)

    def metrics(self) -> list[dict[str, Any]]:
        return store.read_metrics(self.folder)

    def save_agent(
        self,
        network: torch.nn.Module,
        usual: torch.nn.Module,
        seen: torch.Tensor,
        read_out: Callable[[], tuple[torch.Tensor, torch.Tensor]] | None,
    ) -> None:
        """Save all that `load_run` needs.

        `usual` is the network that the settings alone build, `seen` some observations, and
        `read_out` gives the eigenvalues and the matrix that makes the features orthonormal.
        """
        self._require_trained()
        save_network(self.folder, network, usual, seen, read_out() if read_out else None)

    def save_cells(self, name: str, places: ArrayLike, columns: list[str], values: Any) -> None:
        """Write a CSV with a row for each cell of a grid."""
        self._require_trained()
        text, header = io.StringIO(), ",".join(["row", "col", *columns])
        np.savetxt(
            text, np.column_stack([places, values]), "%.17g", ",", header=header, comments=""
        )
        store.write_atomically(self.folder / name, text.getvalue())

    def finish(self, device: torch.device | None = None, **results: Any) -> None:
        """Write the summary, which is the only proof that the notebook ran to its end."""
        self._require_trained()
        for name in SCORES:
            if name in results and not np.isfinite(np.asarray(results[name], float)).all():
                raise FloatingPointError(f"the {name.removesuffix('s')} is not finite")
        config = self._record()
        summary = {"seconds": dict(self.seconds), "train_seconds": self.train_seconds}
        summary |= {**_plain(results), "resumes": self.resumes, "commit": self._commit}
        summary |= {
            "id": config["id"],
            "versions": config["versions"],
            **provenance.machine(device),
        }
        if self._launched:  # The launcher renames this once it has saved the executed notebook.
            store.write_record(self.folder / store.PENDING, summary)
        else:
            keyboard.save_cells(self.folder, self._cells + cells.history()[self._history :])
            store.write_summary(self.folder, summary)
        self._release()

    def _asked_to_stop(self, progress: float | None = None, now: bool = False) -> bool:
        if now or time.monotonic() - self._polled > 0.25:
            self._polled = time.monotonic()
            if progress is not None:
                (self.folder / store.PROGRESS).write_text(f"{progress:.6f}")
            if (self.folder / store.STOP).exists():
                return True
        return stopping.requested.is_set()

    def _checkpoint(self) -> None:
        with self.timing("checkpoints"):
            self._record()
            counters = {"done": self.done, "resumes": self.resumes, "seconds": dict(self.seconds)}
            self._checkpoints.save(counters | {"train_seconds": self.train_seconds})
        self._saved = time.monotonic()

    def _record(self) -> dict[str, Any]:
        """Add the files and packages that this attempt has used to the run's config."""
        before = store.read_record(self.folder / store.CONFIG)
        used = sources.recorder.code(self._settings.modules())
        if explained := self._job.get("run"):  # A Shapley analysis knows its run by its id.
            used.pop(sources.name_of(Path(explained, store.WEIGHTS).absolute()), None)
        versions = provenance.versions(before.get("versions", {}))
        code = sources.merged(before["code"], used)
        return store.write_config(self.folder, self._settings, code, versions)

    def _log_to_tensorboard(self, row: Mapping[str, Any]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        board = self._board = self._board or SummaryWriter(self.folder, purge_step=row.get("step"))
        for name, value in row.items():
            if isinstance(value, int | float) and name != "step":
                board.add_scalar(name, value, row.get("step"))
        board.flush()

    def _require_trained(self) -> None:
        again = "run again from the cell under “Train”"
        if self._unfinished:
            raise UserError(f"this run is not fully trained: {again}")
        if (self.folder / store.SUMMARY).exists():
            raise UserError(f"this run is saved already, in {self.folder}: for another, {again}")

    def _release(self) -> None:
        while self._held:
            self._held.pop().release()


def require_finite(name: str, value: float) -> float:
    """Fail the run if `value` is a NaN or an infinity, and else return it."""
    if not math.isfinite(value):
        raise FloatingPointError(f"the {name} is not finite")
    return value


def _plain(value: Any) -> Any:
    """Convert to what JSON can hold, with null for a number that is not finite."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        value = value.item() if math.prod(value.shape) == 1 else value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
