"""Tables as CSV, Markdown, LaTeX and HTML."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from IPython.display import HTML

from laprl.text import latex_text, markdown_text, spreadsheet_text

COLUMN_CHARACTERS = 55
"""A table with longer rows spans both columns of a two-column page."""


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` without its index, to ten significant figures."""
    path.parent.mkdir(parents=True, exist_ok=True)
    safe = frame.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    safe = safe.rename(columns=lambda name: spreadsheet_text(str(name)))
    safe.to_csv(path, index=False, float_format="%.10g", lineterminator="\n")


def write_table(
    frame: pd.DataFrame, stem: Path, caption: str, shown: pd.DataFrame | None = None
) -> HTML:
    """Write `stem`.csv, .md and .tex, and give the table for a notebook to display.

    `shown`, if given, replaces `frame` in the formats that people read.
    """
    write_csv(frame, Path(f"{stem}.csv"))
    cells = (frame if shown is None else shown).astype(object).map(_cell)
    head, *body = (f"| {' | '.join(row)} |" for row in _escaped(cells, markdown_text))
    markdown = [markdown_text(caption), "", head, "|" + "---|" * cells.shape[1], *body]

    rows = _escaped(cells, latex_text)
    width = sum(2 + max(map(len, column)) for column in zip(*rows, strict=True))
    kind, (head, *body) = "table" + "*" * (width > COLUMN_CHARACTERS), map(" & ".join, rows)
    latex = [
        rf"\begin{{{kind}}}\centering\small\setlength\tabcolsep{{4pt}}",
        rf"\caption{{{latex_text(caption)}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}",
        *(r"\hline", rf"{head} \\", r"\hline", *(rf"{row} \\" for row in body), r"\hline"),
        rf"\end{{tabular}}}}\end{{{kind}}}",
    ]
    for suffix, lines in ((".md", markdown), (".tex", latex)):
        Path(f"{stem}{suffix}").write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
    table = cells.to_html(index=False, border=0, classes="tex2jax_ignore mathjax_ignore")
    return HTML(f'<div style="overflow-x: auto; white-space: nowrap">{table}</div>')


def _escaped(cells: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(str(cell)) for cell in row] for row in [cells.columns, *cells.to_numpy()]]


def _cell(value: object) -> str:
    if isinstance(value, float) and not pd.isna(value):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if pd.isna(value) else str(value)
