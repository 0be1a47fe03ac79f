"""Locks of the operating system's. They end with their holder, so a killed run leaves none."""

import fcntl
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, UnixFileLock

from laprl.settings.errors import UserError


def lock(path: Path, wait: float = -1) -> BaseFileLock:
    """Return the lock on `path`. Acquiring it raises `Timeout` after `wait` seconds."""
    return UnixFileLock(path, timeout=wait, thread_local=False)


def require_locks(folder: Path) -> None:
    """Refuse a file system that has no locks, or that grants one lock twice."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.NamedTemporaryFile(dir=folder) as first,
        Path(first.name).open("wb") as second,
        suppress(OSError),
    ):
        fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
    raise UserError(
        f"{folder} is on a file system without real locks (flock), so two launchers could write "
        "one run; use another disk, or have this one mounted with locks"
    )
