"""Pictures of a single run, shown inside its notebook."""

import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

from laprl.report.maps import draw_map
from laprl.report.style import plain

if TYPE_CHECKING:
    from laprl.envs.grid import GridWorld
    from laprl.laplacian.spectrum import Spectrum
    from laprl.study.inspection import Episode
    from laprl.study.run import Run

Rows = list[dict[str, Any]]
PQN_PANELS = ("game_score", "td_loss", "effective_rank", "graph_term", "cosine")
SHOWN = 6


class LiveCurves:
    """A run's curves and its time left, redrawn in place. With nobody watching it does nothing."""

    def __init__(self, run: "Run", names: Iterable[str]) -> None:
        self._run, self._names = run, list(names)
        kernel = getattr(get_ipython(), "kernel", None)
        # Only a front end with a reader offers a keyboard. papermill does not.
        watched = kernel and kernel.get_parent().get("content", {}).get("allow_stdin")
        self._view = display("starting", display_id=True) if watched else None
        self._due, self._first = 0.0, (run.progress, time.monotonic())

    def update(self) -> None:
        run, began = self._run, time.monotonic()
        if self._view is None or (began < self._due and run.progress < 1):
            return
        self._first = self._first if self._first[0] else (run.progress, began)
        title, gained = f"{run.progress:.0%}", run.progress - self._first[0]
        if gained > 0 and run.progress < 1:
            left = (began - self._first[1]) * (1 - run.progress) / gained
            title += f", about {timedelta(seconds=round(left))} left"
        figure = _curves(run.metrics(), self._names, title)
        self._view.update(figure)
        plt.close(figure)
        self._due = began + max(2, 20 * (time.monotonic() - began))


def plot_pqn_run(metrics: Rows, title: str, names: Iterable[str] = PQN_PANELS) -> None:
    _curves(metrics, names, title)
    plt.show()


def _curves(metrics: Rows, names: Iterable[str], title: str) -> Figure:
    names = list(names)
    names = [name for name in names if metrics and metrics[-1].get(name) is not None] or names[:1]
    figure, axes = plt.subplots(1, len(names), figsize=(3 * len(names), 2.8), squeeze=False)
    for axis, name in zip(axes[0], names, strict=True):
        axis.plot(_column(metrics, "step"), _column(metrics, name), marker="." * (len(metrics) < 9))
        axis.set(xlabel="steps", title=name.replace("_", " "))
    figure.suptitle(plain(title))
    figure.subplots_adjust(top=0.8, bottom=0.2, wspace=0.35)
    return figure


def plot_grid_run(metrics: Rows, world: "GridWorld", vectors: Any, truth: "Spectrum") -> None:
    """The scores over training, and the first features above the exact eigenvectors."""
    shown = min(SHOWN, vectors.shape[1] - 1)
    figure = plt.figure(figsize=(4 + 1.5 * shown, 3.2))
    ((left, right),) = figure.subfigures(1, 2, squeeze=False, width_ratios=[4, 1.5 * shown])
    axis = left.subplots(gridspec_kw={"bottom": 0.18})
    for name in ("cosine", "raw_cosine", "buffer_cosine"):
        axis.plot(_column(metrics, "step"), _column(metrics, name), label=name.replace("_", " "))
    axis.set_xlabel("steps")
    axis.legend()
    for index, (above, below) in enumerate(right.subplots(2, shown, squeeze=False).T, 1):
        learned, exact = vectors[:, index], truth.eigenvectors[:, index]
        sign = np.copysign(1, (truth.stationary * learned) @ exact)
        for panel, values, name in ((above, sign * learned, "learned"), (below, exact, "exact")):
            draw_map(panel, world.floor, values, world.goal)
            panel.set_title(f"{name} {index + 1}", fontsize=9)
    plt.show()


def save_gif(episode: "Episode", path: str | Path, frames_per_second: float = 15) -> Path:
    first, *rest = (Image.fromarray(frame) for frame in episode.frames)
    first.save(path, save_all=True, append_images=rest, duration=1000 / frames_per_second, loop=0)
    return Path(path)


def plot_episode(episode: "Episode") -> None:
    """Frames of a game, above its first Laplacian features and each branch's Shapley value."""
    panels: list[tuple[str, Any, Iterable[object]]] = []
    if episode.features is not None:
        features = episode.features[:, :SHOWN]
        panels.append(("Laplacian features", features, range(1, features.shape[1] + 1)))
    if episode.shapley is not None:
        panels.append(("Shapley value", episode.shapley, ["TD", "Laplacian"]))
    figure = plt.figure(figsize=(12, 2 + 2.2 * len(panels)), layout="constrained")
    grid = figure.add_gridspec(1 + len(panels), SHOWN)
    moments = np.linspace(0, len(episode.frames) - 1, SHOWN).astype(int)
    for column, step in enumerate(moments):
        axis = figure.add_subplot(grid[0, column], title=f"step {step}")
        axis.imshow(episode.frames[step], cmap="gray")
        axis.set_axis_off()
    for row, (title, values, labels) in enumerate(panels, 1):
        axis = figure.add_subplot(grid[row, :], xlabel="step", ylabel=title)
        axis.plot(values, label=[str(label) for label in labels])
        for step in moments:
            axis.axvline(step, color="0.8", linewidth=0.8, zorder=0)
        axis.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    plt.show()


def _column(metrics: Rows, name: str) -> Any:
    return np.array([row.get(name) for row in metrics], float)
