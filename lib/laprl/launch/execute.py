"""The launcher's side of one run: claim its folder, run its notebook, record how it ended."""

import os
import time
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from laprl.build.devices import allowed_threads
from laprl.launch.notebooks import NotebookError, run_notebook
from laprl.runs import provenance, store
from laprl.runs.locks import BusyError, lock
from laprl.settings.errors import UserError
from laprl.studies.identity import CodeChangedError, changed_files
from laprl.studies.jobs import Job, code_for


class Outcome(NamedTuple):
    state: Literal["done", "busy", "stopped", "failed"]
    cause: str = ""


def execute(job: Job, threads: int, gpu: str | None = None) -> Outcome:
    """Train or resume the run, unless it is finished or another launcher has it."""
    try:
        if not job.done and (files := changed_files(job.code, code_for(job.notebook, job.trained))):
            raise CodeChangedError(files)
        job.folder.mkdir(parents=True, exist_ok=True)
        with lock(job.folder / store.CLAIM, wait=0):
            if (job.folder / store.CONFIG).exists():
                held = store.read_record(job.folder / store.CONFIG).get("id") or ""
                if held not in (job.id, job.takes_over):
                    return Outcome("failed", f"{job.folder} holds a run of other settings or code")
            if not job.done:
                _train(job, job.settings.threads or allowed_threads(threads), gpu)
        return Outcome("done")
    except BusyError:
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


def _train(job: Job, threads: int, gpu: str | None) -> None:
    folder, started = job.folder, time.monotonic()
    for name in (store.STOP, store.FAILURE, store.PENDING):
        (folder / name).unlink(missing_ok=True)
    settings = job.settings.model_dump(mode="json")
    config = {"kind": job.kind, "id": job.id, "settings": settings, "code": job.filed or job.code}
    store.write_record(folder / store.CONFIG, config)

    parameters = {
        "settings": settings,
        "folder": str(folder),
        "id": job.id,
        "launcher": os.getpid(),
    }
    parameters["commit"] = provenance.commit(job.notebook.parent)
    if job.parent:
        parameters["run"] = str(job.parent.folder)
    environment = {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
    options: dict[str, Any] = {"threads": threads, "code": job.code, "stop": folder / store.STOP}
    run_notebook(job.notebook, folder / store.NOTEBOOK, parameters, environment, **options)

    if not (folder / store.PENDING).exists():  # sys.exit(0) in a cell looks like success.
        raise UserError("the notebook ended before run.finish()")
    summary = store.read_record(folder / store.PENDING)
    summary["wall_seconds"] = time.monotonic() - started
    store.write_record(folder / store.SUMMARY, summary)
    for name in (store.PENDING, store.CHECKPOINT, store.PREVIOUS, store.PROGRESS, store.STOP):
        (folder / name).unlink(missing_ok=True)
    for partial in (store.CHECKPOINT, store.WEIGHTS):
        (folder / f"{partial}.partial").unlink(missing_ok=True)
