"""Estimate the time and disk that runs will take, from finished runs that resemble them.

A study learns from its own runs, and from those of its pilot: the study NAME-pilot.
"""

from collections import defaultdict
from statistics import mean, median

from laprl.runs import store
from laprl.studies import project
from laprl.studies.jobs import Job
from laprl.studies.rows import Key, key_of, read_table


def seconds(study: str, jobs: list[Job]) -> dict[str, float]:
    """Estimate each job's seconds of training, by label. Jobs without a guide are left out.

    The best guide is a run of the same column in the same environment, and the next best is one of
    that column in any. The pilot is asked only about columns that the study has not measured.
    """
    paces = [_paces(name) for name in (study, pilot_of(study))]
    estimates = {}
    for job in (job for job in jobs if job.kind != "shapley"):
        guides = [pace[like] for pace in paces for like in _likenesses(key_of(job)) if like in pace]
        if guides:
            estimates[job.label] = guides[0] * job.settings.steps  # type: ignore[attr-defined]
    return estimates


def disk_bytes(study: str, kind: str) -> float | None:
    """Measure the mean size of the finished runs of one kind, if there are any."""
    for name in (study, pilot_of(study)):
        if summaries := list(project.run_store(name).glob(f"{kind}/*/*/*/{store.SUMMARY}")):
            return mean(sum(f.stat().st_size for f in each.parent.iterdir()) for each in summaries)
    return None


def pilot_of(study: str) -> str:
    return f"{study}-pilot"


def duration(seconds: float) -> str:
    """Write a length of time in the largest unit that it fills at least twice."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _paces(study: str) -> dict[Key, float]:
    """Read from a study's tables the median seconds a step, for each group of like runs."""
    measured = defaultdict(list)
    for table in ("runs.csv", "grid_runs.csv"):
        for key, (row, *_) in read_table(project.results(study) / table).items():
            if row.get("train_seconds") and float(row.get("steps") or 0):
                for like in _likenesses(key):
                    measured[like].append(float(row["train_seconds"]) / float(row["steps"]))
    return {like: median(paces) for like, paces in measured.items()}


def _likenesses(key: Key) -> list[Key]:
    """Name the groups that a run is in: its column in its environment, and its column in any."""
    *column, environment, _seed = key
    return [(*column, environment), (*column, "")]
