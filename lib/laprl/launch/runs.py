"""Run what a study lacks, and say how it went."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from laprl.build.devices import cores
from laprl.runs import store
from laprl.runs.digests import digest
from laprl.runs.locks import require_locks
from laprl.studies.jobs import Job
from laprl.studies.params import Executor
from laprl.studies.plan import chains


class IncompleteError(Exception):
    """Some runs failed, or the launcher was interrupted. `status` is the exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def launch(
    jobs: list[Job],
    executor: Executor,
    logs: Path,
    begin: Callable[[], None] = lambda: None,
    tick: Callable[[], None] = lambda: None,
    seconds: Mapping[str, float] | None = None,
) -> None:
    """Finish the jobs. One failure does not stop the others; all are raised together.

    `begin` is called once nothing stands in the way, and `tick` while the jobs run.
    `seconds` estimates the length of runs, by label, for the display of the time left.
    """
    if not (work := chains(jobs)):
        return
    from laprl.launch import pool
    from laprl.launch.interrupts import interruptions
    from laprl.launch.progress import Display

    try_first(jobs)
    if executor.kind == "slurm":
        from laprl.launch import slurm

        slurm.require_accepted(work, executor.slurm)
    else:
        free = pool.local_slots(work, executor, cores())
    require_locks(logs if executor.kind == "slurm" else work[0][0].folder)
    begin()
    todo = [job for chain in work for job in chain]
    with interruptions() as stop, Display(todo, seconds) as display:
        if executor.kind == "slurm":
            failures = slurm.run_on_slurm(work, executor, logs, display, stop, tick)
        else:
            failures = pool.run_locally(work, free, display, stop, tick)
    lines = [
        f"{job.label} failed: {failures[job.folder]} ({job.folder / store.NOTEBOOK})"
        for job in todo
        if job.folder in failures
    ]
    if stop.is_set() and not all(job.done for job in todo):
        raise IncompleteError("\n".join([*lines, "interrupted; the same command resumes"]), 130)
    if lines:
        raise IncompleteError("\n".join(lines), 1)


def try_first(jobs: list[Job]) -> None:
    """Try the plug-ins and starting weights of the runs that must train, each kind of them once."""
    unusual: dict[str, Any] = {}
    for job in (job for chain in chains(jobs) for job in chain if job.kind != "shapley"):
        settings: Any = job.settings
        if settings.kind == "grid":
            encoder = settings.encoder.name != ("picture" if settings.pictures else "mlp")
            options = settings.objective_options or settings.encoder.options
        else:
            encoder = settings.network.encoder != "auto"
            options = settings.laplacian.objective_options or settings.network.encoder_options
        own = settings.plug_ins().keys() - {"environment"}
        if encoder or options or own or settings.init.run:
            unusual.setdefault(digest(settings.identity() | {"seed": 0}), settings)
    for settings in unusual.values():
        from laprl.runs.trial import try_parts  # It loads PyTorch.

        try_parts(settings)
