"""Fan runs out over this machine's cores and GPUs."""

import os
import shutil
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event
from typing import NamedTuple

from laprl.launch.execute import Outcome, execute, request_stop
from laprl.launch.progress import Display
from laprl.pipeline.cost import core_seconds
from laprl.pipeline.params import Executor
from laprl.pipeline.plan import Job
from laprl.study.provenance import cores


class Slot(NamedTuple):
    threads: int
    gpu: str | None


def slots(executor: Executor, chains: int, gpus: list[str], cores: int) -> list[Slot]:
    """One for each worker. Their threads add up to no more than the cores, unless told to."""
    automatic = min(len(gpus) * executor.runs_per_gpu, cores) or cores
    count = max(min(executor.workers or automatic, chains), 1)
    return [
        Slot(max(cores // count, 1), gpus[i % len(gpus)] if gpus else None) for i in range(count)
    ]


def visible_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):  # Saves importing PyTorch.
        return []
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def run_locally(
    chains: list[list[Job]], executor: Executor, display: Display, stop: Event
) -> dict[Path, str]:
    """Run the chains, longest first. The result gives the cause of each failure, by folder."""
    queue = deque(sorted(chains, key=lambda chain: -sum(map(core_seconds, chain))))
    # A run that names its device is not moved.
    named = any(getattr(chain[0].settings, "device", "auto") != "auto" for chain in chains)
    free = slots(executor, len(chains), [] if named else visible_gpus(), cores())
    running: dict[Future[Outcome], tuple[list[Job], Slot]] = {}
    failures: dict[Path, str] = {}
    announced: set[Path] = set()
    with ThreadPoolExecutor(len(free)) as threads:
        while running or (queue and not stop.is_set()):
            while queue and free and not stop.is_set():
                chain, slot = queue.popleft(), free.pop()
                running[threads.submit(execute, chain[0], *slot)] = chain, slot
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                (job, *rest), slot = running.pop(future)
                free.append(slot)
                state, cause = future.result()
                if state == "busy":
                    if job.folder not in announced:
                        display.say(f"another launcher has {job.label}")
                        announced.add(job.folder)
                    queue.append([job, *rest])
                    time.sleep(0.2)
                elif state == "done":
                    display.ended(job, state)
                    queue.extendleft([rest] if rest else [])
                elif not (state == "stopped" and stop.is_set()):
                    failures[job.folder] = cause
                    for ended in (job, *rest):
                        display.ended(ended, "failed" if ended is job else "skipped")
            active = [chain[0] for chain, _ in running.values()]
            display.refresh(active)
            if stop.is_set():
                time.sleep(0.1)  # An attempt on another launcher's run has ended by now.
                for future, (chain, _) in running.items():
                    if not future.done():
                        request_stop(chain[0])
    return failures
