"""A run's curves, in its notebook."""

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython import get_ipython
from IPython.display import display

from laprl.text import figure_text


class LiveCurves:
    """Some of a run's metrics, and its time left. With nobody watching, `update` does nothing."""

    def __init__(self, run: Any, names: Iterable[str]) -> None:
        self._run, self._names = run, list(names)
        kernel = getattr(get_ipython(), "kernel", None)
        # Only a front end with a reader offers a keyboard. papermill does not.
        watched = kernel and kernel.get_parent().get("content", {}).get("allow_stdin")
        self._view = display({"text/plain": "…"}, raw=True, display_id=True) if watched else None
        self._due, self._first = 0.0, (0.0, 0.0)

    def update(self) -> None:
        done, now = self._run.progress, time.monotonic()
        if self._view is None or (now < self._due and done < 1):
            return
        before, then = self._first = self._first if self._due else (done, now)
        left = timedelta(seconds=round((now - then) * (1 - done) / (done - before or np.inf)))
        self._view.update(self.figure(f"{done:.0%}" + f", about {left} left" * bool(left)))
        self._due = now + max(2, 20 * (time.monotonic() - now))

    def figure(self, title: str = "") -> plt.Figure:
        rows = self._run.metrics()
        names = [name for name in self._names if rows and rows[-1].get(name) is not None]
        size = 2.6 * len(names) or 2.6, 2.3
        figure, axes = plt.subplots(1, len(names) or 1, figsize=size, layout="constrained")
        for axis, name in zip(np.atleast_1d(axes), names, strict=False):
            points = np.array([(row["step"], row.get(name)) for row in rows], float)
            axis.plot(*points.T, marker="." * (len(rows) < 9))
            axis.set(xlabel="steps", title=name.replace("_", " "))
        figure.suptitle(figure_text(title))
        plt.close(figure)
        return figure
