"""The differences between methods that a study names before it runs."""

from collections.abc import Mapping, Sequence

import pandas as pd

from laprl.report.intervals import stratified_t_interval, t_interval

MEAN, GAP = "Mean", "Optimality gap"
RANDOM = ""
"""Stands for random play, since no method has this name."""


def differences(
    scores: pd.DataFrame, comparisons: Mapping[str, Mapping[str, Sequence[str]]]
) -> pd.DataFrame:
    """`comparison,quantity,pairs,value,low,high` of normalised scores: aggregates, then games.

    A pair is a game and seed that every method on both sides has. An empty `minus` is random play.
    """
    rows, wide = [], scores.pivot_table("score", ["game", "seed"], "method")
    wide[RANDOM] = 0.0
    for name, sides in comparisons.items():
        of, minus = sides["of"], sides["minus"] or [RANDOM]
        runs = wide.reindex(columns=list({*of, *minus})).dropna()
        if runs.empty:
            continue
        gain, gap = (
            values[of].mean(axis=1) - values[minus].mean(axis=1)
            for values in (runs, (1 - runs).clip(lower=0))
        )
        for quantity, paired in {MEAN: gain, GAP: gap}.items():
            interval = stratified_t_interval(seeds for _, seeds in paired.groupby("game"))
            rows.append((name, quantity, len(paired), *interval))
        rows += [
            (name, game, len(seeds), *t_interval(seeds)) for game, seeds in gain.groupby("game")
        ]
    return pd.DataFrame(rows, columns=["comparison", "quantity", "pairs", "value", "low", "high"])


def shown_differences(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each comparison, and a column of 'value ± half' for each quantity."""
    rows: dict[str, dict[str, object]] = {}
    for row in table.itertuples():
        cells = rows.setdefault(row.comparison, {"comparison": row.comparison, "pairs": row.pairs})
        spread = "" if pd.isna(row.high) else f" ± {row.high - row.value:.3f}"
        cells[row.quantity] = f"{row.value:+z.3f}{spread}"
    return pd.DataFrame(list(rows.values()))
