"""What this machine offers a run. PyTorch is loaded only if there may be a GPU."""

import os
import shutil
import subprocess

NO_GPU_HINT = "install a PyTorch built for this driver and card, or --set device=cpu"


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed_threads(share: int) -> int:
    """A run's share of the cores, or OMP_NUM_THREADS if that is less."""
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(share, int(given) or share) if given.isdecimal() else share


def visible_gpus() -> list[str]:
    """The GPUs that PyTorch can use, as CUDA_VISIBLE_DEVICES names them."""
    if not shutil.which("nvidia-smi"):
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def unusable_gpu() -> str | None:
    """A sentence about the GPU that this machine has and PyTorch cannot use, if there is one."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    if visible_gpus() or not (listing.startswith("GPU") or "mismatch" in listing):
        return None
    import torch

    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "a CPU build"
    card = listing.splitlines()[0].partition(" (UUID")[0]
    return f"PyTorch {torch.__version__}, {build}, cannot use this machine's GPU ({card})"
