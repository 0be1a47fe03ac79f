"""A run outside any study, in a folder that must be its own."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings
from laprl.settings.stored import as_run, differences, same_settings
from laprl.studies import project, stale
from laprl.studies.identity import changed
from laprl.studies.jobs import NOTEBOOKS, Job, code_for, identify
from laprl.studies.plan import free_folder, safe

log = logging.getLogger(__name__)


def single(
    settings: PQNSettings | GridSettings,
    folder: Path | None,
    keep_stale: bool = False,
    given: Mapping[str, Any] | None = None,
) -> Job:
    """`given` are the settings that the user typed, as against those from a preset."""
    if isinstance(settings, PQNSettings):
        kind, label = "pqn", f"{settings.method} on {settings.env}, seed {settings.seed}"
    else:
        kind, label = "grid", f"{settings.agent} on {settings.map}, seed {settings.seed}"
    notebook = project.notebook(NOTEBOOKS[kind])
    code = code_for(notebook, settings)
    identity = identify(settings, code)
    own = free_folder(Path("runs", safe(label.replace(",", ""))), identity)
    job = Job(kind, identity, label, settings, (folder or own).absolute(), notebook, code=code)

    if folder is not None:
        chosen = _claim(job, keep_stale, given or {})
    else:
        chosen = stale.keep_stale([job])[0] if keep_stale else job
        if not keep_stale and not job.done and (found := list(stale.predecessors(job))):
            cause = changed([config.get("code") for _, config in found], code)
            log.warning(f"{found[-1][0]} is stale ({cause}); --keep-stale would keep it")
    if chosen.id != job.id:
        cause = changed([store.read_record(chosen.folder / store.CONFIG).get("code")], code)
        action = "kept" if chosen.done else "resumed under its own settings"
        log.warning(f"{chosen.folder} is stale ({cause}), and is {action}")
    return chosen


def _claim(job: Job, keep_stale: bool, given: Mapping[str, Any]) -> Job:
    folder = job.folder
    if not (folder / store.CONFIG).exists():
        if taken := [name for name in store.RESULT_FILES if (folder / name).exists()]:
            raise UserError(f"{folder / taken[0]} would be overwritten; choose another --out")
        return job
    try:
        config = store.read_record(folder / store.CONFIG)
    except UserError as error:
        raise UserError(f"{error}, or choose another --out") from None
    if config.get("id") == job.id:
        return job
    values = config.get("settings")
    if not isinstance(values, dict) or ("method" in values) != (job.kind == "pqn"):
        raise UserError(f"{folder} holds another kind of run; choose another --out")

    if not same_settings(values, job.settings):
        names = differences(as_run(values).model_dump(), job.settings.model_dump())
        names = [name for name in names if name not in job.settings.EXECUTION - {"preset"}]
        # A checkpoint outlives an edit to its preset, if nothing that was typed contradicts it.
        if keep_stale and not job.done:
            names = [name for name in names if _typed(name, given)]
        if names:
            raise UserError(
                f"{folder} holds a run of other settings ({', '.join(names[:5])}); "
                "choose another --out"
            )
    if not keep_stale:
        raise UserError(
            f"{folder} holds a run of other code ({changed([config.get('code')], job.code)}); "
            "give --keep-stale to keep or resume it, or choose another --out"
        )
    if stale.worth_keeping(folder):
        return stale.take_over(job, folder, config)
    if job.done:
        raise UserError(f"{folder} holds a run whose score is not finite; choose another --out")
    return replace(job, takes_over=config.get("id") or "")


def _typed(name: str, given: Any) -> bool:
    if name in ("layout", "world.layout"):
        return "map" in given or "env" in given
    for part in name.split("."):
        if not isinstance(given, Mapping) or part not in given:
            return False
        given = given[part]
    return True
