"""The launcher's side of one run: claim its folder, run its notebook, record how it ended."""

import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from laprl.launch.kernel import STOP_VARIABLE
from laprl.launch.notebooks import NotebookError, run_notebook, thread_variables
from laprl.pipeline.plan import Job
from laprl.study import provenance, store
from laprl.study.errors import UserError


class Outcome(NamedTuple):
    state: Literal["done", "busy", "stopped", "failed"]
    cause: str = ""


def execute(job: Job, threads: int, gpu: str | None = None) -> Outcome:
    """Train or resume the run, unless it is finished or another launcher has it.

    The claim is a lock of the operating system's, so it ends with its holder.
    """
    try:
        job.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(job.folder / store.CLAIM, timeout=0):
            if not job.done:
                _train(job, job.settings.threads or threads, gpu)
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


def _train(job: Job, threads: int, gpu: str | None) -> None:
    folder, started = job.folder, time.monotonic()
    if (folder / store.CONFIG).exists() and store.read_record(folder / store.CONFIG)[
        "id"
    ] != job.id:
        raise UserError(f"{folder} holds a run of other settings or code")
    for name in (store.STOP, store.FAILURE, store.PENDING):
        (folder / name).unlink(missing_ok=True)
    settings = job.settings.model_dump(mode="json")
    store.write_record(
        folder / store.CONFIG, {"kind": job.kind, "id": job.id, "settings": settings}
    )

    parameters = {
        "settings": settings,
        "folder": str(folder),
        "id": job.id,
        "launcher": os.getpid(),
    }
    parameters["commit"] = provenance.commit(job.notebook.parent)
    if job.parent:
        parameters["run"] = str(job.parent.folder)
    environment = {**thread_variables(threads), STOP_VARIABLE: str(folder / store.STOP)}
    if gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = gpu
    run_notebook(job.notebook, folder / store.NOTEBOOK, parameters, environment)

    if not (folder / store.PENDING).exists():  # sys.exit(0) in a cell looks like success.
        raise UserError("the notebook ended before run.finish()")
    summary = store.read_record(folder / store.PENDING)
    summary["wall_seconds"] = time.monotonic() - started
    store.write_record(folder / store.SUMMARY, summary)
    for name in (store.PENDING, store.CHECKPOINT, store.PREVIOUS, store.PROGRESS, store.STOP):
        (folder / name).unlink(missing_ok=True)
    for partial in (store.CHECKPOINT, store.WEIGHTS):
        (folder / f"{partial}.partial").unlink(missing_ok=True)
