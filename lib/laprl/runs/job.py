"""A notebook's one parameter, `job`, and the preparation that every notebook starts with."""

import ctypes
import os
import platform
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from laprl.settings.errors import UserError, unknown

LAUNCHED = "LAPRL_LAUNCHED"
"""Set in the kernels that the commands start."""
WAITING = {"OMP_WAIT_POLICY": "PASSIVE"}
"""A thread that spins starves the one it waits for, once any other process wants a core."""
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
_last: list[Mapping[str, Any]] = []


def read_job(job: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """Return `job` over the `defaults`, which name all that it may hold. None means the default.

    Jupyter starts a kernel in notebooks/. This moves it to the project's root, so that paths mean
    what they do in a shell there. Call it before importing PyTorch, whose threads it sets up.
    """
    if not isinstance(job, Mapping):
        raise UserError(f"job must be a dict, with any of {', '.join(defaults)}")
    for key in job:
        if key not in (*defaults, "launcher"):
            hint = ' A run\'s settings go inside job["settings"].' * ("settings" in defaults)
            raise UserError(f"job: {unknown('key', key, defaults)}{hint}")
    if LAUNCHED not in os.environ and Path.cwd().name == "notebooks":
        os.chdir("..")
    os.environ.update(WAITING | dict(os.environ))
    if "settings" in defaults:
        _prepare_training()
    _last[:] = [deepcopy(job)]
    return defaults | {key: value for key, value in job.items() if value is not None}


def require_read(job: Mapping[str, Any]) -> None:
    """Refuse a job whose settings were edited after the notebook read them."""
    if _last and job.get("settings") != _last[0].get("settings"):
        raise UserError("job has changed: run again from the cell under “Settings”")


def _prepare_training() -> None:
    from laprl.runs.sources import recorder

    recorder.start()
    if platform.libc_ver()[0] == "glibc":
        # By default it returns each large temporary to the system, and has to fault it in again.
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**30)
    from laprl.envs.vector import seed_globals

    seed_globals(0)  # A user's module may draw random numbers as it is imported.
