"""Send runs to a Slurm cluster, through submitit.

The launcher only submits and watches. It reads what is done, failed or queued from the runs'
folders and from `squeue`, so it can be stopped and started again at any time.
"""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

import submitit

from laprl.launch import pool
from laprl.launch.pool import Chain
from laprl.launch.progress import Display
from laprl.runs import store
from laprl.runs.locks import lock
from laprl.settings.errors import UserError, one_line
from laprl.studies.jobs import Job
from laprl.studies.params import Executor, Slurm

Item = TypeVar("Item")
Options = dict[str, str | bool]
"""Options of sbatch by their long names. True stands for one that takes no value."""

POLL_SECONDS = 5
MAX_REQUEUES = 10_000
"""Pre-emptions can count as time-outs, so this must not be what ends a run."""
FILE_DELAY_POLLS = 6
"""A shared file system may show a job's last files some time after the job has left the queue."""
OF_AN_ALLOCATION = ("SLURM_", "SLURMD_", "SRUN_", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")
"""Variables that start so describe the launcher's own resources, and would mislead its jobs."""
OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
"""Variables that start so say how to reach Slurm, and stay."""
VARIABLE_OF = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE"}
"""The SBATCH_ variables that are not named after their option."""


class Task:
    """The work of one Slurm job. If the job is requeued, its runs go on from their checkpoints."""

    def __init__(self, chains: list[Chain], cores: int, needs_gpu: bool) -> None:
        self.chains, self.cores, self.needs_gpu = chains, cores, needs_gpu

    def __call__(self) -> None:
        # Slurm's warning is handled on the main thread, which must be free to wait for this one.
        self._stop, self._worker = Event(), Thread(target=self._work)
        self._worker.start()
        self._wait()

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Make every run save and stop. submitit calls this at Slurm's warning, and requeues."""
        self._stop.set()
        self._wait()
        return submitit.helpers.DelayedSubmission(Task(self.chains, self.cores, self.needs_gpu))

    def _wait(self) -> None:
        while self._worker.is_alive():  # Unlike a join, this is safe to enter again from a signal.
            time.sleep(0.2)

    def _work(self) -> None:
        chains = [left for chain in self.chains if (left := [j for j in chain if not j.done])]
        if not chains:
            return
        try:
            free = pool.local_slots(
                chains, Executor(workers=len(chains)), self.cores, self.needs_gpu
            )
        except UserError as error:
            for job, *_ in chains:
                store.write_record(job.folder / store.FAILURE, {"cause": str(error)})
            return
        display = Display([job for chain in chains for job in chain])
        pool.run_locally(chains, free, display, self._stop)


def require_accepted(chains: list[Chain], slurm: Slurm) -> None:
    """Ask Slurm whether it would take each kind of job, without submitting any."""
    for device in {chain[0].device for chain in chains} - {"auto", "cpu"}:
        if int(device.partition(":")[2] or 0) >= slurm.gpus:
            raise UserError(f"device {device} needs more GPUs than slurm.gpus, {slurm.gpus}")
    if not shutil.which("sbatch"):
        raise UserError("executor.kind is slurm, but there is no sbatch on this machine")
    queued = _queued() or set()  # A full queue must not stop a launcher that only comes to watch.
    for options, alike in _by_options([c for c in chains if _job_id(c) not in queued], slurm):
        words = [f"--{name}" if v is True else f"--{name}={v}" for name, v in options.items()]
        with _clean_environment(options):
            command = ["sbatch", "--test-only", "--wrap=true", *words]
            answer = subprocess.run(command, capture_output=True, text=True)
        if answer.returncode:
            raise UserError(
                f"Slurm would refuse {alike[0][0].label}: {one_line(answer.stderr)} "
                f"(executor.slurm asks for {' '.join(words)})"
            )


def options_for(job: Job, slurm: Slurm) -> Options:
    """Return the sbatch options of the Slurm job that trains `job`."""
    on_cpu = job.device == "cpu"
    own = slurm.options
    if on_cpu:
        own = {name: value for name, value in own.items() if "gpu" not in name} | slurm.cpu_options
    gpus = ":".join(filter(None, ["gpu", slurm.gpu_type, str(slurm.gpus)]))
    replaced = on_cpu or own.keys() & Slurm.GPU_COUNTS
    resources = [gpus if slurm.gpus and not replaced else None, own.get("gres")]
    memory = None if any(name.startswith("mem-per-") for name in own) else slurm.memory_gb
    options = {
        "job-name": "laprl",
        "partition": (on_cpu and slurm.cpu_partition) or slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
        "constraint": slurm.constraint,
        "time": str(slurm.minutes),
        "ntasks": "1",
        "cpus-per-task": str((on_cpu and job.settings.threads) or slurm.cpus),
        "mem": memory and f"{round(memory * 1024)}M",
        "requeue": True,
        **own,
        "gres": ",".join(str(resource) for resource in resources if resource),
    }
    return {
        name: value if value is True else str(value) for name, value in options.items() if value
    }


def run_on_slurm(
    chains: list[Chain],
    executor: Executor,
    logs: Path,
    display: Display,
    stop: Event,
    tick: Callable[[], None],
) -> dict[Path, str]:
    """Submit the chains that are not queued yet, and wait for all of them.

    The result gives the cause of each failure, by folder.
    """
    logs.mkdir(parents=True, exist_ok=True)
    with lock(logs / store.CLAIM):
        _submit_missing(chains, executor, logs, display, stop)
    failures: dict[Path, str] = {}
    waiting = {chain[-1].folder: list(chain) for chain in chains}
    ids = {chain[-1].folder: _job_id(chain) for chain in chains}
    absences = dict.fromkeys(waiting, 0)
    while waiting and not stop.wait(POLL_SECONDS):
        queued = _queued()
        for key, chain in list(waiting.items()):
            while chain and chain[0].done:
                display.ended(chain.pop(0), "done")
            absences[key] = 0 if queued is None or ids[key] in queued else absences[key] + 1
            if not chain:
                del waiting[key]
            elif cause := _cause(chain[0], absences[key], ids[key], logs):
                failures[chain[0].folder] = cause
                display.failed(waiting.pop(key))
        display.refresh([chain[0] for chain in waiting.values()])
        tick()
    if waiting:
        display.say("the jobs stay in Slurm's queue; `scancel --name laprl` would end them")
    return failures


def _submit_missing(
    chains: list[Chain], executor: Executor, logs: Path, display: Display, stop: Event
) -> None:
    slurm, queued = executor.slurm, _queued()
    if queued is None:
        raise UserError("squeue fails, so it is not known which runs are queued; try again")
    new = [chain for chain in chains if _job_id(chain) not in queued and not chain[-1].done]
    arrays = []
    for options, alike in _by_options(new, slurm):
        needs_gpu = alike[0][0].device != "cpu" and slurm.gpus > 0
        groups = _batched(alike, executor.runs_in_a_job() if needs_gpu else 1)
        tasks = [Task(group, int(options["cpus-per-task"]), needs_gpu) for group in groups]
        arrays += [(options, array) for array in _batched(tasks, slurm.array_size)]
    count, old = sum(len(array) for _, array in arrays), len(chains) - len(new)
    display.say(f"submitting {count} jobs for {len(new)} runs; {old} runs are queued already")

    # Slurm caps each array alone, so under a cap an array waits for all the earlier ones.
    earlier = {job.partition("_")[0] for job in queued}
    earlier -= {os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_ARRAY_JOB_ID")}  # Itself.
    for options, array in arrays:
        if stop.is_set():
            return
        if slurm.max_jobs and earlier:
            waits = [options.get("dependency"), ":".join(["afterany", *sorted(earlier)])]
            options = options | {"dependency": ",".join(str(wait) for wait in waits if wait)}
        earlier.add(_submit(array, options, slurm, logs))


def _submit(tasks: list[Task], options: Options, slurm: Slurm, logs: Path) -> str:
    """Submit one array, note its jobs in the runs' folders, and return the array's id."""
    executor = submitit.SlurmExecutor(logs, MAX_REQUEUES)
    executor.update_parameters(
        job_name=options["job-name"],
        time=slurm.minutes,
        signal_delay_s=slurm.warning_seconds,
        array_parallelism=slurm.max_jobs or len(tasks),
        setup=slurm.setup,
        wckey=None,  # A cluster that checks these keys would refuse submitit's own.
        # Some releases of srun do not inherit this, and then bind every thread to one core.
        srun_args=[f"--cpus-per-task={options['cpus-per-task']}"],
        # submitit quotes each value, but sbatch reads a backslash as an escape even in quotes.
        additional_parameters={
            name: value.replace("\\", "\\\\") if isinstance(value, str) else value
            for name, value in options.items()
            if name != "job-name"
        },
    )
    for job in (job for task in tasks for chain in task.chains for job in chain):
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / store.FAILURE).unlink(missing_ok=True)
    try:
        with _clean_environment(options):
            submitted = executor.submit_array(tasks)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(
            f"Slurm refused {len(tasks)} jobs: {one_line(error)}; any earlier ones stay queued, "
            "and the same command submits the rest"
        ) from None
    for task, slurm_job in zip(tasks, submitted, strict=True):
        for chain in task.chains:
            store.write_record(chain[-1].folder / store.SLURM, {"job": slurm_job.job_id})
    return submitted[0].job_id.partition("_")[0]


@contextmanager
def _clean_environment(options: Options) -> Iterator[None]:
    """Hide the variables that a job must not inherit, and those that would override `options`."""
    names = (VARIABLE_OF.get(name, name).upper().replace("-", "_") for name in options)
    unwanted = (*OF_AN_ALLOCATION, *(f"SBATCH_{name}" for name in names))
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name.startswith(unwanted) and not name.startswith(OF_THE_CLUSTER)
    }
    try:
        yield
    finally:
        os.environ.update(hidden)


def _by_options(chains: list[Chain], slurm: Slurm) -> list[tuple[Options, list[Chain]]]:
    """Group the chains that ask Slurm for the same, and so can be in one array."""
    groups: dict[tuple[tuple[str, str | bool], ...], list[Chain]] = {}
    for chain in chains:
        groups.setdefault(tuple(options_for(chain[0], slurm).items()), []).append(chain)
    return [(dict(options), alike) for options, alike in groups.items()]


def _batched(items: list[Item], size: int) -> Iterator[list[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _job_id(chain: Chain) -> str:
    record = chain[-1].folder / store.SLURM
    return store.read_record(record)["job"] if record.exists() else ""


def _queued() -> set[str] | None:
    """Return the ids of this user's laprl jobs, or None if the controller does not answer."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run([*command, "--name=laprl"], capture_output=True, text=True)
    return None if answer.returncode else {job for job in answer.stdout.split() if job[0].isdigit()}


def _cause(job: Job, absences: int, job_id: str, logs: Path) -> str | None:
    """Say why an unfinished run has failed, once its job has been missing from the queue."""
    if absences and (job.folder / store.FAILURE).exists():
        return str(store.read_record(job.folder / store.FAILURE)["cause"])
    if absences >= FILE_DELAY_POLLS:
        return f"Slurm job {job_id} ended without a result; its log is in {logs}"
    return None
