"""Turn Ctrl-C and SIGTERM into a flag, so that a launcher can stop in good order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event


@contextmanager
def interruptions() -> Iterator[Event]:
    """Give an event that the first signal sets. A second Ctrl-C ends the launcher at once.

    Its kernels then still finish their rounds and save them.
    """
    stop = Event()

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
