"""Escape users' labels, so that they stay text in spreadsheets, Markdown, LaTeX and figures."""

import re

LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or a row's start joins the \\ above
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "\n": " "}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "†": r"\dag{}", "‡": r"\ddag{}"}
    | {"ε": r"$\epsilon$", "λ": r"$\lambda$", "ρ": r"$\rho$", "δ": r"$\delta$"}
)


def latex_text(text: str) -> str:
    """Escape what LaTeX would read as commands, and spell out the symbols that it lacks."""
    return text.translate(LATEX)


def markdown_text(text: str) -> str:
    """Escape what Markdown would read as markup, mathematics or the edge of a cell."""
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text).replace("\n", " ")


def figure_text(text: str) -> str:
    """Escape dollar signs, between which matplotlib would read mathematics."""
    return text.replace("$", r"\$")


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that starts with an apostrophe gets one too, so that `from_spreadsheet` can undo this.
    """
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) else text


def from_spreadsheet(text: str) -> str:
    """Remove the apostrophe that `spreadsheet_text` added."""
    return text.removeprefix("'")
