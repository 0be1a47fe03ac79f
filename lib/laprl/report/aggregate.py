"""Aggregate scores over games, with intervals from rliable's stratified bootstrap.

See Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical Precipice".

rliable wants one runs × games matrix a method. To allow unequal numbers of seeds, a method's
scores are held here as *blocks*: one such matrix for each number of seeds. Every run is kept
and every game has the same weight. With one block, each statistic equals rliable's own.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from rliable.library import get_interval_estimates

from laprl.report.intervals import few_seeds_factor

METRICS = ("median", "iqm", "mean", "optimality_gap")
PROFILE_RESAMPLES = 2000  # rliable's default, and the most that a profile uses
ENOUGH_SEEDS = 5  # With fewer in any game, rliable's intervals are widened.


def aggregates(scores: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Estimate each method's median, IQM, mean and optimality gap from normalised scores.

    All methods must have the same games. The columns are `method,metric,value,low,high`.
    """
    rows = [
        (method, metric, *estimate)
        for method, runs in _runs(scores).items()
        for metric, estimate in zip(
            METRICS, _estimate(_metrics, _blocks(runs), resamples), strict=True
        )
    ]
    table = pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])
    table.loc[(table["metric"] == "optimality_gap") & (table["low"] < 0), "low"] = 0
    return table


def profiles(scores: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Estimate the fraction of runs above each threshold, as `method,threshold,value,low,high`."""
    rows: list[tuple] = []
    taus = _thresholds(scores["score"].to_numpy())
    for method, runs in _runs(scores).items():
        estimates = _estimate(partial(_profile, taus), _blocks(runs), resamples).clip(0, 1)
        rows += [(method, tau, *estimate) for tau, estimate in zip(taus, estimates, strict=True)]
    return pd.DataFrame(rows, columns=["method", "threshold", "value", "low", "high"])


def _thresholds(scores: np.ndarray) -> np.ndarray:
    """Span the scores, but stop at 8 if most are lower, so that outliers leave room for them."""
    low, high = scores.min(), scores.max()
    if np.median(scores) < 8:
        high = min(high, 8)
    margin = 0.02 * (high - low) or 0.02
    return np.linspace(low - margin, high + margin, 101)


def improvements(scores: pd.DataFrame, baseline: str, resamples: int) -> pd.DataFrame:
    """Estimate the probability that a run beats one of the baseline's, averaged over games.

    The columns are `method,baseline,value,low,high`.
    """
    runs = _runs(scores)
    rows = []
    for method in runs:
        if method == baseline:
            continue
        pairs: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]] = {}
        for x, y in zip(runs[method], runs[baseline], strict=True):
            pairs.setdefault((len(x), len(y)), []).append((x, y))
        sides = [
            np.column_stack(side) for group in pairs.values() for side in zip(*group, strict=True)
        ]
        [estimate] = _estimate(_improvement, sides, resamples).clip(0, 1)
        rows.append((method, baseline, *estimate))
    return pd.DataFrame(rows, columns=["method", "baseline", "value", "low", "high"])


def _runs(scores: pd.DataFrame) -> dict[str, list[np.ndarray]]:
    """List each method's scores by game, sorted so that the order of rows changes nothing."""
    runs = {
        str(method): [np.sort(game.to_numpy(float)) for _, game in rows.groupby("game")["score"]]
        for method, rows in scores.groupby("method", sort=False)
    }
    if any(len(games) != scores["game"].nunique() for games in runs.values()):
        raise ValueError("methods can be aggregated only on games that all of them have")
    return runs


def _blocks(games: list[np.ndarray]) -> list[np.ndarray]:
    counts = sorted({len(game) for game in games})
    return [np.column_stack([game for game in games if len(game) == n]) for n in counts]


def _estimate(
    statistic: Callable[..., np.ndarray], blocks: list[np.ndarray], resamples: int
) -> np.ndarray:
    """Return a row of value, low and high for each output of `statistic`.

    A game with one seed varies by an unknown amount, so it makes the bounds NaN.
    """
    value = statistic(*blocks)
    bounds = np.full((2, len(value)), np.nan)
    seeds = [len(game) for block in blocks for game in block.T]
    if resamples and min(seeds) > 1:
        state = np.random.get_state()
        np.random.seed(0)  # rliable draws from the global generator, whatever it is given
        try:
            data = blocks if len(blocks) > 1 else blocks[0]
            bounds = get_interval_estimates({"": data}, statistic, reps=resamples)[1][""]
        finally:
            np.random.set_state(state)
        if min(seeds) < ENOUGH_SEEDS:
            bounds = value + (bounds - value) * few_seeds_factor(seeds)
    return np.column_stack([value, *bounds])


def _weighted(blocks: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return all runs, and weights that sum to one and give each game the same share."""
    weights = np.concatenate([np.full(block.size, 1 / len(block)) for block in blocks])
    return np.concatenate([block.ravel() for block in blocks]), weights / weights.sum()


def _metrics(*blocks: np.ndarray) -> np.ndarray:
    means = np.concatenate([block.mean(axis=0) for block in blocks])
    runs, weights = _weighted(blocks)
    order = runs.argsort()
    cut = (len(runs) // 4) / len(runs)  # rliable rounds the trimmed quarter down to whole runs
    edges = np.concatenate([[0], weights[order].cumsum()]).clip(cut, 1 - cut)
    iqm = np.diff(edges) @ runs[order] / (1 - 2 * cut)
    return np.array([np.median(means), iqm, means.mean(), weights @ np.maximum(1 - runs, 0)])


def _profile(taus: np.ndarray, *blocks: np.ndarray) -> np.ndarray:
    runs, weights = _weighted(blocks)
    return (runs > taus[:, None]) @ weights


def _improvement(*sides: np.ndarray) -> np.ndarray:
    """Count wins, with a tie as half. `sides` alternates the method's blocks and the baseline's."""
    pairs = zip(sides[::2], sides[1::2], strict=True)
    signs = np.concatenate([np.sign(x[:, None] - y).mean(axis=(0, 1)) for x, y in pairs])
    return np.array([(1 + signs.mean()) / 2])
