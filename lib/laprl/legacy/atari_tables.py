"""The Atari report's tables, and the folders that they and its figures go in."""

import json
from pathlib import Path

import pandas as pd

from laprl.report.summaries import (  # noqa: F401
    CAPPED,
    game_table,
    raw_table,
    shapley_table,
    shown_aggregates,
    shown_game_table,
)
from laprl.text import markdown_text

TABLES = (
    *("table1", "aggregates", "improvement", "raw_scores", "shapley", "bridge"),
    *("published_table1", "published_aggregates"),
)
FIGURES = (
    *("figure1_aggregates", "figure1_profiles", "improvement", "raw_scores", "learning_curves"),
    *("diagnostics", "bridge", "published_table1", "published_aggregates"),
    *(f"figure{n}_shapley{kind}" for n in (2, 8) for kind in ("", "_absolute")),
)


def prepare_folders(out: Path) -> tuple[Path, Path]:
    """Make the tables' and figures' folders, and remove what an earlier report wrote there."""
    tables, figures = out / "tables" / "atari", out / "figures" / "atari"
    stale = [out / "aggregate.csv", out / "headline_atari.json", tables / "notes.md"]
    stale += [tables / f"{name}.{kind}" for name in TABLES for kind in ("csv", "md", "tex")]
    stale += [figures / f"{name}.png" for name in FIGURES]
    for folder in (tables, figures):
        folder.mkdir(parents=True, exist_ok=True)
    for path in stale:
        path.unlink(missing_ok=True)
    return tables, figures


def write_headline(estimates: pd.DataFrame, path: Path) -> None:
    """Each method's IQM, for `dvc metrics show`."""
    rows = estimates[estimates["metric"] == "iqm"].itertuples()
    iqm = {row.method: round(row.value, 4) for row in rows}
    text = json.dumps({"iqm": iqm} if iqm else {}, indent=2, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def write_notes(notes: list[str], path: Path) -> None:
    lines = [f"- {markdown_text(note)}" for note in notes] or ["Nothing is missing or left out."]
    text = "\n".join(["# Notes on this report", "", *lines]) + "\n"
    path.write_text(text, encoding="utf-8", newline="\n")
