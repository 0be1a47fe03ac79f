"""Estimate 95% intervals for means over seeds."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit


def t_interval(values: ArrayLike) -> tuple[float, float, float]:
    """Return the mean and its Student-t 95% bounds, which are NaN for a single value."""
    return stratified_t_interval([values])


def stratified_t_interval(strata: Iterable[ArrayLike]) -> tuple[float, float, float]:
    """Return the mean of several games' means, and its Student-t 95% bounds over seeds.

    Each stratum holds one game's values. The bounds are NaN if any stratum has a single value.
    """
    samples = [np.asarray(values, dtype=float) for values in strata]
    mean, sizes = float(np.mean([s.mean() for s in samples])), np.array([s.size for s in samples])
    if sizes.min() < 2:
        return mean, math.nan, math.nan
    variances = np.array([s.var(ddof=1) for s in samples]) / sizes
    half = _half_width(variances, sizes) / len(samples)
    return mean, mean - half, mean + half


def few_seeds_factor(seeds: ArrayLike) -> float:
    """Return how many times too narrow a bootstrap interval is, given each game's seeds.

    Resampling n seeds finds only (n − 1) / n of their variance, and takes that as known. This is
    the width of Student's interval over the bootstrap's, for games of equal variance.
    """
    sizes = np.asarray(seeds, dtype=float)
    resampled = ndtri(0.975) * math.sqrt(((sizes - 1) / sizes**2).sum())
    return _half_width(1 / sizes, sizes) / float(resampled)


def _half_width(variances: np.ndarray, sizes: np.ndarray) -> float:
    """Return half the interval of a sum of means, with Satterthwaite's degrees of freedom."""
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(stdtrit(freedom, 0.975) * math.sqrt(variances.sum()))
