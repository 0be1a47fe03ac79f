"""Estimate the differences between methods that a study names before it runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from laprl.report.atari_data import Results
from laprl.report.intervals import stratified_t_interval, t_interval

MEAN, GAP = "Mean", "Optimality gap"
NORMALISED, RAW = "normalised", "raw points"
ONE_RUN = "both sides are one run"


def differences(results: Results) -> tuple[pd.DataFrame, list[str]]:
    """Return a table of the study's comparisons, and notes on those that it cannot hold.

    Games with references give the difference in the mean, in the optimality gap, and in each game.
    Any other game gives its own difference in raw points. The columns are
    `comparison,quantity,pairs,value,low,high,unit,note`.
    """
    rows: list[tuple] = []
    notes = []
    for name, sides in results.about.get("comparisons", {}).items():
        found = []
        if len(gain := _paired(results.normalised, sides)):
            shortfalls = results.normalised.assign(score=(1 - results.normalised["score"]).clip(0))
            for quantity, paired in {MEAN: gain, GAP: _paired(shortfalls, sides, 1)}.items():
                interval = stratified_t_interval(seeds for _, seeds in paired.groupby("game"))
                found.append((quantity, paired, interval, NORMALISED))
        for unit, paired in {NORMALISED: gain, RAW: _paired(results.raw, sides, np.nan)}.items():
            found += [(game, s, t_interval(s), unit) for game, s in paired.groupby("game")]

        of, minus = (_ids(results.runs, sides[side]) for side in ("of", "minus"))
        for quantity, paired, interval, unit in found:
            note = ""
            if all(of[pair] and of[pair] == minus[pair] for pair in paired.index):
                interval, note = (np.nan, np.nan, np.nan), ONE_RUN
            elif any(of[pair] & minus[pair] for pair in paired.index):
                note = "a run is on both sides"
            rows.append((name, quantity, len(paired), *interval, unit, note))
        if not found:
            notes.append(f"The comparison {name} is left out: no game and seed has both its sides.")
        if len(results.raw) and not sides["minus"]:
            notes.append(f"The comparison {name} needs random play's score, as a reference.")
    columns = ["comparison", "quantity", "pairs", "value", "low", "high", "unit", "note"]
    return pd.DataFrame(rows, columns=columns), notes


def shown_differences(table: pd.DataFrame) -> pd.DataFrame:
    """Lay `differences` out for reading: a row for each comparison, and cells of 'value ± half'."""
    rows: dict[str, dict[str, str]] = {}
    for row in table.itertuples():
        cells = rows.setdefault(row.comparison, {"comparison": row.comparison, "pairs": row.pairs})
        spread = "" if pd.isna(row.high) else f" ± {row.high - row.value:.3f}"
        title = f"{row.quantity} ({RAW})" if row.unit == RAW else row.quantity
        cells[title] = "" if pd.isna(row.value) else f"{row.value:+z.3f}{spread}"
        if row.note:
            cells.setdefault("note", row.note)
    return pd.DataFrame(list(rows.values()))


def _paired(
    scores: pd.DataFrame, sides: Mapping[str, Sequence[str]], random: float = 0
) -> pd.Series:
    """Subtract the sides' means, for each game and seed that all their methods have.

    With no methods to subtract, the other side is random play, whose score is `random`.
    """
    wide = scores.pivot(index=["game", "seed"], columns="method", values="score").astype(float)
    of, minus = (wide.reindex(columns=sides[s]).mean(axis=1, skipna=False) for s in ("of", "minus"))
    return (of - (minus if sides["minus"] else random)).dropna()


def _ids(runs: pd.DataFrame, methods: Sequence[str]) -> defaultdict[tuple, set[str]]:
    """Collect the ids of these methods' runs, by game and seed."""
    ids = defaultdict(set)
    for run in runs[runs["method"].isin(methods) & (runs["id"] != "")].itertuples():
        ids[run.game, run.seed].add(run.id)
    return ids
