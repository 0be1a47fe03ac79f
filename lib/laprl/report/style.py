"""One look for every figure, at a paper's widths, saved with the same bytes each time."""

from collections.abc import Iterable, Mapping
from colorsys import hsv_to_rgb
from pathlib import Path
from typing import Any
from zlib import crc32

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from laprl.text import figure_text as plain
from laprl.text import markdown_text

COLUMN, PAGE = 3.25, 6.75
"""Inches, on a two-column page."""
STYLE: dict[Any, Any] = {
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize", "figure.labelsize"], 8),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 7),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    **{"axes.axisbelow": True, "grid.color": "0.92", "lines.linewidth": 1.1, "pdf.fonttype": 42},
}
FAMILIES = {
    "TD": {"PQN:S": "#222222", "PQN:S-2x": "#999999", "PQN:SA": "#0050c8", "PQN:SA-2x": "#56b4e9"},
    "Laplacian": {"L:S-BP": "#006b3c", "L:SA-BP": "#8fbf2a", "L:SA-UNI": "#7b3fbf"},
    "Fusion": {"F:S-BP": "#e69f00", "F:SA-BP": "#e377c2", "F:SA-UNI": "#c81e1e"},
    "Objective": {"AGDO": "#0072b2", "ALLO": "#d55e00", "GDO": "#009e73", "GGDO": "#cc79a7"},
}
FAMILIES["Objective"]["Rayleigh"] = "#8a1fa8"
DASHES = ["-", "--", ":", "-."]


def use_style() -> None:
    """Set matplotlib's defaults, whatever the user's matplotlibrc says."""
    mpl.rcdefaults()
    mpl.rcParams.update(STYLE)


def looks(methods: Iterable[str]) -> pd.DataFrame:
    """By method: its `color`, which depends on its name alone, its `group` and its `dashes`.

    A group is a family of the paper's methods, or up to four others, and fits one panel.
    """
    known = {
        name: (hue, group, "-") for group, own in FAMILIES.items() for name, hue in own.items()
    }
    names = list(dict.fromkeys(methods))
    rows: dict[str, Any] = {name: known[name] for name in known if name in names}
    for place, name in enumerate(name for name in names if name not in known):
        hue = hsv_to_rgb(crc32(name.encode()) % 360 / 360, 0.85, 0.75)
        rows[name] = mpl.colors.to_hex(hue), f"Others {place // 4 + 1}", DASHES[place % 4]
    table = pd.DataFrame(rows.values(), list(rows), ["color", "group", "dashes"])
    return table.rename(plain).rename_axis("method")


def labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their labels escaped, so that a figure draws them as they were written."""
    labels = rows.select_dtypes(object)
    return rows.assign(**labels.map(lambda cell: plain(cell) if isinstance(cell, str) else cell))


def draw(plot: Any, width: float, height: float) -> Figure:
    """A `seaborn.objects` plot, as a figure of exactly this size and in this style."""
    figure = plt.figure(figsize=(width, height), layout="constrained")
    theme = {key: mpl.rcParamsDefault[key] for key in plot.config.theme} | {"axes.grid": True}
    plot.theme(theme | STYLE).on(figure).plot()
    return figure


def add_key(axis: Any, colours: Mapping[str, Any], dashes: Any = None, **where: Any) -> None:
    """A legend of lines: by default, to the right of `axis`."""
    styles = [dashes[name] if dashes else "-" for name in colours]
    lines = [Line2D([], [], c=c, ls=s) for c, s in zip(colours.values(), styles, strict=True)]
    axis.legend(lines, list(colours), **where or {"loc": "center left", "bbox_to_anchor": (1, 0.5)})


def save(figure: Figure, path: Path, caption: str) -> None:
    """Write a PNG, and beside it a PDF and the caption as text. The figure stays open."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150, facecolor="white", metadata={"Software": None})
    figure.set_layout_engine("none")
    unsigned = dict.fromkeys(["Creator", "Producer", "CreationDate"])
    figure.savefig(path.with_suffix(".pdf"), metadata=unsigned)
    path.with_suffix(".txt").write_text(caption + "\n", encoding="utf-8", newline="\n")


def show(figure: Figure, stem: Path, caption: str) -> None:
    """Save the figure, and display it above its caption."""
    save(figure, path := Path(f"{stem}.png"), caption)
    display(Image(path, width=round(110 * figure.get_figwidth())), Markdown(markdown_text(caption)))
    plt.close(figure)
