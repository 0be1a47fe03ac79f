"""`laprl study`: choose the runs to train, and enter each in the tables as it ends."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from laprl.launch.runs import IncompleteError, launch, status
from laprl.studies import project, stale
from laprl.studies.identity import changed_files, describe
from laprl.studies.jobs import Job
from laprl.studies.params import Executor, Study
from laprl.studies.plan import matching, plan
from laprl.studies.tables import Tables

PATIENCE = 20
"""However large the tables are, writing them takes one part in this of a launcher's time."""
log = logging.getLogger(__name__)


def run_study(
    name: str,
    study: Study,
    executor: Executor,
    *,
    keep_stale: bool = False,
    missing: bool = False,
    only: Sequence[str] = (),
    dry_run: bool = False,
) -> str:
    """Train what the study lacks. The result is what to tell the user."""
    planned, keep_stale = plan(name, study), keep_stale or study.keep_stale
    tables = Tables(name, study, planned, project.results(name))
    jobs = stale.keep_stale(planned) if keep_stale else planned
    labels = {job.label for pattern in only for job in matching(jobs, pattern)}
    chosen = [job for job in jobs if job.label in labels] if only else jobs
    held = {job.label for job in chosen if (keep_stale or missing) and tables.holds(job)}
    todo = [job for job in chosen if job.label not in held]
    if not keep_stale:
        _announce_stale([job for job in todo if not job.done], tables)
    if dry_run:
        rows = {job.label: tables.row(job) or {} for job in chosen if tables.holds(job)}
        times = {
            label: float(row["train_seconds"])
            for label, row in rows.items()
            if row.get("train_seconds")
        }
        return status(name, chosen, executor, held, times)

    waiting, due = list(jobs), 0.0

    def enter(force: bool = False, drop_unplanned: bool = False) -> None:
        nonlocal waiting, due
        began = time.monotonic()
        if force or (began >= due and any(job.done for job in waiting)):
            ended = [job for job in waiting if job.done]
            tables.update(ended, drop_unplanned)
            entered = {job.label for job in ended}
            waiting = [job for job in waiting if job.label not in entered]
            due = began + PATIENCE * (time.monotonic() - began)

    def now_and_then() -> None:
        nonlocal due
        if time.monotonic() >= due:
            with suppress(OSError):  # The disk may be full. The last attempt will say so.
                enter()
            due = max(due, time.monotonic() + 0.5)

    try:
        launch(todo, executor, tables.folder / "runs" / "slurm", lambda: enter(True), now_and_then)
    except IncompleteError:
        with suppress(OSError):
            enter(force=True)
        raise
    whole = not (only or missing)
    enter(force=True, drop_unplanned=whole)
    return _outcome(name, tables, whole)


def _announce_stale(todo: list[Job], tables: Tables) -> None:
    """Say why runs that were trained once will be trained again."""
    count, files, unlisted = 0, set[str](), False
    for job in todo:
        codes = [config.get("code") for _, config in stale.predecessors(job)]
        if tables.holds(job) and (tables.row(job) or {}).get("id") != job.id:
            codes.append(tables.code(job))
        count, unlisted = count + bool(codes), unlisted or None in codes
        for code in filter(None, codes):
            files |= set(changed_files(code, job.code))
    if count:
        causes = [describe(sorted(files))] if files else []
        causes += ["made by an earlier release"] if unlisted else []
        log.warning(
            f"{_runs(count)} stale ({'; '.join(causes)}) and will be trained again; "
            "--keep-stale would keep them"
        )


def _outcome(name: str, tables: Tables, whole: bool) -> str:
    lacking, old, extra = tables.missing(), len(tables.stale()), len(tables.unplanned)
    lacks = f"lacks {len(lacking):,} run{'s' * (len(lacking) != 1)}"
    parts = [f"study {name} {lacks if lacking else 'is complete'}"]
    if shapley := sum(job.kind == "shapley" for job in lacking):
        parts[0] += f", counting {shapley:,} for Shapley values"
    parts += [f"{_runs(old)} marked stale"] if old else []
    fate = "moved to runs/dropped" if whole else "marked stale"
    parts += [f"{_runs(extra)} no longer in it, and {fate}"] if extra else []
    return f"{'; '.join(parts)}; see {tables.folder}"


def _runs(count: int) -> str:
    return "1 run is" if count == 1 else f"{count:,} runs are"
