"""Fan runs out over this machine's cores and GPUs."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event
from typing import NamedTuple

from laprl.build.devices import NO_GPU_HINT, cores, unusable_gpu, visible_gpus
from laprl.launch.execute import Outcome, execute, request_stop
from laprl.launch.progress import Display
from laprl.settings.errors import UserError
from laprl.studies.jobs import Job
from laprl.studies.params import Executor

Chain = list[Job]
log = logging.getLogger(__name__)


class Slot(NamedTuple):
    threads: int
    gpu: str | None


def slots(executor: Executor, chains: int, gpus: list[str], cores: int) -> list[Slot]:
    """Make a slot for each worker, dividing the cores among them."""
    automatic = min(len(gpus) * executor.runs_per_gpu, cores) or cores
    count = max(min(executor.workers or automatic, chains), 1)
    return [
        Slot(max(cores // count, 1), gpus[i % len(gpus)] if gpus else None) for i in range(count)
    ]


def lanes(executor: Executor, devices: list[str], gpus: list[str], cores: int) -> list[Slot]:
    """Make slots on the GPUs for the runs that can use them, and others for the rest."""
    for device in set(devices) - {"auto", "cpu"}:
        if int(device.partition(":")[2] or 0) >= len(gpus):
            cause = unusable_gpu() or f"PyTorch finds {len(gpus)} GPUs"
            raise UserError(f"device {device} is not available: {cause}; use auto or cpu")
    wanting = [device for device in devices if gpus and device != "cpu"]
    used = [gpu for gpu in gpus if any(fits(device, gpu, gpus) for device in set(wanting))]
    shared = slots(executor, len(wanting), used, cores) if wanting else []
    covered = {slot.gpu for slot in shared}
    named = {gpus[int(device[5:])] for device in wanting if ":" in device}
    shared += [shared[0]._replace(gpu=gpu) for gpu in sorted(named - covered)]
    if len(wanting) == len(devices):
        return shared
    left = max((executor.workers or cores) - len(shared), 1)
    beside = executor.model_copy(update={"workers": left})
    return shared + slots(beside, len(devices) - len(wanting), [], left if shared else cores)


def fits(device: str, gpu: str | None, gpus: list[str]) -> bool:
    """Say whether a run that asks for `device` may take a slot on `gpu`."""
    if device == "cpu" or not gpus:
        return gpu is None
    return gpu == gpus[int(device[5:])] if ":" in device else gpu is not None


def local_slots(chains: list[Chain], executor: Executor) -> tuple[list[Slot], list[str]]:
    """Return this machine's slots for the chains, and its GPUs."""
    devices = [chain[0].device for chain in chains]
    gpus = visible_gpus() if set(devices) != {"cpu"} else []
    free = lanes(executor, devices, gpus, cores())
    if "auto" in devices and (problem := unusable_gpu()):
        log.warning(f"{problem}, so this trains ON THE CPU; {NO_GPU_HINT}")
    return free, gpus


def run_locally(
    chains: list[Chain],
    free: list[Slot],
    gpus: list[str],
    display: Display,
    stop: Event,
    tick: Callable[[], None],
) -> dict[Path, str]:
    """Run the chains in order. The result gives the cause of each failure, by folder."""
    queue = deque(chains)
    running: dict[Future[Outcome], tuple[Chain, Slot]] = {}
    failures: dict[Path, str] = {}
    with ThreadPoolExecutor(len(free)) as threads:
        while running or (queue and not stop.is_set()):
            for slot in [] if stop.is_set() else list(free):
                suitable = (i for i, c in enumerate(queue) if fits(c[0].device, slot.gpu, gpus))
                if (place := next(suitable, None)) is not None:
                    chain = queue[place]
                    del queue[place]
                    free.remove(slot)
                    gpu = None if ":" in chain[0].device else slot.gpu  # cuda:1 counts them all.
                    running[threads.submit(execute, chain[0], slot.threads, gpu)] = chain, slot
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                (job, *rest), slot = running.pop(future)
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
                    for ended in (job, *rest):
                        display.ended(ended, "failed" if ended is job else "skipped")
            display.refresh([chain[0] for chain, _ in running.values()])
            tick()
            if stop.is_set():
                display.say_once("stopping: each run finishes its round and saves it")
                time.sleep(0.1)  # An attempt on another launcher's run has ended by now.
                for future, (chain, _) in running.items():
                    if not future.done():
                        request_stop(chain[0])
    return failures
