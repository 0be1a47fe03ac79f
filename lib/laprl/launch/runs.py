"""Run what a study lacks, and say how it went."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from laprl.build.devices import cores
from laprl.runs import store
from laprl.runs.locks import require_locks
from laprl.studies import cost
from laprl.studies.identity import CodeChangedError
from laprl.studies.jobs import Job
from laprl.studies.params import Executor
from laprl.studies.plan import chains

LISTED = 10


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
) -> None:
    """Finish the jobs. One failure does not stop the others; all are raised together.

    `begin` is called once nothing stands in the way, and `tick` while the jobs run.
    """
    if not (work := chains(jobs)):
        return
    from laprl.launch import pool
    from laprl.launch.interrupts import interruptions
    from laprl.launch.progress import Display

    free, gpus = pool.local_slots(work, executor) if executor.kind == "local" else ([], [])
    require_locks(logs if executor.kind == "slurm" else work[0][0].folder)
    begin()
    todo = [job for chain in work for job in chain]
    with interruptions() as stop, Display(todo) as display:
        if executor.kind == "slurm":
            from laprl.launch.slurm import run_on_slurm

            failures = run_on_slurm(work, executor.slurm, logs, display, stop, tick)
        else:
            failures = pool.run_locally(work, free, gpus, display, stop, tick)
    edits = Counter(cause for cause in failures.values() if CodeChangedError.ADVICE in cause)
    lines = [
        f"{job.label} failed: {failures[job.folder]} ({job.folder / store.NOTEBOOK})"
        for job in todo
        if job.folder in failures and failures[job.folder] not in edits
    ]
    lines += [f"{count} of {len(todo)} runs did not start: {why}" for why, count in edits.items()]
    if stop.is_set() and not all(job.done for job in todo):
        raise IncompleteError("\n".join([*lines, "interrupted; the same command resumes"]), 130)
    if lines:
        raise IncompleteError("\n".join(lines), 1)


def status(
    name: str,
    jobs: list[Job],
    executor: Executor,
    held: Collection[str] = (),
    recorded: Mapping[str, float] | None = None,
) -> str:
    """Runs done and missing, and what the missing ones would cost. Those `held` count as done."""
    distinct = list({job.folder: job for job in jobs}.values())
    missing = [job for job in distinct if not job.done and job.label not in held]
    planned, lacking = (Counter(job.kind for job in group) for group in (distinct, missing))
    lines = [f"study {name}"]
    lines += [
        f"  {kind}: {count - lacking[kind]:,} done, {lacking[kind]:,} missing"
        for kind, count in planned.items()
    ]
    for job in missing[:LISTED]:
        failed = (job.folder / store.FAILURE).exists()
        begun = store.read_progress(job.folder)
        detail = " (failed)" if failed else f" ({begun:.0%} trained)" if begun else ""
        lines.append(f"  missing: {job.label}{detail}")
    if len(missing) > LISTED:
        lines.append(f"  and {len(missing) - LISTED:,} more")
    if missing:
        each, basis = cost.estimates(distinct, recorded or {})
        seconds = sum(each[job.label] * (1 - store.read_progress(job.folder)) for job in missing)
        workers = min(executor.workers or cores(), len(missing))
        lines.append(
            f"  time: {cost.duration(seconds)} of runs {basis}; "
            f"{cost.duration(seconds / workers)} with {workers} at a time"
        )
        lines.append(f"  disk: about {sum(map(cost.disk_bytes, missing)) / 1e9:.2f} GB more")
    return "\n".join(lines)
