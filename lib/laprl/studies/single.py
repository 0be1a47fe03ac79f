"""A run outside any study, in a folder that must be its own."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from laprl.runs import sources, store
from laprl.settings.errors import UserError
from laprl.settings.idle import require_effect
from laprl.settings.resolve import settle
from laprl.settings.schema import dotted, layer
from laprl.settings.stored import differences, parse_stored, same_settings
from laprl.studies.jobs import Job, code_of, notebook_of, require_extra, safe
from laprl.studies.shelf import Shelf, take_over, worth_keeping

log = logging.getLogger(__name__)


def single(
    kind: str,
    given: Mapping[str, Any],
    folder: Path | None = None,
    keep_stale: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> Job:
    """Make the job of `laprl train`, from the settings `given` over a study's `defaults`."""
    every = layer(defaults or {}, given)
    code = code_of(notebook_of(kind, every.get("notebook")))
    settings, idle = settle(kind, every, code)
    require_effect(given, [idle])
    require_extra(settings, code)
    what = (
        "features" if kind == "features" else settings.agent if kind == "grid" else settings.method
    )
    label = f"{what} on {settings.map if kind == 'grid' else settings.env}, seed {settings.seed}"
    job, shelf = (
        Job(label, settings, Path("runs", safe(label.replace(",", ""))).absolute()),
        Shelf(keep_stale),
    )
    job = (
        shelf.place(job)
        if folder is None
        else _claim(replace(job, folder=folder.absolute()), shelf, every)
    )

    if files := shelf.passed_over.get(label):
        log.warning(
            f"an earlier run is stale ({sources.describe(files)}); --keep-stale would keep it"
        )
    if job.stale:
        cause = sources.describe(sources.changed(job.config.get("code")))
        action = "kept" if job.done else "resumed under its own settings"
        log.warning(f"{job.folder} is stale ({cause}), and is {action}")
    return job


def _claim(job: Job, shelf: Shelf, typed: Mapping[str, Any]) -> Job:
    """Use the folder that the user has named, unless that would lose or mislabel a run."""
    folder, another = job.folder, "choose another --out"
    if not (folder / store.CONFIG).exists():
        if taken := [name for name in store.RESULT_FILES if (folder / name).exists()]:
            raise UserError(f"{folder / taken[0]} would be overwritten; {another}")
        return job
    try:
        run = shelf.examine(folder, job.config)
        stored = parse_stored(run.config.get("settings") or {})
    except UserError as error:
        raise UserError(f"{error}, or {another}") from None
    if stored.kind != job.kind:
        raise UserError(f"{folder} holds another kind of run; {another}")

    if not same_settings(run.config["settings"], job.settings):
        names = differences(stored, job.settings)
        # A checkpoint outlives an edit to its preset, if nothing that was typed contradicts it.
        # It never chooses which code runs.
        same_code = (stored.plug_ins(), stored.notebook) == (
            job.settings.plug_ins(),
            job.settings.notebook,
        )
        if shelf.keep_stale and same_code and not job.done:
            asked = {*dotted(typed), "layout" * ("map" in typed), "world.layout" * ("env" in typed)}
            names = [name for name in names if name in asked]
            run = run._replace(changed=[*run.changed, "settings"])
        if names or not run.changed:
            raise UserError(
                f"{folder} holds a run of other settings ({', '.join(names[:5])}); {another}"
            )
    if not (job.done or store.has_checkpoint(folder)):  # Nothing is there to keep, or to lose.
        return job
    if run.changed and not shelf.keep_stale:
        raise UserError(
            f"{folder} holds a run of other code ({sources.describe(run.changed)}); "
            f"give --keep-stale to keep or resume it, or {another}"
        )
    if not worth_keeping(folder):
        raise UserError(f"{folder} holds a run whose score is not finite; {another}")
    return take_over(job, run)
