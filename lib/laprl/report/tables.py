"""Write a table as CSV, Markdown and LaTeX, in which users' labels stay text."""

from collections.abc import Callable

import pandas as pd

from laprl.text import latex_text, markdown_text, spreadsheet_text

COLUMN_CHARACTERS = 55
"""A table with longer rows spans both columns of a two-column page."""
LATEX = r"""\begin{%(kind)s}\centering\small\setlength\tabcolsep{4pt}
\caption{%(caption)s}\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%(tabular)s}\end{%(kind)s}
"""


def as_csv(frame: pd.DataFrame) -> str:
    """Write `frame` without its index, to ten significant figures."""
    safe = frame.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    safe = safe.rename(columns=lambda name: spreadsheet_text(str(name)))
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def as_markdown(frame: pd.DataFrame, caption: str) -> str:
    """Write `frame` as a pipe table under its caption."""
    return f"{markdown_text(caption)}\n\n{_tabulate(frame, markdown_text, 'pipe')}\n"


def as_latex(frame: pd.DataFrame, caption: str) -> str:
    """Write `frame` as a captioned float, which shrinks to the line if it must."""
    wide = len(_tabulate(frame, str, "plain").partition("\n")[0]) > COLUMN_CHARACTERS
    return LATEX % {
        "kind": "table*" if wide else "table",
        "caption": latex_text(caption),
        "tabular": _tabulate(frame, latex_text, "latex_raw"),
    }


def rounded(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn every cell into text for reading, with numbers to four significant figures."""

    def text(value: object) -> str:
        if isinstance(value, float) and not pd.isna(value):
            return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        return "" if pd.isna(value) else str(value)

    return frame.astype(object).map(text)


def _tabulate(frame: pd.DataFrame, escape: Callable[[str], str], form: str) -> str:
    cells = rounded(frame).map(escape).rename(columns=escape)
    sides = ["left", *["right"] * (cells.shape[1] - 1)]
    return cells.to_markdown(index=False, tablefmt=form, disable_numparse=True, colalign=sides)
