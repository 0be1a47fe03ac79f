"""Draw grid-world maps, and functions of their cells."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike, NDArray

WALL, GOAL = "0.55", "#00a13a"


def draw_map(
    axis: Axes,
    floor: NDArray[np.bool_],
    values: ArrayLike | None = None,
    goal: Sequence[int] | None = None,
    *,
    cmap: str = "RdBu_r",
    limits: tuple[float, float] | None = None,
    title: str | None = None,
) -> AxesImage:
    """Draw grey walls, one value for each free cell (row by row), and a border round the goal.

    The colours span `limits`, which by default are symmetric about zero.
    """
    cells = np.zeros(floor.sum()) if values is None else np.asarray(values, float)
    if cells.shape != (floor.sum(),):
        raise ValueError(f"values: expected shape ({floor.sum()},), got {cells.shape}")
    picture = np.full(floor.shape, np.nan)
    picture[floor] = cells
    largest = np.abs(np.nan_to_num(cells)).max() or 1.0
    low, high = limits or (-largest, largest)
    colours = mpl.colormaps[cmap].with_extremes(bad=WALL)
    image = axis.imshow(picture, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    if goal is not None:
        corner = goal[1] - 0.5, goal[0] - 0.5
        axis.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=GOAL, linewidth=1.5))
    axis.set(xticks=[], yticks=[], frame_on=False)
    if title is not None:
        axis.set_title(title)
    return image


def draw_features(
    floor: NDArray[np.bool_], rows: Mapping[str, ArrayLike], goal: Sequence[int] | None = None
) -> Figure:
    """Draw a labelled row of maps for each cells × d array, with the signs of the first row."""
    arrays = [np.asarray(values, float) for values in rows.values()]
    dim = arrays[0].shape[1]
    size = 1.15 * dim + 1.1, 1.15 * len(rows) + 0.3
    figure, axes = plt.subplots(len(rows), dim, figsize=size, layout="constrained", squeeze=False)
    for row, label, values in zip(axes, rows, arrays, strict=True):
        signs = np.where((values * arrays[0]).sum(0) < 0, -1, 1)
        for i, axis in enumerate(row):
            title = f"$u_{{{i + 1}}}$" if values is arrays[0] else None
            scaled = signs[i] * values[:, i] / (np.abs(values[:, i]).max() or 1)
            image = draw_map(axis, floor, scaled, goal, limits=(-1, 1), title=title)
        row[0].set_ylabel(label)
    figure.colorbar(image, ax=axes, label="value / largest", ticks=[-1, 0, 1], aspect=12, pad=0.01)
    return figure
