"""Keep the code that a run's folder names, or holds, from running until the user trusts it."""

import os
import pkgutil
import sys
from pathlib import Path
from typing import Literal

from laprl.runs import sources, store
from laprl.settings.errors import UserError

Trust = bool | Literal["modules"]
"""A study gives "modules" for its own runs: params.yaml names the same modules, and no graphs."""


def require_module(folder: Path, role: str, name: str, trust: Trust) -> None:
    """Refuse the plug-in `module:Name` of a stored run, unless the caller has it already."""
    if not (trust or _is_the_callers(role, name)):
        raise refusal(folder, f"its {role} {name}, by importing {name.partition(':')[0]}")


def refusal(folder: Path, what: str) -> UserError:
    return UserError(
        f"opening {folder} would run {what}. If you trust that code, give trust=True to load_run "
        "or in the notebook's job, or set `trust: true` in the study"
    )


def stamp(folder: Path) -> list[list[int]]:
    """Describe a run's graphs by their place on the disk, which no copy of them can keep."""
    found = (path.stat() for path in sorted(folder.glob(store.GRAPH.format("*"))))
    return [[status.st_uid, status.st_ino, status.st_ctime_ns] for status in found]


def exported_here(folder: Path) -> bool:
    """Say whether this user's own training wrote the run's graphs, in the place where they are."""
    now, written = stamp(folder), folder / store.STAMP
    mine = all(owner == os.getuid() for owner, *_ in now)
    return mine and written.exists() and store.read_record(written)["graphs"] == now


def _is_the_callers(role: str, name: str) -> bool:
    if name.partition(":")[0] not in sys.modules:
        return False
    if role == "environment":  # Its module is only imported, and registers the name.
        return True
    from torch import nn

    # An encoder is called with options from the folder, so it must not be just any function.
    try:
        maker = pkgutil.resolve_name(name)
    except AttributeError:
        return False
    home = getattr(sys.modules.get(getattr(maker, "__module__", "")), "__file__", None)
    own = home is not None and not home.startswith((*sources.INSTALLED, str(sources.PACKAGE)))
    return own or (isinstance(maker, type) and issubclass(maker, nn.Module))
