"""Stored runs that have a job's settings and other code, and how `--keep-stale` keeps them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from glob import escape
from pathlib import Path
from typing import Any

from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.settings.stored import as_run, same_settings
from laprl.studies.jobs import Job, identify

MIXED = "mixed"
"""In place of a digest: the file changed between the start of the run and its end."""
Config = Mapping[str, Any]


def keep_stale(jobs: list[Job]) -> list[Job]:
    """The jobs, each replaced by the best stored run of its settings if it is not done."""
    kept: dict[Path, Job] = {}
    for job in jobs:
        if job.folder in kept:
            continue
        chosen = job
        if job.parent:
            parent = kept[job.parent.folder]
            settings = job.settings.model_copy(update={"parent": parent.id})
            identity = identify(settings, job.code)
            folder = job.folder.with_name(f"{_stem(job)}-{identity}")
            chosen = replace(job, id=identity, settings=settings, folder=folder, parent=parent)
        if not chosen.done and (found := list(predecessors(chosen))):
            # Finished first, then today's own checkpoint, then the latest.
            folder, config = max(found, key=lambda run: _merit(run[0]))
            if (folder / store.SUMMARY).exists() or not _has_checkpoint(chosen.folder):
                chosen = take_over(chosen, folder, config)
        kept[job.folder] = chosen
    return [replace(kept[job.folder], label=job.label, keys=job.keys) for job in jobs]


def predecessors(job: Job) -> Iterator[tuple[Path, Config]]:
    """Beside its folder, the runs of its settings that have a result or a checkpoint."""
    for folder in sorted(job.folder.parent.glob(f"{escape(_stem(job))}-*")):
        with suppress(UserError, OSError, KeyError):
            config = store.read_record(folder / store.CONFIG)
            other = folder != job.folder and worth_keeping(folder)
            if other and same_settings(config["settings"], job.settings):
                yield folder, config


def worth_keeping(folder: Path) -> bool:
    if (folder / store.SUMMARY).exists():
        return store.read_record(folder / store.SUMMARY).get("score", 0) is not None
    return _has_checkpoint(folder)


def take_over(job: Job, folder: Path, config: Config) -> Job:
    """The run in `folder` in place of the job's own. An unfinished one keeps its settings."""
    former = config.get("id") or ""
    if (folder / store.SUMMARY).exists():
        return replace(job, id=former, folder=folder)
    settings = as_run(config["settings"])
    execution = job.settings.model_dump(include=settings.EXECUTION - {"preset"})
    settings = settings.model_copy(update=execution)
    before = config.get("code") or {}
    filed = {
        file: job.code[file] if job.code.get(file, "") == before.get(file) else MIXED
        for file in sorted({*before, *job.code})
    }
    identity = identify(settings, filed)
    return replace(
        job, id=identity, settings=settings, folder=folder, filed=filed, takes_over=former
    )


def _stem(job: Job) -> str:
    return job.folder.name.rpartition("-")[0]


def _has_checkpoint(folder: Path) -> bool:
    return any((folder / name).exists() for name in (store.CHECKPOINT, store.PREVIOUS))


def _merit(folder: Path) -> tuple[bool, float]:
    return (folder / store.SUMMARY).exists(), (folder / store.CONFIG).stat().st_mtime
