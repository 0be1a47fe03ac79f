"""The launcher's side of one run: claim its folder, run its notebook, record how it ended."""

import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from filelock import Timeout

from laprl.build.devices import allowed_threads
from laprl.launch.notebooks import NotebookError, run_notebook
from laprl.runs import digests, sources, store, trust
from laprl.runs.locks import lock
from laprl.settings.errors import UserError
from laprl.settings.kinds import RunSettings
from laprl.settings.stored import same_settings
from laprl.studies.jobs import Job

AGAIN = "run the same command again, with --keep-stale to keep the runs as they are"


class Outcome(NamedTuple):
    state: Literal["done", "busy", "stopped", "failed"]
    cause: str = ""


def execute(job: Job, threads: int, gpu: str | None = None) -> Outcome:
    """Train or resume the run, unless it is finished or another launcher has it."""
    try:
        job.folder.mkdir(parents=True, exist_ok=True)
        with lock(job.folder / store.CLAIM, wait=0):
            settings = job.settings
            if job.parent:
                settings = settings.model_copy(update={"parent": job.parent.config.get("id")})
            began = (job.folder / store.CONFIG).exists()
            if began and not (job.stale or same_settings(job.config["settings"], settings)):
                return Outcome("failed", f"{job.folder} holds a run of other settings")
            if not job.done:
                _train(job, settings, settings.threads or allowed_threads(threads), gpu)
        return Outcome("done")
    except Timeout:
        return Outcome("busy")
    except NotebookError as error:
        if error.name == "StoppedError":
            return Outcome("stopped", "it was stopped; the same command resumes it")
        cause = str(error)
    except Exception as error:  # Whatever ends one run, the others go on.
        cause = str(error) if isinstance(error, OSError | UserError) else repr(error)
    with suppress(OSError):  # The disk may be full.
        store.write_record(job.folder / store.FAILURE, {"cause": cause})
    return Outcome("failed", cause)


def request_stop(job: Job) -> None:
    with suppress(OSError):
        (job.folder / store.STOP).touch()


def _train(job: Job, settings: RunSettings, threads: int, gpu: str | None) -> None:
    folder, started = job.folder, time.monotonic()
    notebook = digests.read_notebook(job.notebook)
    code = {sources.name_of(job.notebook): digests.of_cells(digests.training_cells(notebook))}
    with lock(folder / store.WRITER, wait=0):  # A killed launcher's kernel may still be saving.
        earlier = job.config if store.has_checkpoint(folder) else {"code": code}
        if not job.stale and (files := sources.changed(earlier.get("code"))):
            raise UserError(f"{sources.describe(files)} after the launch; {AGAIN}")
        code = sources.merged(earlier.get("code") or {"laprl": sources.MIXED}, code)
        store.write_config(folder, settings, code, earlier.get("versions"))
        for name in (store.STOP, store.FAILURE, store.PENDING):
            (folder / name).unlink(missing_ok=True)

    parameters = {"settings": settings.model_dump(mode="json"), "folder": str(folder)}
    if job.parent:
        own = job.trusted or trust.exported_here(job.parent.folder)
        parameters |= {"run": str(job.parent.folder), "trust": own or "modules"}  # type: ignore[dict-item]
    run_notebook(
        job.notebook,
        folder / store.NOTEBOOK,
        parameters | {"launcher": os.getpid()},
        {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu},
        threads=threads,
        training=notebook,
    )
    if not (folder / store.PENDING).exists():  # sys.exit(0) in a cell looks like success.
        raise UserError("the notebook ended before run.finish()")
    summary = store.read_record(folder / store.PENDING)
    store.write_summary(folder, summary | {"wall_seconds": time.monotonic() - started})
