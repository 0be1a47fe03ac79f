"""Requests to stop a run. Its loop answers them between two rounds, so that no work is lost."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from laprl.settings.errors import UserError

PATIENCE = 10
"""Seconds after a first interrupt, from which on another one breaks off a round that hangs."""
requested = threading.Event()
"""Set by an interrupt, by a signal, or when the launcher has gone."""
unsaved = threading.Lock()
"""Held while a loop has work that its checkpoint lacks."""


class StoppedError(UserError):
    """The run was asked to stop. Its checkpoint is saved."""


@contextmanager
def deferred() -> Iterator[None]:
    """Wrap a loop, so that an interrupt only sets `requested`, and says so at once."""
    first: list[float] = []

    def interrupt(*_: object) -> None:
        if first and time.monotonic() - first[0] > PATIENCE:
            raise KeyboardInterrupt
        if not first:
            first.append(time.monotonic())
            print("Stopping as soon as this round is finished and saved.", flush=True)
        requested.set()

    main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, interrupt) if main else None
    try:
        with unsaved:
            yield
    finally:
        if main:
            signal.signal(signal.SIGINT, before)


def exit_once_saved(seconds: float) -> None:
    """Let the loop write its checkpoint, and then end the process. Call it from another thread."""
    requested.set()
    unsaved.acquire(timeout=seconds)
    os._exit(1)
