"""Load the results that the grid report draws, and word their captions and notes."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from laprl.report import origins
from laprl.report.studies import read_about, read_runs, read_tidy
from laprl.report.summaries import interval_table

CONFIGURATION = ["experiment", "map", "variant"]
PANEL = ["experiment", "map"]
"""Variants are compared within these. Different experiments often share a run."""
COMPARED = ["cosine", "cosine_over_training", "reward"]


@dataclass(frozen=True)
class GridResults:
    """A study's tables of grid runs, and its study.json (`about`)."""

    runs: pd.DataFrame
    curves: pd.DataFrame
    vectors: pd.DataFrame
    about: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "GridResults":
        """Read the study in this folder."""
        about, runs = read_about(folder), read_runs(folder / "grid_runs.csv")
        curves, vectors = (read_tidy(folder / f"grid_{name}.csv") for name in ("curves", "vectors"))
        return cls(runs, curves, vectors, about)

    def caption(self, experiments: list[str] | None = None) -> str:
        """Describe the budget, seeds and caveats of these experiments, or of all."""
        runs = self.runs[self.runs.experiment.isin(experiments or self.runs.experiment)]
        seeds, missing = runs.groupby(CONFIGURATION).size(), len(self.about["grid_missing"])
        return (
            f"Preset {', '.join(runs.preset.unique())}; {origins.span(runs.steps)} steps; "
            f"{origins.span(runs.updates)} encoder updates; seeds: {origins.span(seeds)}. "
            + origins.caption(runs, "variant", PANEL, self.about["note"], missing)
        ).strip()

    def notes(self) -> list[str]:
        """List the study's note, and the runs that are missing, stale, mixed or shared."""
        note, missing = self.about["note"], self.about["grid_missing"]
        return origins.notes(self.runs, "variant", PANEL, note, missing)


def resolved_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Give the share of vectors that runs call resolved, and the cosines of those and the rest."""
    runs = runs.reindex(columns=[*CONFIGURATION, "cosine", "resolved_share", "resolved_cosine"])
    runs = runs.dropna(subset="resolved_share").eval("part = resolved_share * resolved_cosine")
    groups = runs.fillna({"part": 0}).groupby(["experiment", "variant"], sort=False)
    cosine, share, part = (groups[name].mean() for name in ("cosine", "resolved_share", "part"))
    rest = ((cosine - part) / (1 - share)).where(share < 1)
    table = {"runs": groups.size(), "share resolved": share, "resolved": part / share, "rest": rest}
    return pd.DataFrame(table | {"all": cosine}).reset_index()


def difference_table(runs: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """Subtract each variant from each later one of its experiment and map, seed by seed.

    A seed fixes the goal, which causes most of the spread of a score, so pairing removes that.
    Two labels of one run have no difference to estimate, and get a note in its place.
    """
    keys, heads = [*CONFIGURATION, "seed"], [*CONFIGURATION, "minus", "note"]
    means = curves.groupby(keys).cosine.mean().rename("cosine_over_training")
    rows = []
    for (experiment, name), panel in runs.join(means, on=keys).groupby(PANEL, sort=False):
        variants = panel.set_index("seed").groupby("variant", sort=False)
        for (first, a), (second, b) in combinations(variants, 2):
            a, b = a.align(b, "inner", axis=0)
            paired, note = b[COMPARED] - a[COMPARED], ""
            if ((a["id"] == b["id"]) & (a["id"] != "")).all():
                paired, note = paired * float("nan"), "both sides are one run"
            rows += [(experiment, name, second, first, note, *seed) for seed in paired.to_numpy()]
    table = interval_table(pd.DataFrame(rows, columns=heads + COMPARED), heads, COMPARED)
    notes = table.pop("note")
    return table.assign(note=notes) if notes.any() else table
