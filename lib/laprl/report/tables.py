"""Tables as CSV, Markdown and LaTeX, in which any name stays text."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",  # at the start of a row, these would be read as part of the \\ before it
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "ε": r"$\epsilon$",
        "λ": r"$\lambda$",
        "\n": " ",
    }
)


def latex_text(text: str) -> str:
    return text.translate(LATEX)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text).replace("\n", " ")


def spreadsheet_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str) or not cell.startswith(("=", "+", "-", "@")):
        return cell
    return cell if re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", cell) else "'" + cell


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` without its index, to ten significant figures."""
    path.parent.mkdir(parents=True, exist_ok=True)
    safe = frame.map(spreadsheet_text).rename(columns=spreadsheet_text)
    safe.to_csv(path, index=False, float_format="%.10g", lineterminator="\n")


def write_table(
    frame: pd.DataFrame, stem: Path, caption: str, shown: pd.DataFrame | None = None
) -> None:
    """Write `stem`.csv, .md and .tex, without the index.

    `shown`, if given, replaces `frame` in the two formats that people read.
    """
    write_csv(frame, Path(f"{stem}.csv"))
    shown = frame if shown is None else shown

    head, *body = (f"| {' | '.join(row)} |" for row in _rows(shown, markdown_text))
    markdown = [markdown_text(caption), "", head, "|" + "---|" * shown.shape[1], *body]

    head, *body = (" & ".join(row) + r" \\" for row in _rows(shown, latex_text))
    latex = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{latex_text(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (shown.shape[1] - 1)}}}",
        *(r"\hline", head, r"\hline", *body, r"\hline"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    for suffix, lines in ((".md", markdown), (".tex", latex)):
        Path(f"{stem}{suffix}").write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def _rows(frame: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [frame.columns, *frame.itertuples(index=False)]
    return [[escape(_cell(value)) for value in row] for row in rows]


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)
