"""Locks of the operating system's. They end with their holder, so a killed run leaves none."""

import errno
import fcntl
import math
import tempfile
import time
from pathlib import Path
from typing import IO

from laprl.settings.errors import UserError


class BusyError(Exception):
    """Another process holds the lock."""


def lock(path: Path, wait: float = math.inf) -> IO[str]:
    """An open file that holds the lock on `path` until it is closed."""
    file, deadline = path.open("a"), time.monotonic() + wait
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        except OSError as error:
            busy = error.errno in (errno.EAGAIN, errno.EACCES)
            if not busy or time.monotonic() >= deadline:
                file.close()
                raise BusyError(path) if busy else _lockless(path.parent) from None
        time.sleep(0.05)


def require_locks(folder: Path) -> None:
    """Refuse a file system that has no locks, or that grants one lock twice."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".lock") as probe, lock(Path(probe.name)):
        try:
            lock(Path(probe.name), wait=0).close()
        except BusyError:
            return
    raise _lockless(folder)


def _lockless(folder: Path) -> UserError:
    return UserError(
        f"{folder} is on a file system without real locks (flock), so two launchers could write "
        "one run; use another disk, or have this one mounted with locks"
    )
