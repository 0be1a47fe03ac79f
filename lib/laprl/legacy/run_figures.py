"""Pictures of a single run, shown inside its notebook."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from laprl.report.maps import draw_map
from laprl.report.style import plain

if TYPE_CHECKING:
    from laprl.envs.grid import GridWorld
    from laprl.laplacian.spectrum import Spectrum
    from laprl.study.inspection import Episode

Rows = list[dict[str, Any]]
PQN_PANELS = ("game_score", "td_loss", "effective_rank", "graph_term", "cosine")
SHOWN = 6


def plot_pqn_run(metrics: Rows, title: str) -> None:
    names = [name for name in PQN_PANELS if metrics[-1].get(name) is not None]
    figure, axes = plt.subplots(1, len(names), figsize=(3 * len(names), 2.8), squeeze=False)
    for axis, name in zip(axes[0], names, strict=True):
        axis.plot(_column(metrics, "step"), _column(metrics, name))
        axis.set(xlabel="steps", title=name.replace("_", " "))
    figure.suptitle(plain(title))
    figure.subplots_adjust(top=0.8, bottom=0.2, wspace=0.35)
    plt.show()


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
