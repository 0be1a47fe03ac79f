"""Share one machine's cores and GPUs among many runs."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event
from typing import NamedTuple

from laprl.build.devices import NO_GPU_HINT, Gpu, find_gpus, unavailable
from laprl.launch import forks
from laprl.launch.execute import Outcome, execute, request_stop
from laprl.launch.progress import Display
from laprl.studies.jobs import Job
from laprl.studies.params import Executor

Chain = list[Job]
"""A run, followed by its Shapley analysis if it has one."""
BYTES_PER_RUN = 8 * 2**30
"""The GPU memory that is set aside for each run, unless `runs_per_gpu` says how many fit."""
log = logging.getLogger(__name__)


class Slot(NamedTuple):
    """A place for one run at a time."""

    threads: int
    gpu: str
    """The name of its GPU, which is empty if it has none."""
    devices: tuple[str, ...]
    """It takes the runs that ask for one of these devices, and prefers the earlier ones."""


def local_slots(
    chains: list[Chain], executor: Executor, cores: int, needs_gpu: bool = False
) -> list[Slot]:
    """Try this machine's GPUs, and make the slots for the chains.

    A run whose device is `auto` falls back on the CPU, unless the caller `needs_gpu`.
    """
    devices = Counter(chain[0].device for chain in chains)
    gpus, problems = forks.call(find_gpus) if devices.keys() - {"cpu"} else ([], [])
    offered = {"cpu", *(device for gpu in gpus for device in _devices_of(gpu))}
    for device in sorted(devices.keys() - offered):
        if device != "auto" or needs_gpu:
            raise unavailable(device, problems)
    outcome = "no run takes it" if gpus else "this trains ON THE CPU"
    for problem in problems:
        log.warning(f"{problem}, so {outcome}; {NO_GPU_HINT}")
    return slots(executor, devices, gpus, cores)


def slots(executor: Executor, devices: Counter[str], gpus: list[Gpu], cores: int) -> list[Slot]:
    """Divide the cores and GPUs among runs, which `devices` counts by the device they ask for.

    By default as many runs go at once as would without a GPU, so that a GPU only adds speed: the
    runs that it has no room for take the CPU. With `workers` or `runs_per_gpu` set, they wait.
    """
    workers = executor.workers or cores
    seats = _seats(executor, devices, gpus, workers)
    overflow = min(devices["auto"], devices.total() - devices["cpu"] - len(seats))
    if seats and (executor.workers or executor.runs_per_gpu):
        overflow = 0
    spare = max(workers - len(seats), 0)

    def share(runs_on_cpu: int) -> int:
        return max(cores // (len(seats) + min(runs_on_cpu, spare)), 1)

    on_cpu, taken = overflow + devices["cpu"], ("auto", "cpu") if overflow else ("cpu",)
    return [
        *(Slot(share(overflow), gpu.name, (*_devices_of(gpu), "cpu")) for gpu in seats),
        *(Slot(share(on_cpu), "", taken) for _ in range(min(on_cpu, spare))),
    ]


def run_locally(
    chains: list[Chain],
    free: list[Slot],
    display: Display,
    stop: Event,
    tick: Callable[[], None] = lambda: None,
) -> dict[Path, str]:
    """Run the chains in the `free` slots, and return the cause of each failure, by folder."""
    queues: defaultdict[str, deque[Chain]] = defaultdict(deque)
    for chain in chains:
        queues[chain[0].device].append(chain)
    running: dict[Future[Outcome], tuple[Chain, Slot, deque[Chain]]] = {}
    failures: dict[Path, str] = {}
    with ThreadPoolExecutor(len(free)) as threads:
        while running or (any(queues.values()) and not stop.is_set()):
            for slot in [] if stop.is_set() else sorted(free, key=lambda slot: not slot.gpu):
                if queue := next((queues[name] for name in slot.devices if queues[name]), None):
                    chain = queue.popleft()
                    free.remove(slot)
                    future = threads.submit(execute, chain[0], slot.threads, _shown(chain[0], slot))
                    running[future] = chain, slot, queue
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                (job, *rest), slot, queue = running.pop(future)
                free.append(slot)
                state, cause = future.result()
                if state == "busy":
                    display.say_once(f"another launcher has {job.label}")
                    queue.append([job, *rest])
                    time.sleep(0.2)
                elif state == "done":
                    display.ended(job, state)
                    queue.extendleft([rest] if rest else [])
                elif not (state == "stopped" and stop.is_set()):
                    failures[job.folder] = cause
                    display.failed([job, *rest])
            display.refresh([chain[0] for chain, *_ in running.values()])
            tick()
            if stop.is_set():
                display.say_once("stopping: each run finishes its round and saves it")
                time.sleep(0.1)  # An attempt on another launcher's run has ended by now.
                for future, (chain, *_) in running.items():
                    if not future.done():
                        request_stop(chain[0])
    return failures


def _shown(job: Job, slot: Slot) -> str | None:
    """Choose a run's CUDA_VISIBLE_DEVICES. None shows it every GPU, as `cuda:1` needs."""
    if ":" in job.device:
        return None
    return "" if job.device == "cpu" else slot.gpu


def _devices_of(gpu: Gpu) -> tuple[str, ...]:
    """List the values of the setting `device` that a GPU satisfies, the most particular first."""
    return f"cuda:{gpu.number}", "cuda", "auto"


def _seats(executor: Executor, devices: Counter[str], gpus: list[Gpu], workers: int) -> list[Gpu]:
    """List a GPU once for each run that it will hold at a time, filling the GPUs evenly."""
    named = [gpu for gpu in gpus if devices[f"cuda:{gpu.number}"]]
    others = [gpu for gpu in gpus if gpu not in named and (devices["cuda"] or devices["auto"])]
    given = executor.workers or executor.runs_per_gpu
    seats = [
        gpu
        for taken in range(workers)
        for gpu in named + others
        if taken < (given or max(gpu.free_bytes // BYTES_PER_RUN, 1))
    ]
    return seats[: min(devices.total() - devices["cpu"], max(workers, len(named)))]
