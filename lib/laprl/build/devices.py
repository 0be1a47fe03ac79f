"""Find the cores and GPUs that this machine offers, and choose the device of a run.

PyTorch is imported only by the functions that try a GPU, so that a launcher need not load it.
"""

import logging
import os
import shutil
import subprocess
from typing import NamedTuple

from laprl.envs.names import family
from laprl.settings.errors import UserError
from laprl.settings.kinds import PQNSettings

NO_GPU_HINT = "install a PyTorch built for this driver and card, or set device to cpu"
log = logging.getLogger(__name__)


class Gpu(NamedTuple):
    """A GPU on which PyTorch has run a kernel."""

    number: int
    """The N of `cuda:N`."""
    name: str
    """What CUDA_VISIBLE_DEVICES calls it."""
    free_bytes: int


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed_threads(share: int) -> int:
    """Limit a run's share of the cores to OMP_NUM_THREADS, if that is set."""
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(share, int(given) or share) if given.isdecimal() else share


def wanted_device(settings: PQNSettings) -> str:
    """Return the setting `device`, with `auto` turned into `cpu` for a small run.

    A run is small if a built-in encoder reads vectors or MinAtar's frames. Its steps are many tiny
    operations, which gain little from a GPU, and such runs would have to queue for it.
    """
    pictures = {
        "atari": True,
        "minatar": False,
        "grid": settings.world.pictures,
        "gym": settings.observation.layout != "flat",
    }[family(settings.env)]
    large = pictures or "encoder" in settings.plug_ins()
    tuned_for_gpu = settings.cuda_graphs or settings.precision == "tf32"
    return "cpu" if settings.device == "auto" and not (large or tuned_for_gpu) else settings.device


def choose_device(settings: PQNSettings) -> str:
    """Name the device that this process should train on, after trying it if it is a GPU."""
    wanted = wanted_device(settings)
    if wanted == "cpu":
        return wanted
    number = int(wanted.partition(":")[2] or 0)
    present = number < _count_gpus()
    problem = _try_kernel(number) if present else _driver_problem()
    if present and not problem:
        return "cuda" if wanted == "auto" else wanted
    # A run that was handed a GPU by name must not quietly spend days on the CPU.
    if wanted != "auto" or (problem and os.environ.get("CUDA_VISIBLE_DEVICES")):
        raise unavailable(wanted, [problem] if problem else [])
    if problem:
        log.warning(f"{problem}, so this runs ON THE CPU; {NO_GPU_HINT}")
    return "cpu"


def find_gpus() -> tuple[list[Gpu], list[str]]:
    """Return the GPUs that work, and a sentence about each one that does not.

    The calling process holds memory on every GPU afterwards, so it should end soon.
    """
    import torch

    names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    gpus, problems = [], [_driver_problem()]
    for number in range(_count_gpus()):
        if problem := _try_kernel(number):
            problems.append(problem)
        else:
            name = names[number] if names[0] else str(number)
            gpus.append(Gpu(number, name, torch.cuda.mem_get_info(number)[0]))
    return gpus, [problem for problem in problems if problem]


def unavailable(device: str, problems: list[str]) -> UserError:
    """Make the refusal of a run that needs a GPU and cannot have it."""
    cause = "; ".join(problems) or "PyTorch finds no such GPU"
    return UserError(f"device {device} is not available: {cause}; {NO_GPU_HINT}")


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _try_kernel(number: int) -> str | None:
    """Say why a GPU cannot compute. PyTorch also counts the cards that it has no kernels for."""
    import torch

    card = f"GPU {number}"
    try:
        card += f": {torch.cuda.get_device_name(number)}"
        torch.ones(1, device=f"cuda:{number}").add(1).item()
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        return _cannot_use(f"{card}; {reason}")
    return None


def _driver_problem() -> str | None:
    """Name the GPU that the driver lists, if PyTorch finds none at all."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or not shutil.which("nvidia-smi") or _count_gpus():
        return None
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    if listing.startswith("GPU") or "mismatch" in listing:
        return _cannot_use(listing.splitlines()[0].partition(" (UUID")[0])
    return None


def _cannot_use(card: str) -> str:
    import torch

    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "a CPU build"
    return f"PyTorch {torch.__version__}, {build}, cannot use this machine's GPU ({card})"
