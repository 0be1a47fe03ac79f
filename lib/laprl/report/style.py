"""One look for every figure, and saving that gives the same bytes each time."""

import textwrap
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

CAPTION_CHARACTERS_PER_INCH = 15


def use_style() -> None:
    """Set matplotlib's defaults, whatever the user's matplotlibrc says."""
    mpl.rcdefaults()
    mpl.rcParams.update(
        {
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "grid.color": "0.9",
            "legend.frameon": False,
            "figure.dpi": 100,
        }
    )


def plain(text: str) -> str:
    """Escape `text` so that matplotlib draws it as written, not as mathematics."""
    return text.replace("$", r"\$")


def save(figure: Figure, path: Path, caption: str) -> None:
    """Put `caption` (unescaped text) under the figure and save it. The figure stays open."""
    width = max(40, int(figure.get_figwidth() * CAPTION_CHARACTERS_PER_INCH))
    wrapped = "\n".join(textwrap.fill(line, width) for line in caption.splitlines())
    figure.text(0.01, -0.08 / figure.get_figheight(), plain(wrapped), va="top", size=8, c="0.25")
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"Software": None} if path.suffix == ".png" else None
    figure.savefig(path, dpi=100, bbox_inches="tight", facecolor="white", metadata=metadata)
