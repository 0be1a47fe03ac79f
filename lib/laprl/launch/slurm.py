"""Fan runs out over Slurm, through submitit.

The launcher only submits and watches. What is done, failed or queued is read from the runs'
folders and from `squeue`, so it can be stopped and started again at any time.
"""

import getpass
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread
from typing import Any

import submitit

from laprl.build.devices import NO_GPU_HINT, unusable_gpu
from laprl.launch.execute import execute, request_stop
from laprl.launch.progress import Display
from laprl.runs import store
from laprl.runs.locks import lock
from laprl.settings.errors import UserError, one_line
from laprl.studies.jobs import Job
from laprl.studies.params import Slurm

POLL_SECONDS = 5
MAX_REQUEUES = 10_000
"""Pre-emptions can count as time-outs, so this must not be what ends a run."""
FILE_DELAY_POLLS = 6
"""A shared file system may show a job's last files some time after the job has left the queue."""


class Task:
    """What one Slurm job runs: a chain of runs, which a requeued job resumes."""

    def __init__(self, chain: list[Job], threads: int, gpu: bool = False) -> None:
        self.chain, self.threads, self.gpu = chain, threads, gpu

    def __call__(self) -> None:
        # Slurm's warning is handled on the main thread, which must be free to wait for this one.
        self._stop = Event()
        self._worker = Thread(target=self._work)
        self._worker.start()
        while self._worker.is_alive():
            time.sleep(0.2)

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """submitit calls this at a time-out or pre-emption, and then requeues the job."""
        self._stop.set()
        while self._worker.is_alive():
            for job in self.chain:
                if not job.done:
                    request_stop(job)
            time.sleep(0.2)
        return submitit.helpers.DelayedSubmission(Task(self.chain, self.threads, self.gpu))

    def _work(self) -> None:
        if self.gpu and (problem := unusable_gpu()):  # Nobody would see a warning here.
            job = next((job for job in self.chain if not job.done), self.chain[-1])
            store.write_record(job.folder / store.FAILURE, {"cause": f"{problem}; {NO_GPU_HINT}"})
            return
        for job in self.chain:
            state = "busy"
            while state == "busy" and not self._stop.wait(0.2):
                state = execute(job, self.threads).state
            if state != "done":
                return


def run_on_slurm(
    chains: list[list[Job]],
    slurm: Slurm,
    logs: Path,
    display: Display,
    stop: Event,
    tick: Callable[[], None],
) -> dict[Path, str]:
    """Submit the chains that are not queued yet, and wait. The result is as `run_locally`'s."""
    if not shutil.which("sbatch"):
        raise UserError("executor.kind is slurm, but there is no sbatch on this machine")
    logs.mkdir(parents=True, exist_ok=True)
    with lock(logs / store.CLAIM):
        queued = _queued()
        if queued is None:
            raise UserError("squeue fails, so it is not known which runs are queued; try again")
        ids = {chain[-1].folder: _job_id(chain) for chain in chains}
        new = [c for c in chains if ids[c[-1].folder] not in queued and not c[-1].done]
        display.say(f"submitting {len(new)} jobs; {len(chains) - len(new)} are queued already")
        asked = [requirements(chain[0], slurm) for chain in new]
        for needs in dict.fromkeys(asked):
            alike = [chain for chain, own in zip(new, asked, strict=True) if own == needs]
            for start in range(0, len(alike), slurm.array_size):
                if not stop.is_set():
                    ids |= _submit(alike[start : start + slurm.array_size], slurm, logs)

    failures: dict[Path, str] = {}
    waiting = {chain[-1].folder: list(chain) for chain in chains}
    absences = dict.fromkeys(waiting, 0)
    while waiting and not stop.wait(POLL_SECONDS):
        queued = _queued()
        for key, chain in list(waiting.items()):
            while chain and chain[0].done:
                display.ended(chain.pop(0), "done")
            absences[key] = 0 if queued is None or ids[key] in queued else absences[key] + 1
            if (
                chain
                and absences[key]
                and (cause := _cause(chain[0], absences[key], ids[key], logs))
            ):
                failures[chain[0].folder] = cause
                for position, job in enumerate(chain):
                    display.ended(job, "skipped" if position else "failed")
                chain.clear()
            if not chain:
                del waiting[key]
        display.refresh([chain[0] for chain in waiting.values()])
        tick()
    if waiting:
        display.say("the jobs stay in Slurm's queue; `scancel --name laprl` would end them")
    return failures


def requirements(job: Job, slurm: Slurm) -> tuple[str | None, int, int]:
    """The partition, GPUs and cores to ask for. A grid run takes no GPU, and few cores."""
    if job.device != "cpu":
        return slurm.partition, slurm.gpus, slurm.cpus
    cpus = job.settings.threads or slurm.cpus if job.kind == "grid" else slurm.cpus
    return slurm.cpu_partition or slurm.partition, 0, cpus


def _submit(chains: list[list[Job]], slurm: Slurm, logs: Path) -> dict[Path, str]:
    executor = submitit.SlurmExecutor(logs, MAX_REQUEUES, python=shlex.quote(sys.executable))
    partition, gpus, cpus = requirements(chains[0][0], slurm)
    options: dict[str, Any] = {
        "partition": partition,
        "account": slurm.account,
        "gres": gpus and f"gpu:{gpus}",
        "mem": slurm.memory_gb and f"{round(slurm.memory_gb * 1024)}M",
        "setup": slurm.setup,
    }
    executor.update_parameters(
        job_name="laprl",
        time=slurm.minutes,
        cpus_per_task=cpus,
        signal_delay_s=slurm.warning_seconds,
        array_parallelism=len(chains),
        additional_parameters={"requeue": True},
        **{name: value for name, value in options.items() if value},
    )
    for job in (job for chain in chains for job in chain):
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / store.FAILURE).unlink(missing_ok=True)
    try:
        submitted = executor.submit_array([Task(chain, cpus, gpus > 0) for chain in chains])
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {one_line(error)}") from None
    for chain, task in zip(chains, submitted, strict=True):
        store.write_record(chain[-1].folder / store.SLURM, {"job": task.job_id})
    return {chain[-1].folder: task.job_id for chain, task in zip(chains, submitted, strict=True)}


def _job_id(chain: list[Job]) -> str:
    record = chain[-1].folder / store.SLURM
    return store.read_record(record)["job"] if record.exists() else ""


def _queued() -> set[str] | None:
    """The ids of this user's jobs, or None if the controller does not answer."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run([*command, "--name=laprl"], capture_output=True, text=True)
    return None if answer.returncode else set(answer.stdout.split())


def _cause(job: Job, absences: int, job_id: str, logs: Path) -> str | None:
    if (job.folder / store.FAILURE).exists():
        return str(store.read_record(job.folder / store.FAILURE)["cause"])
    if absences >= FILE_DELAY_POLLS:
        return f"Slurm job {job_id} ended without a result; its log is in {logs}"
    return None
