"""The run store: find the folder that holds a job's run, or choose a new one for it."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from laprl.runs import sources, store
from laprl.runs.digests import digest
from laprl.settings.errors import UserError
from laprl.settings.stored import as_run, parse_stored, same_settings
from laprl.studies.jobs import Job


class Stored(NamedTuple):
    folder: Path
    config: dict[str, Any]
    changed: list[str]
    """The files that differ from those that made it. With none, it is up to date."""


class Shelf:
    """Looks runs up by their settings. It reads each folder, and digests each file, once."""

    def __init__(self, keep_stale: bool = False) -> None:
        self.keep_stale, self._now = keep_stale, cache(sources.on_disk)
        self._index = cache(self._read)
        self.passed_over: dict[str, list[str]] = {}
        """For each label whose stored run is stale and was not kept, the files that changed."""

    def place(self, job: Job) -> Job:
        """Give the job its folder. It comes with the stem that the folder's name should have."""
        parent, settings = job.parent, job.settings
        if parent and parent.done:
            settings = settings.model_copy(update={"parent": parent.config.get("id")})
        job = replace(job, settings=settings)
        found = [] if parent and not parent.done else self._find(job)
        current = [run for run in found if not run.changed]
        stale = [run for run in found if run.changed and worth_keeping(run.folder)]
        # The best is finished, or else has a checkpoint. Among equals it is up to date, then new.
        if choices := current + (stale if self.keep_stale else []):
            job = take_over(job, max(choices, key=_merit))
        else:
            key = digest([parent.folder.name, settings.episodes] if parent else settings.identity())  # type: ignore[attr-defined]
            names = (f"{job.folder}-{key}" + f"-{n}" * (n > 1) for n in count(1))
            job = replace(
                job, folder=next(p for p in map(Path, names) if not (p / store.CONFIG).exists())
            )
        if stale and not (job.done or job.stale):
            self.passed_over[job.label] = [name for run in stale for name in run.changed]
        return job

    def examine(self, folder: Path, config: dict[str, Any]) -> Stored:
        return Stored(folder, config, sources.changed(config.get("code"), self._now))

    def _find(self, job: Job) -> list[Stored]:
        index = self._index(job.folder.parent)
        stem = job.folder.name
        return [
            self.examine(folder, config)
            for folder, config in index[stem, digest(job.settings.identity())] + index[stem, None]
            if same_settings(config["settings"], job.settings)
        ]

    def _read(self, directory: Path) -> defaultdict[tuple[str, str | None], list[Any]]:
        """Index a directory's runs by the stem of their name and the digest of their settings.

        That digest is None where it cannot be relied on: for an earlier release, and for a run that
        started from another, whose folder may have gone.
        """
        index = defaultdict(list)
        for path in sorted(directory.glob(f"*/{store.CONFIG}")):
            with suppress(UserError, OSError, KeyError):
                config = store.read_record(path)
                values, stem = config["settings"], _stem(path.parent.name)
                plain = "extra" in values and not values.get("init", {}).get("run")
                key = digest(parse_stored(values).identity()) if plain else None
                index[stem, key].append((path.parent, config))
        return index


def take_over(job: Job, run: Stored) -> Job:
    """Put a stored run in place of the job's. A stale one goes on under its own settings."""
    job = replace(job, folder=run.folder, stale=bool(run.changed))
    if job.done or not job.stale:
        return job
    execution = job.settings.model_dump(include=job.settings.EXECUTION - {"preset"})
    return replace(job, settings=as_run(run.config["settings"]).model_copy(update=execution))


def worth_keeping(folder: Path) -> bool:
    """Say whether a folder holds a usable result, or a checkpoint."""
    if (folder / store.SUMMARY).exists():
        return store.read_record(folder / store.SUMMARY).get("score", 0) is not None
    return store.has_checkpoint(folder)


def _merit(run: Stored) -> tuple[bool, bool, bool, float]:
    finished, written = (run.folder / store.SUMMARY).exists(), (run.folder / store.CONFIG).stat()
    return finished, store.has_checkpoint(run.folder), not run.changed, written.st_mtime


def _stem(name: str) -> str:
    return re.sub(r"-[0-9a-f]{12}(-\d+|_*)$", "", name)
