"""The Atari report's tables, and the folders that they and its figures go in."""

import json
from pathlib import Path

import pandas as pd

from laprl.report.intervals import t_interval
from laprl.report.staleness import MARK
from laprl.report.tables import markdown_text

TABLES = (
    *("table1", "aggregates", "improvement", "raw_scores", "shapley", "bridge"),
    *("published_table1", "published_aggregates"),
)
FIGURES = (
    *("figure1_aggregates", "figure1_profiles", "improvement", "raw_scores", "learning_curves"),
    *("diagnostics", "bridge", "published_table1", "published_aggregates"),
    *(f"figure{n}_shapley{kind}" for n in (2, 8) for kind in ("", "_absolute")),
)
METRIC_TITLES = {
    "median": "Median",
    "iqm": "IQM",
    "mean": "Mean",
    "optimality_gap": "Optimality gap",
}
CAPPED = "†"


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


def game_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean scores over seeds, indexed by game, with a column for each method."""
    means = scores.pivot_table("score", "game", "method", aggfunc="mean")
    return means[list(scores["method"].unique())].rename_axis(columns=None)


def shown_game_table(
    means: pd.DataFrame, capped: pd.DataFrame | None = None, stale: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`game_table` to two decimals, with a mark where a run of `capped` or `stale` contributes."""
    shown = means.map(lambda value: "missing" if pd.isna(value) else f"{value:z.2f}")
    for runs, mark in ((capped, CAPPED), (stale, MARK)):
        for game, method in (
            () if runs is None else set(zip(runs["game"], runs["method"], strict=True))
        ):
            if game in shown.index and method in shown.columns:
                shown.loc[game, method] += mark
    return shown.reset_index(allow_duplicates=True)


def shown_aggregates(estimates: pd.DataFrame) -> pd.DataFrame:
    """A row for each method and a column for each metric, as 'value (low, high)'."""
    rows: dict[str, dict[str, str]] = {}
    for row in estimates.itertuples():
        bounds = "" if pd.isna(row.low) else f" ({row.low:z.3f}, {row.high:z.3f})"
        cells = rows.setdefault(row.method, {"method": row.method})
        cells[METRIC_TITLES[row.metric]] = f"{row.value:z.3f}{bounds}"
    return pd.DataFrame(list(rows.values()))


def over_seeds(rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """`keys`, then the number of seeds and the mean of `column` with its Student-t interval."""
    groups = rows.groupby(keys, sort=False)[column]
    summary = [(*key, len(values), *t_interval(values)) for key, values in groups]
    return pd.DataFrame(summary, columns=[*keys, "seeds", "value", "low", "high"])


def raw_table(scores: pd.DataFrame, capped: pd.DataFrame) -> pd.DataFrame:
    """Raw scores over seeds, with how many of the runs had an evaluation game cut at the cap."""
    table = over_seeds(scores, ["game", "method"], "score").sort_values("game", kind="stable")
    if len(capped):
        counts = capped.groupby(["game", "method"]).size()
        pairs = zip(table["game"], table["method"], strict=True)
        table["capped_runs"] = [counts.get(pair, 0) for pair in pairs]
    return table


def shapley_table(shapley: pd.DataFrame) -> pd.DataFrame:
    """Signed and absolute contributions of each branch, over seeds."""
    keys = ["method", "game", "branch"]
    kinds = {"signed": "mean", "absolute": "mean_abs"}
    parts = [over_seeds(shapley, keys, column).assign(kind=kind) for kind, column in kinds.items()]
    return pd.concat(parts, ignore_index=True)[[*keys, "kind", "seeds", "value", "low", "high"]]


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
