"""Show a person at the keyboard how a run is doing."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from laprl.runs import store

DRAWN = ("game_score", "td_loss", "cosine", "reward", "effective_rank", "graph_term")


class Live:
    """One output of a cell, which is redrawn now and then. With nobody watching it does nothing."""

    def __init__(self) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        kernel = getattr(shell, "kernel", None)
        # Only a front end with a reader offers a keyboard. papermill does not.
        self._watched = kernel and kernel.get_parent().get("content", {}).get("allow_stdin")
        self._view: Any = None
        self._due, self._began = 0.0, time.monotonic()

    def show(self, make: Callable[[], Any], force: bool = False) -> None:
        """Display what `make` returns, seldom enough to take a twentieth of the time."""
        if self._watched and (force or time.monotonic() >= self._due):
            from IPython.display import display

            now = time.monotonic()
            self._view = self._view or display({"text/plain": "…"}, raw=True, display_id=True)
            self._view.update(make())
            self._due = now + max(2, 20 * (time.monotonic() - now))

    def time_left(self, done: int, left: int) -> timedelta:
        """Estimate the time for `left` more rounds, from the `done` ones since this was made."""
        return timedelta(seconds=round((time.monotonic() - self._began) * left / done))


def curves(folder: Path, title: str) -> Any:
    """Draw the main metrics of a run against its steps. Before the first row, give the title."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import EngFormatter

    rows = store.read_metrics(folder)
    if not (names := [name for name in DRAWN if rows and rows[-1].get(name) is not None]):
        return text(title)
    figure, axes = plt.subplots(
        1, len(names), figsize=(2.6 * len(names), 2.3), layout="constrained"
    )
    for axis, name in zip(np.atleast_1d(axes), names, strict=True):
        points = np.array([(row["step"], row.get(name)) for row in rows], float)
        axis.plot(*points.T, marker="." * (len(rows) < 9))
        axis.set(xlabel="steps", title=name.replace("_", " "))
        axis.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.suptitle(title)
    plt.close(figure)
    return figure


def text(line: str) -> Any:
    from IPython.display import Pretty

    return Pretty(line)
