"""What the grid report reads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from laprl.report.studies import read_tidy, span, stale_caption, stale_rows
from laprl.report.summaries import CONFIGURATION
from laprl.runs.store import read_record


@dataclass(frozen=True)
class GridResults:
    runs: pd.DataFrame
    curves: pd.DataFrame
    vectors: pd.DataFrame
    maps: dict[str, str]
    note: str
    missing: list[str]
    sweeps: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "GridResults":
        about = read_record(folder / "study.json")
        tables = (read_tidy(folder / f"grid_{name}.csv") for name in ("runs", "curves", "vectors"))
        runs, curves, vectors = tables
        said = about["maps"], about["note"], about["grid_missing"], about.get("grid_sweeps", [])
        return cls(runs, curves, vectors, *said)

    def has(self, experiments: list[str]) -> bool:
        return bool(self.runs.experiment.isin(experiments).any())

    def caption(self, experiments: list[str] | None = None) -> str:
        """The budget behind a figure, and what the study lacks."""
        runs = self.runs[self.runs.experiment.isin(experiments or self.runs.experiment)]
        seeds = runs.groupby(CONFIGURATION).size()
        parts = [
            f"Preset {', '.join(runs.preset.unique())}; {span(runs.steps)} steps;",
            f"{span(runs.updates)} encoder updates; seeds: {span(seeds)}.",
            self.note,
            f"Incomplete: {len(self.missing)} runs are missing." * bool(self.missing),
            stale_caption(len(old), len(runs), old) if len(old := stale_rows(runs)) else "",
        ]
        return " ".join(filter(None, parts))
