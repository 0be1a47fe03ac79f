"""Average runs over seeds, and lay the results out for reading."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from laprl.report.intervals import t_interval

FEATURES = ["untrained_rank", "fresh_rank", "untrained_roughness", "fresh_roughness"]
METRIC_TITLES = {
    "median": "Median",
    "iqm": "IQM",
    "mean": "Mean",
    "optimality_gap": "Optimality gap",
}


def interval_table(rows: pd.DataFrame, keys: list[str], columns: list[str]) -> pd.DataFrame:
    """Average `columns` over the rows that share their `keys`, with Student-t 95% intervals.

    The result has the `keys`, the number of `seeds`, and `x`, `x_low` and `x_high` for a column x.
    """
    summary = [
        (*key, len(group), *(number for name in columns for number in t_interval(group[name])))
        for key, group in rows.groupby(keys, sort=False)
    ]
    names = [name + end for name in columns for end in ("", "_low", "_high")]
    return pd.DataFrame(summary, columns=[*keys, "seeds", *names])


def over_seeds(rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """Average one column as `interval_table` does, under the names `value`, `low` and `high`."""
    table = interval_table(rows, keys, [column])
    return table.set_axis([*keys, "seeds", "value", "low", "high"], axis="columns")


def over_runs(curves: pd.DataFrame, keys: list[str], names: list[str]) -> pd.DataFrame:
    """Summarise the logged columns `names` at each step, over the runs that share their `keys`.

    A row has the `quantity`, its `mean`, `median`, `min` and `max`, and the mean's Student-t
    interval from `low` to `high`. A step counts only if every run has a value there, since the
    first runs to have one are not typical.
    """
    long = curves.melt([*keys, "step"], names, "quantity", "logged").astype({"logged": float})
    groups = long.groupby([*keys, "quantity", "step"], sort=False)["logged"]
    table = groups.agg(["mean", "median", "min", "max", "sem", "count"]).reset_index()
    runs = groups.size().groupby(level=[*keys, "quantity"]).transform("max").to_numpy()
    half = stdtrit(table["count"] - 1, 0.975) * table["sem"]
    return table.assign(low=table["mean"] - half, high=table["mean"] + half)[table["count"] == runs]


def game_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Average scores over seeds, with a row for each game and a column for each method."""
    means = scores.pivot_table("score", "game", "method", aggfunc="mean")
    return means[list(scores["method"].unique())].rename_axis(columns=None)


def bridge_table(curves: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Set the last logged cosine with the exact eigenvectors beside the score, on grid worlds."""
    measures = ["cosine", "subspace"]
    logs = curves.reindex(columns=["method", "game", "seed", "step", *measures])
    logs = logs.dropna(subset="cosine").sort_values("step", kind="stable")
    finals = scores.merge(logs.drop_duplicates(["method", "game", "seed"], keep="last"))
    return interval_table(finals, ["game", "method"], [*measures, "score"])


def measured_features(runs: pd.DataFrame) -> pd.DataFrame:
    """Select the runs whose Laplacian branch was measured on fresh rollouts, in order of game."""
    measured = runs.reindex(columns=["method", "game", "seed", *FEATURES]).dropna()
    return measured.sort_values("game", kind="stable")


def sweep_table(
    runs: pd.DataFrame, sweeps: list[dict[str, Any]], place: str, column: str
) -> pd.DataFrame:
    """Average `column` over seeds for each swept `setting`, its value `at`, and each `place`.

    `place` names the column of games or maps. A `line` joins runs that differ only in the setting.
    """
    points = pd.DataFrame(sweeps, dtype=object).merge(runs)
    return over_seeds(points, ["setting", place, "line", "at"], column)


def shown_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Lay an `interval_table` out for reading, with cells of 'mean ± half the interval'."""
    shown = table.copy()
    for name in [name for name in table if f"{name}_high" in table]:
        digits = 1 if name.endswith(("reward", "rank", "span", "seconds")) else 3
        halves = shown.pop(f"{name}_high") - table[name]
        del shown[f"{name}_low"]
        shown[name] = [
            " ± ".join(f"{number:z.{digits}f}" for number in pair if pd.notna(number))
            for pair in zip(table[name], halves, strict=True)
        ]
    return shown.rename(columns=lambda name: name.replace("_", " "))


def shown_game_table(means: pd.DataFrame, marks: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Round a `game_table` for reading. Each mark goes on the cells that its runs are part of."""
    shown = means.map(lambda value: "missing" if pd.isna(value) else f"{value:z.2f}")
    for mark, runs in marks.items():
        for game, method in set(zip(runs["game"], runs["method"], strict=True)):
            if game in shown.index and method in shown.columns:
                shown.loc[game, method] += mark
    return shown.reset_index(allow_duplicates=True)


def shown_aggregates(estimates: pd.DataFrame) -> pd.DataFrame:
    """Lay aggregates out for reading: a row for each method, and cells of 'value (low, high)'."""
    rows: dict[str, dict[str, str]] = {}
    for row in estimates.itertuples():
        bounds = "" if pd.isna(row.low) else f" ({row.low:z.3f}, {row.high:z.3f})"
        cells = rows.setdefault(row.method, {"method": row.method})
        cells[METRIC_TITLES[row.metric]] = f"{row.value:z.3f}{bounds}"
    return pd.DataFrame(list(rows.values()))
