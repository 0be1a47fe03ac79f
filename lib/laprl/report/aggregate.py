"""Aggregates over games, with rliable's stratified bootstrap.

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

METRICS = ("median", "iqm", "mean", "optimality_gap")
PROFILE_RESAMPLES = 2000  # rliable's default, and the most that a profile uses


def aggregates(scores: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """`method,metric,value,low,high` from normalised scores on common games."""
    rows = [
        (method, metric, *estimate)
        for method, runs in _runs(scores).items()
        for metric, estimate in zip(
            METRICS, _estimate(_metrics, _blocks(runs), resamples), strict=True
        )
    ]
    return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])


def profiles(scores: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """`method,threshold,value,low,high`: the fraction of runs that score above each threshold."""
    rows: list[tuple] = []
    for method, runs in _runs(scores).items():
        taus = thresholds(scores["score"].to_numpy())
        statistic = partial(_profile, taus)
        estimates = _estimate(statistic, _blocks(runs), min(resamples, PROFILE_RESAMPLES))
        rows += [(method, tau, *estimate) for tau, estimate in zip(taus, estimates, strict=True)]
    return pd.DataFrame(rows, columns=["method", "threshold", "value", "low", "high"])


def thresholds(scores: np.ndarray) -> np.ndarray:
    """From just below the lowest score to the highest, or to 8 × human if most lie under it."""
    low, high = scores.min(), scores.max()
    if np.median(scores) < 8:
        high = min(high, 8)
    margin = 0.02 * (high - low) or 0.02
    return np.linspace(low - margin, high + margin, 101)


def improvements(scores: pd.DataFrame, baseline: str, resamples: int) -> pd.DataFrame:
    """`method,baseline,value,low,high`: P(a run beats one of the baseline's), mean over games."""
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
        # With one seed a game on either side, that side's variation is unknown.
        varies = all(any(len(block) > 1 for block in sides[side::2]) for side in (0, 1))
        [estimate] = _estimate(_improvement, sides, resamples if varies else 0)
        rows.append((method, baseline, *estimate))
    return pd.DataFrame(rows, columns=["method", "baseline", "value", "low", "high"])


def _runs(scores: pd.DataFrame) -> dict[str, list[np.ndarray]]:
    """Each method's scores, game by game, sorted so that the order of rows changes nothing."""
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
    """A row of value, low, high for each output of `statistic`; NaN bounds without seeds."""
    value = statistic(*blocks)
    bounds = np.full((2, len(value)), np.nan)
    if resamples and any(len(block) > 1 for block in blocks):
        state = np.random.get_state()
        np.random.seed(0)  # rliable draws from the global generator, whatever it is given
        try:
            data = blocks if len(blocks) > 1 else blocks[0]
            bounds = get_interval_estimates({"": data}, statistic, reps=resamples)[1][""]
        finally:
            np.random.set_state(state)
    return np.column_stack([value, *bounds])


def _weighted(blocks: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """All runs, and weights that sum to one and give each game the same share."""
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
    """`sides` alternates the method's blocks and the baseline's. A tie counts a half."""
    pairs = zip(sides[::2], sides[1::2], strict=True)
    signs = np.concatenate([np.sign(x[:, None] - y).mean(axis=(0, 1)) for x, y in pairs])
    return np.array([(1 + signs.mean()) / 2])
