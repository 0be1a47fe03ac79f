"""`laprl study --dry-run`: what a study has, what it lacks, and what that would cost."""

from collections import Counter
from collections.abc import Iterator

from laprl.runs import store
from laprl.studies.jobs import Job
from laprl.studies.pace import duration
from laprl.studies.tables import Tables

LISTED = 10


def status(
    name: str,
    jobs: list[Job],
    todo: list[Job],
    tables: Tables,
    seconds: dict[str, float],
    workers: int,
) -> str:
    """Describe the `jobs`, of which a launch would train `todo`. `seconds` has their estimates."""
    jobs, todo = (list({job.folder: job for job in group}.values()) for group in (jobs, todo))
    stale, lines = tables.stale(), []
    for kind, count in Counter(job.kind for job in jobs).items():
        own = [job for job in jobs if job.kind == kind]
        rows = [job for job in own if tables.row(job)]
        lines.append(
            f"{kind}: {count:,} planned; {len(rows):,} in the tables, "
            f"{sum(job.label in stale for job in rows):,} of them stale; "
            f"{sum(job.done for job in own):,} in the run store; "
            f"{sum(job.kind == kind for job in todo):,} to train"
        )
    for job in todo[:LISTED]:
        begun, failed = store.read_progress(job.folder), (job.folder / store.FAILURE).exists()
        detail = " (failed)" if failed else f" ({begun:.0%} trained)" if begun else ""
        lines.append(f"to train: {job.label}{detail}")
    if len(todo) > LISTED:
        lines.append(f"and {len(todo) - LISTED:,} more")
    if any(tables.holds(job) for job in todo):
        lines.append("--missing would train only the runs that the tables lack")
    return "\n  ".join([f"study {name}", *lines, *_costs(jobs, todo, seconds, workers)])


def _costs(
    jobs: list[Job], todo: list[Job], seconds: dict[str, float], workers: int
) -> Iterator[str]:
    training = [job for job in todo if job.kind != "shapley"]
    if known := [job for job in training if job.label in seconds]:
        left = sum(seconds[job.label] * (1 - store.read_progress(job.folder)) for job in known)
        workers = min(workers, len(known))
        yield (
            f"time: {duration(left)} of training at the pace that the tables record, "
            f"or {duration(left / workers)} with {workers} at a time"
        )
    if unknown := len(training) - len(known):
        yield f"time: no pace is measured yet for {unknown:,} runs; train one of each column first"
    if todo and (stored := [job.folder for job in jobs if job.done]):
        size = sum(file.stat().st_size for folder in stored for file in folder.iterdir())
        yield f"disk: about {size / len(stored) * len(todo) / 1e9:.2f} GB, going by the stored runs"
