"""How long runs will take, from the pace that a study's tables have measured."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median
from typing import Any

from laprl.studies.jobs import Job


def estimate(jobs: list[Job], rows: Mapping[str, Mapping[str, str]]) -> dict[str, float]:
    """Return the seconds of training by label, for the jobs that resemble a measured one.

    `rows` has the tables' row of each label that has one. The best guide is a run of the same
    column in the same environment, and the next best one of that column in another.
    """
    paces = defaultdict(list)
    for job in jobs:
        row = rows.get(job.label, {})
        if row.get("train_seconds") and float(row.get("steps") or 0):
            for likeness in _likenesses(job):
                paces[likeness].append(float(row["train_seconds"]) / float(row["steps"]))
    typical = {likeness: median(measured) for likeness, measured in paces.items()}
    return {
        job.label: known[0] * job.settings.steps  # type: ignore[attr-defined]
        for job in jobs
        if (known := [typical[each] for each in _likenesses(job) if each in typical])
    }


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _likenesses(job: Job) -> list[Any]:
    column = tuple(job.keys.get(name) for name in ("method", "experiment", "variant"))
    return [(job.kind, column, job.keys.get("game") or job.keys.get("map")), (job.kind, column)]
