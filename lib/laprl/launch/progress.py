"""Show the progress of a whole study, which is read from the runs' own files."""

import time
from collections.abc import Mapping
from math import isclose
from pathlib import Path
from statistics import median
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from laprl.runs import store
from laprl.studies.jobs import Job
from laprl.studies.pace import duration

LOG_SECONDS = 60


class Display:
    """Shows a live bar in a terminal, and elsewhere a line for each run and one a minute.

    `seconds` estimates the length of runs, by label. Only the proportions matter, since the time
    left comes from the pace of this launch.
    """

    def __init__(self, jobs: list[Job], seconds: Mapping[str, float] | None = None) -> None:
        self._said: set[str] = set()
        self._share = _shares(jobs, seconds or {})
        self._fraction = {job.folder: store.read_progress(job.folder) for job in jobs}
        self._before, self._ended = self._work(), 0
        self._started = self._logged = time.monotonic()
        self._console = Console(
            stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False
        )
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=1)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, text: str) -> None:
        self._console.print(text)

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def refresh(self, running: list[Job]) -> None:
        """Read how far the running jobs are, and show it."""
        for job in running:
            known = self._fraction[job.folder]
            self._fraction[job.folder] = max(known, store.read_progress(job.folder))
        self._bar.update(self._task, completed=self._work(), description=self._status())
        if not self._console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._log(f"{self._work():.0%} of the work is done")

    def ended(self, job: Job, state: str) -> None:
        self._fraction[job.folder] = 1.0
        self._ended += 1
        if state != "done" or not self._console.is_terminal:
            self._log(f"{state}: {job.label}")

    def failed(self, chain: list[Job]) -> None:
        """Report that a chain's first job has failed, and that those after it are skipped."""
        for position, job in enumerate(chain):
            self.ended(job, "skipped" if position else "failed")

    def _log(self, text: str) -> None:
        self._logged = time.monotonic()
        self.say(f"[{self._status()}] {text}")

    def _work(self) -> float:
        return sum(self._share[folder] * done for folder, done in self._fraction.items())

    def _status(self) -> str:
        work, status = self._work(), f"{self._ended}/{len(self._fraction)} runs"
        if work <= self._before or isclose(work, 1):
            return status
        pace = (time.monotonic() - self._started) / (work - self._before)
        return f"{status}, about {duration(pace * (1 - work))} left"


def _shares(jobs: list[Job], seconds: Mapping[str, float]) -> dict[Path, float]:
    """Give each job's share of the work. A run with no estimate counts as a typical one.

    Shapley analyses are short beside their runs, so they count only if there is nothing else.
    """
    typical = median(seconds.values()) if seconds else 1
    runs = [job for job in jobs if job.kind != "shapley"] or jobs
    lengths = {job.folder: seconds.get(job.label) or typical for job in runs}
    total = sum(lengths.values())
    return {job.folder: lengths.get(job.folder, 0) / total for job in jobs}
