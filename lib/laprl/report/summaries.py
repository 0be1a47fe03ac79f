"""Means and intervals over seeds: the numbers behind the reports' tables and figures."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from laprl.report.intervals import t_interval

CONFIGURATION = ["experiment", "map", "variant"]
SUMMARISED = ["cosine", "raw_cosine", "buffer_cosine", "subspace", "eigenvalue_error", "reward"]
COMPARED = ["cosine", "cosine_over_training", "reward"]
FEATURES = ["untrained_rank", "fresh_rank", "untrained_roughness", "fresh_roughness"]
METRIC_TITLES = {
    "median": "Median",
    "iqm": "IQM",
    "mean": "Mean",
    "optimality_gap": "Optimality gap",
}
CAPPED, STALE = "†", "‡"


def game_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean scores over seeds, indexed by game, with a column for each method."""
    means = scores.pivot_table("score", "game", "method", aggfunc="mean")
    return means[list(scores["method"].unique())].rename_axis(columns=None)


def shown_game_table(
    means: pd.DataFrame, capped: pd.DataFrame | None = None, stale: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`game_table` to two decimals, with a mark where a run of `capped` or `stale` contributes."""
    shown = means.map(lambda value: "missing" if pd.isna(value) else f"{value:z.2f}")
    for runs, mark in ((capped, CAPPED), (stale, STALE)):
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


def over_runs(curves: pd.DataFrame, keys: list[str], names: list[str]) -> pd.DataFrame:
    """For `keys`, `step` and each `quantity` named: the `mean`, `median`, `min` and `max` over
    runs, and the mean's Student-t interval from `low` to `high`.

    A step counts only if every run has a value there: the first runs to have one are not typical.
    """
    long = curves.melt([*keys, "step"], names, "quantity", "logged").astype({"logged": float})
    groups = long.groupby([*keys, "quantity", "step"], sort=False)["logged"]
    table = groups.agg(["mean", "median", "min", "max", "sem", "count"]).reset_index()
    runs = groups.size().groupby(level=[*keys, "quantity"]).transform("max").to_numpy()
    half = stdtrit(table["count"] - 1, 0.975) * table["sem"]
    return table.assign(low=table["mean"] - half, high=table["mean"] + half)[table["count"] == runs]


def bridge_table(curves: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Over the runs that were scored against exact eigenvectors: last cosines, and the score."""
    scored = curves.dropna(subset="cosine").sort_values("step", kind="stable")
    last = scored.drop_duplicates(["method", "game", "seed"], keep="last")
    finals = scores.merge(last[["method", "game", "seed", "cosine", "subspace"]])
    groups = finals.groupby(["game", "method"], sort=False)[["cosine", "subspace", "score"]]
    return interval_table(({"game": game, "method": name}, runs) for (game, name), runs in groups)[
        0
    ]


def measured_features(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs whose Laplacian branch was measured on fresh rollouts."""
    return runs.reindex(columns=["method", "game", "seed", *FEATURES]).dropna()


def feature_table(measured: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each branch's rank and roughness, beside those of its initial weights."""
    groups = measured.sort_values("game", kind="stable").groupby(["game", "method"], sort=False)
    return interval_table(
        ({"game": game, "method": name}, runs[FEATURES]) for (game, name), runs in groups
    )


def sweep_table(
    runs: pd.DataFrame, sweeps: list[dict[str, Any]], place: str, column: str
) -> pd.DataFrame:
    """`column` over seeds, for each `place`, swept `setting`, its value `at`, and `line`."""
    points = pd.DataFrame(sweeps, dtype=object).merge(runs)
    return over_seeds(points, ["setting", place, "line", "at"], column)


def sweep_axis(rows: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
    """One setting's rows with `at` as numbers if it can be, and "log" if they span a decade."""
    if any(isinstance(value, str) for value in rows["at"]):
        return rows.astype({"at": str}), None
    rows = rows.astype({"at": float})
    return rows, "log" if 0 < 10 * rows["at"].min() <= rows["at"].max() else None


def stacked(table: pd.DataFrame, titles: dict[str, str]) -> pd.DataFrame:
    """From columns `x`, `x_low` and `x_high` for each title, to `quantity,value,low,high`."""
    return pd.concat(
        table.assign(quantity=title, value=table[x], low=table[f"{x}_low"], high=table[f"{x}_high"])
        for x, title in titles.items()
    ).reset_index(drop=True)


def summary_table(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Final scores with 95% t intervals."""
    return interval_table(
        (dict(zip(CONFIGURATION, keys, strict=True)), group[SUMMARISED])
        for keys, group in runs.groupby(CONFIGURATION, sort=False)
    )


def resolved_table(runs: pd.DataFrame) -> pd.DataFrame:
    """The share of vectors that runs call resolved, and the mean cosine of those and the rest."""
    runs = runs.reindex(columns=[*CONFIGURATION, "cosine", "resolved_share", "resolved_cosine"])
    runs = runs.dropna(subset="resolved_share").eval("part = resolved_share * resolved_cosine")
    groups = runs.fillna({"part": 0}).groupby(["experiment", "variant"], sort=False)
    cosine, share, part = (groups[name].mean() for name in ("cosine", "resolved_share", "part"))
    rest = ((cosine - part) / (1 - share)).where(share < 1)
    table = {"runs": groups.size(), "share resolved": share, "resolved": part / share, "rest": rest}
    return pd.DataFrame(table | {"all": cosine}).reset_index()


def difference_table(runs: pd.DataFrame, curves: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each variant minus each other of its experiment and map, on the seeds that both have.

    A seed fixes the goal, which is most of the spread of a score. Pairing takes that out.
    """
    keys = [*CONFIGURATION, "seed"]
    means = curves.groupby(keys).cosine.mean().rename("cosine_over_training")
    rows = []
    for (experiment, name), panel in runs.join(means, on=keys).groupby(keys[:2], sort=False):
        variants = list(panel.set_index("seed").groupby("variant", sort=False))
        for (first, a), (second, b) in combinations(variants, 2):
            head = {"experiment": experiment, "map": name, "variant": second, "minus": first}
            if len(seeds := a.index.intersection(b.index)):
                rows.append((head, b.loc[seeds, COMPARED] - a.loc[seeds, COMPARED]))
    return interval_table(rows)


def interval_table(
    rows: Iterable[tuple[dict[str, Any], pd.DataFrame]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each pair of labels and values by seed."""
    numbers, shown = [], []
    for head, seeds in rows:
        numbers.append(head | {"seeds": len(seeds)})
        shown.append(dict(numbers[-1]))
        for name in seeds.columns:
            mean, low, high = t_interval(seeds[name])
            numbers[-1] |= {name: mean, f"{name}_low": low, f"{name}_high": high}
            digits = 1 if name.endswith(("reward", "_rank")) else 3
            spread = f" ± {high - mean:.{digits}f}" if np.isfinite(high) else ""
            shown[-1][name.replace("_", " ")] = f"{mean:z.{digits}f}{spread}"
    return pd.DataFrame(numbers), pd.DataFrame(shown)
