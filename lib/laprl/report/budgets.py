"""Estimate the budget of steps that an agent needs to play a grid world nearly as well as can be.

A greedy policy flickers while its step size is large, so the first good moment of one long run
says little. A study sweeps `steps` instead, and each budget is a whole run with its own schedule.
"""

from typing import Any

import numpy as np
import pandas as pd

ENOUGH = 0.9
"""The share of the best expected score that counts as having learned the task."""


def budget_runs(runs: pd.DataFrame, sweeps: list[dict[str, Any]]) -> pd.DataFrame:
    """Select the runs of a sweep over `steps` that know their `optimal_share`, with each `line`."""
    points = pd.DataFrame(sweeps, columns=["method", "line", "setting"]).query("setting == 'steps'")
    names = ["method", "game", "seed", "steps", "steps_before", "optimal_share"]
    return points.merge(runs.reindex(columns=names).dropna())


def steps_needed(runs: pd.DataFrame) -> pd.DataFrame:
    """Give each line's median, least and most steps to reach `ENOUGH`, over the seeds.

    A seed that no budget brings there needs infinitely many. `with_earlier` is the median again,
    with the steps of pretraining and of the run that the agent started from.
    """
    rows = []
    for (game, line), own in runs.sort_values("steps", kind="stable").groupby(["game", "line"]):
        seeds = [_crossing(seed["steps"], seed["optimal_share"]) for _, seed in own.groupby("seed")]
        needed, earlier = np.median(seeds), own["steps_before"].max()
        counts = len(seeds), int(np.isfinite(seeds).sum())
        rows.append((game, line, *counts, needed, min(seeds), max(seeds), needed + earlier))
    names = ["game", "method", "seeds", "reached", "median", "least", "most", "with_earlier"]
    return pd.DataFrame(rows, columns=names)


def _crossing(budgets: pd.Series, shares: pd.Series) -> float:
    """Find where the shares first reach `ENOUGH`, on a logarithmic scale between two budgets."""
    if not len(reached := np.flatnonzero(shares >= ENOUGH)):
        return np.inf
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.exp(np.interp(ENOUGH, shares.iloc[around], np.log(budgets.iloc[around]))))
