"""The commit, packages and machine that a result was made with."""

import platform
import re
import resource
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from laprl.runs import sources

PACKAGES = ("laprl", "torch", "numpy", "scipy", "gymnasium", "ale-py", "minatar")


def commit(folder: Path) -> str | None:
    """Return the checked-out commit, with `-dirty` after edits, or None outside a repository."""

    def git(*words: str) -> str:
        command = ["git", "-C", str(folder), *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    if not shutil.which("git") or not (head := git("rev-parse", "--verify", "--short=12", "HEAD")):
        return None
    # The pipeline itself rewrites these two.
    edits = git("diff", "--numstat", "HEAD", "--", ":/", ":/!results", ":/!dvc.lock")
    return f"{head}-dirty" if edits else head


def versions(earlier: Mapping[str, str]) -> dict[str, str]:
    """Return the versions of laprl's packages, and of those that the user's own modules import.

    A run that was resumed under other versions than the `earlier` ones names both.
    """
    found = {"python": platform.python_version()}
    found |= {name: now for name in (*PACKAGES, *_used_by_own_modules()) if (now := _version(name))}
    for name, before in earlier.items():
        now = found.get(name, before)
        found[name] = before if before.endswith(now) else f"{before}→{now}"
    return found


def machine(device: Any) -> dict[str, Any]:
    """Describe the hardware that this process runs on, and how much of it it takes."""
    import torch

    device = device or torch.device("cpu")
    gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "peak_memory_mb": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "device": str(device),
        "threads": torch.get_num_threads(),
        "hardware": processor() + gpu,
    }


def processor() -> str:
    """Name the CPU, and say if it lacks AVX-512, which changes its rounding but not its name."""
    import torch

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    lacks = "" if torch.backends.cpu.get_cpu_capability() == "AVX512" else " without AVX-512"
    return (named[1] if named else platform.machine()) + lacks


def _used_by_own_modules() -> list[str]:
    own = {str(path) for path in sources.recorder.seen if not path.is_relative_to(sources.PACKAGE)}
    spaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    values = [value for space in spaces if space.get("__file__") in own for value in space.values()]
    homes = (getattr(value, "__module__", getattr(value, "__name__", "")) for value in values)
    return sorted({str(home).partition(".")[0] for home in homes} - {"", "ale_py"})


@cache
def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
