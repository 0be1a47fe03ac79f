"""Write the answer to `laprl study --dry-run`: what a study has, lacks, and would cost."""

from collections import Counter
from collections.abc import Iterator

from laprl.build.devices import cores, find_gpus
from laprl.launch import forks
from laprl.runs import store
from laprl.studies import pace
from laprl.studies.jobs import Job
from laprl.studies.params import Executor
from laprl.studies.tables import Tables

LISTED = 10


def status(tables: Tables, jobs: list[Job], todo: list[Job], executor: Executor) -> str:
    """Describe some `jobs` of the study that `tables` records. A launch would train `todo`."""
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
    lines += [*_time(tables.name, todo, executor), *_disk(tables.name, todo)]
    return "\n  ".join([f"study {tables.name}", *lines])


def _time(study: str, todo: list[Job], executor: Executor) -> Iterator[str]:
    training, seconds = [job for job in todo if job.kind != "shapley"], pace.seconds(study, todo)
    known = [job for job in training if job.label in seconds]
    left = [seconds[job.label] * (1 - store.read_progress(job.folder)) for job in known]
    if left:
        at_once = min(_runs_at_once(executor, known), len(left))
        yield (
            f"time: {pace.duration(sum(left))} of training at the pace that the tables record, "
            f"or {pace.duration(max(sum(left) / at_once, *left))} with {at_once:,} at a time; "
            f"the longest run takes {pace.duration(max(left))}"
        )
    if unknown := len(training) - len(known):
        yield (
            f"time: no pace is measured yet for {unknown:,} runs; train one of each column first, "
            f"here or in a study named {pace.pilot_of(study)}"
        )


def _runs_at_once(executor: Executor, jobs: list[Job]) -> int:
    """Count the runs that the executor allows at a time. A cluster may grant fewer."""
    on_gpu = any(job.device != "cpu" for job in jobs)
    if executor.kind == "slurm":
        return (executor.slurm.max_jobs or len(jobs)) * (executor.runs_in_a_job() if on_gpu else 1)
    if on_gpu and executor.runs_per_gpu and not executor.workers:
        gpus, _ = forks.call(find_gpus)
        return min(len(gpus) * executor.runs_per_gpu, cores()) or cores()
    return executor.workers or cores()


def _disk(study: str, todo: list[Job]) -> Iterator[str]:
    counts = Counter(job.kind for job in todo)
    sizes = {kind: size for kind in counts if (size := pace.disk_bytes(study, kind))}
    if sizes:
        total, runs = sum(counts[k] * sizes[k] for k in sizes), sum(counts[k] for k in sizes)
        yield f"disk: about {total / 1e9:.2f} GB for {runs:,} runs, going by the stored ones"
