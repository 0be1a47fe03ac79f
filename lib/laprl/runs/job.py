"""A notebook's one parameter, `job`."""

import os
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from laprl.settings.errors import UserError, unknown

LAUNCHED = "LAPRL_LAUNCHED"
"""Set in the kernels that the commands start."""
FROM_LAUNCHER = ("launcher", "id", "commit")
_last: list[Mapping[str, Any]] = []


def read_job(job: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """`job` over the `defaults`, which name all that it may hold. None means the default.

    Jupyter starts a kernel in notebooks/. This moves it to the project's root, so that paths mean
    what they do in a shell there.
    """
    if not isinstance(job, Mapping):
        raise UserError(f"job must be a dict, with any of {', '.join(defaults)}")
    for key in job:
        if key not in (*defaults, *FROM_LAUNCHER):
            hint = ' A run\'s settings go inside job["settings"].' * ("settings" in defaults)
            raise UserError(f"job: {unknown('key', key, defaults)}{hint}")
    if LAUNCHED not in os.environ and Path.cwd().name == "notebooks":
        os.chdir("..")
    _last[:] = [deepcopy(job)]
    return defaults | {key: value for key, value in job.items() if value is not None}


def has_changed(job: Mapping[str, Any]) -> bool:
    """Whether its settings differ from those that were last read."""
    return bool(_last) and job.get("settings") != _last[0].get("settings")
