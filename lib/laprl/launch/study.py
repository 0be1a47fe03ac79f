"""Carry out `laprl study`: choose the runs to train, and enter each in the tables as it ends."""

import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from laprl.launch.execute import AGAIN
from laprl.launch.runs import IncompleteError, launch, try_first
from laprl.launch.status import status
from laprl.runs import sources
from laprl.settings.errors import UserError
from laprl.studies import pace, project
from laprl.studies.jobs import Job
from laprl.studies.params import Executor, Study
from laprl.studies.plan import chains, matching, plan
from laprl.studies.shelf import Shelf
from laprl.studies.tables import Tables

PATIENCE = 20
"""After writing the tables, a launcher waits this many times as long before it does so again."""
log = logging.getLogger(__name__)


def run_study(
    name: str,
    study: Study,
    executor: Executor,
    *,
    keep_stale: bool = False,
    missing: bool = False,
    outdated: bool = False,
    only: Sequence[str] = (),
    dry_run: bool = False,
) -> str:
    """Train what the study lacks, and return what to tell the user."""
    shelf = Shelf(keep_stale or study.keep_stale)
    jobs = plan(name, study, shelf)
    tables = Tables(name, study, jobs, project.results(name))
    labels = {job.label for pattern in only for job in matching(jobs, pattern)}
    chosen = [job for job in jobs if job.label in labels] if only else jobs
    stale = tables.stale()

    def row_will_do(job: Job) -> bool:
        return tables.holds(job) and (
            shelf.keep_stale or missing or (outdated and job.label not in stale)
        )

    todo = [job for job in chosen if not (job.done or row_will_do(job))]
    _announce_shared(jobs)
    _announce_stale(todo, tables, stale, shelf)
    if dry_run:
        try_first(todo)
        if executor.kind == "slurm" and shutil.which("sbatch"):
            from laprl.launch.slurm import require_accepted

            require_accepted(chains(todo), executor.slurm)
        return status(tables, chosen, todo, executor)

    waiting, due = list(jobs), 0.0

    def enter(drop_unplanned: bool = False) -> None:
        nonlocal waiting, due
        began, ended = time.monotonic(), {job.label: job for job in waiting if job.done}
        tables.update(ended.values(), drop_unplanned)
        waiting = [job for job in waiting if job.label not in ended]
        due = began + PATIENCE * (time.monotonic() - began)

    def now_and_then() -> None:
        nonlocal due
        if time.monotonic() >= due:
            with suppress(OSError):  # The disk may be full. The last attempt will say so.
                if any(job.done for job in waiting):
                    enter()
            due = max(due, time.monotonic() + 0.5)

    seconds = pace.seconds(name, todo)
    todo.sort(key=lambda job: -seconds.get(job.label, 0))  # The longest first, where that is known.
    try:
        launch(todo, executor, project.run_store(name) / "slurm", enter, now_and_then, seconds)
    except IncompleteError:
        with suppress(OSError):
            enter()
        raise
    whole = not (only or missing)
    enter(drop_unplanned=whole)
    stale = tables.stale()
    overtaken = [job.label for job in chosen if job.label in stale]
    if overtaken and not (shelf.keep_stale or missing):
        cause = sources.describe(file for label in overtaken for file in stale[label])
        raise IncompleteError(
            f"{_runs(len(overtaken))} stale: {cause} after the launch; {AGAIN}", 1
        )
    return _outcome(name, tables, len(stale), whole)


def check_marks(name: str, study: Study) -> None:
    """Before a report, mark the rows that have gone stale since the tables were written."""
    with suppress(UserError):  # A report needs none of the study's environments.
        tables = Tables(name, study, plan(name, study), project.results(name))
        if tables.has_wrong_marks():
            tables.update([])


def _announce_shared(jobs: list[Job]) -> None:
    """Warn of columns whose settings come to the same. Separate grid experiments may share runs."""
    columns = defaultdict(set)
    for job in (job for job in jobs if job.kind != "shapley"):
        columns[job.folder, job.keys.get("experiment")].add(
            job.keys.get("method") or job.keys["variant"]
        )
    for names in {tuple(sorted(names)) for names in columns.values() if len(names) > 1}:
        log.warning(
            f"{' and '.join(names)} are one run: nothing that differs between them has any effect"
        )


def _announce_stale(
    todo: list[Job], tables: Tables, stale: dict[str, list[str]], shelf: Shelf
) -> None:
    """Say why runs that were trained once will be trained again."""
    causes = [
        shelf.passed_over.get(job.label) or (tables.holds(job) and stale.get(job.label))
        for job in ([] if shelf.keep_stale else todo)
    ]
    if found := [files for files in causes if files]:
        log.warning(
            f"{_runs(len(found))} stale ({sources.describe(f for files in found for f in files)}) "
            "and will be trained again; --keep-stale would keep them"
        )


def _outcome(name: str, tables: Tables, stale: int, whole: bool) -> str:
    lacking, extra = tables.missing(), len(tables.unplanned)
    lacks = f"lacks {len(lacking):,} run{'s' * (len(lacking) != 1)}"
    parts = [f"study {name} {lacks if lacking else 'is complete'}"]
    if shapley := sum(job.kind == "shapley" for job in lacking):
        parts[0] += f", counting {shapley:,} for Shapley values"
    parts += [f"{_runs(stale)} marked stale"] if stale else []
    fate = "moved to runs/dropped" if whole else "marked stale"
    parts += [f"{_runs(extra)} no longer in it, and {fate}"] if extra else []
    return f"{'; '.join(parts)}; see {tables.folder}"


def _runs(count: int) -> str:
    return "1 run is" if count == 1 else f"{count:,} runs are"
