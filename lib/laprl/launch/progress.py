"""One display for a whole study, fed by the runs' own files."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from laprl.runs import store
from laprl.studies.cost import core_seconds, duration
from laprl.studies.jobs import Job

LOG_SECONDS = 60


class Display:
    """A live bar in a terminal; elsewhere a line for each run that ends, and one a minute."""

    def __init__(self, jobs: list[Job]) -> None:
        self._cost = {job.folder: core_seconds(job) for job in jobs}
        self._fraction = {job.folder: store.read_progress(job.folder) for job in jobs}
        self._before, self._ended = self._work(), 0
        self._started = self._logged = time.monotonic()
        self._console = Console(
            stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False
        )
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=sum(self._cost.values()))

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, text: str) -> None:
        self._console.print(text)

    def refresh(self, running: list[Job]) -> None:
        for job in running:
            known = self._fraction[job.folder]
            self._fraction[job.folder] = max(known, store.read_progress(job.folder))
        self._bar.update(self._task, completed=self._work(), description=self._status())
        if not self._console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._log(f"{self._work() / sum(self._cost.values()):.0%} of the work is done")

    def ended(self, job: Job, state: str) -> None:
        self._fraction[job.folder] = 1.0
        self._ended += 1
        if state != "done" or not self._console.is_terminal:
            self._log(f"{state}: {job.label}")

    def _log(self, text: str) -> None:
        self._logged = time.monotonic()
        self.say(f"[{self._status()}] {text}")

    def _work(self) -> float:
        return sum(cost * self._fraction[folder] for folder, cost in self._cost.items())

    def _status(self) -> str:
        work, status = self._work(), f"{self._ended}/{len(self._cost)} runs"
        if work <= self._before or self._ended == len(self._cost):
            return status
        pace = (time.monotonic() - self._started) / (work - self._before)
        return f"{status}, about {duration(pace * (sum(self._cost.values()) - work))} left"
