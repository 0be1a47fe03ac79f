"""Give figures their default theme, their widths, and the colours of methods."""

from collections.abc import Iterable
from colorsys import hsv_to_rgb
from itertools import cycle
from typing import Any
from zlib import crc32

import matplotlib as mpl
import pandas as pd
import seaborn.objects as so

from laprl.text import figure_text

COLUMN, PAGE = 3.25, 6.75
"""The widths of a column and of a two-column page, in inches."""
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
}
METHODS = {name: colour for family in FAMILIES.values() for name, colour in family.items()}
VARIANTS = {"AGDO": "#0072b2", "ALLO": "#d55e00", "GDO": "#009e73", "GGDO": "#cc79a7"}
VARIANTS |= {
    "Rayleigh": "#8a1fa8",
    "wide": "#222222",
    "whitened": "#777777",
    "untrained": "#bbbbbb",
}
SPARE = ["#332288", "#e69f00", "#117733", "#cc3377", "#56b4e9", "#8c510a", "#222222", "#9acd32"]
SPARE += ["#e41a1c", "#44aa99", "#b39ddb", "#999999"]
DASHES = ["-", (4, 1.5), (1, 1), (4, 1, 1, 1), (2, 2), (7, 1), (1, 2.5), (3, 1, 1, 1, 1, 1)]


def use_style() -> None:
    """Set the defaults of matplotlib and seaborn.objects. A plot's own theme overrides them."""
    mpl.rcdefaults()
    mpl.rcParams.update(STYLE)
    grid = {"axes.grid": True, "figure.figsize": (PAGE, 2.5)}
    so.Plot.config.theme.update({**mpl.rcParamsDefault, **STYLE, **grid})


def labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """Escape the labels in `rows`, so that a figure draws them as they were written."""
    labels = rows.select_dtypes(object)
    return rows.assign(**labels.map(lambda x: figure_text(x) if isinstance(x, str) else x))


def method_colours(methods: Iterable[str]) -> dict[str, Any]:
    """Give each method a colour that depends on its name alone, as a scale for `labelled` rows."""
    hues = {name: hsv_to_rgb(crc32(name.encode()) % 360 / 360, 0.85, 0.75) for name in methods}
    return {figure_text(name): METHODS.get(name, hue) for name, hue in hues.items()}


def method_dashes(methods: Iterable[str]) -> dict[str, Any]:
    """Give the paper's methods solid lines and others dashes, since their colours may be alike."""
    dashes = cycle(DASHES)
    return {figure_text(m): "-" if m in METHODS else next(dashes) for m in dict.fromkeys(methods)}


def variant_colours(variants: Iterable[str]) -> dict[str, Any]:
    """Give objectives and controls their fixed colours, and other variants the spare ones."""
    spare = cycle(SPARE)
    return {figure_text(v): VARIANTS.get(v) or next(spare) for v in dict.fromkeys(variants)}


def by_family(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort and escape rows of methods, and add a `family` of at most five, which fits one panel.

    The paper's three families come first, and a variant such as "F:S-BP (control)" joins its
    method's family. With four methods or fewer, all share a nameless one.
    """
    present = list(rows["method"].unique())
    methods = [m for m in METHODS if m in present] + [m for m in present if m not in METHODS]
    titles = {name: title for title, own in FAMILIES.items() for name in own}
    family = {}
    for title in [*FAMILIES, "Others"]:
        members = [m for m in methods if titles.get(m.partition(" (")[0], "Others") == title]
        for place, name in enumerate(members):
            family[name] = f"{title} {place // 5 + 1}" if members[5:] else title
    order = pd.DataFrame({"method": list(family), "family": list(family.values())})
    return labelled((order if methods[4:] else order.assign(family="")).merge(rows))


def sweep_axis(rows: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """Prepare one setting's rows of a sweep for a figure, and choose the scale for its values."""
    if any(isinstance(value, str) for value in rows["at"]):
        return labelled(rows.astype({"at": str})), so.Nominal()
    rows = labelled(rows.astype({"at": float}))
    if 0 < 10 * rows["at"].min() <= rows["at"].max():
        return rows, "log"
    return rows, so.Continuous().tick(upto=3)  # More ticks would overlap if the numbers are long.
