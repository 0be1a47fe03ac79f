"""Intervals for means over seeds."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def t_interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean and its Student-t 95% interval. With one value, both bounds are NaN."""
    sample = np.asarray(values, dtype=float).ravel()
    mean = float(sample.mean()) if sample.size else math.nan
    if sample.size < 2:
        return mean, math.nan, math.nan
    half = float(stdtrit(sample.size - 1, 0.975) * sample.std(ddof=1) / math.sqrt(sample.size))
    return mean, mean - half, mean + half


def stratified_t_interval(strata: Iterable[ArrayLike]) -> tuple[float, float, float]:
    """The mean of independent strata's means, with Satterthwaite's degrees of freedom."""
    samples = [np.asarray(values, dtype=float) for values in strata]
    mean, sizes = float(np.mean([s.mean() for s in samples])), np.array([s.size for s in samples])
    if sizes.min() < 2:
        return mean, math.nan, math.nan
    variances = np.array([s.var(ddof=1) for s in samples]) / sizes
    if not variances.any():
        return mean, mean, mean
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    half = float(stdtrit(freedom, 0.975) * math.sqrt(variances.sum()) / len(samples))
    return mean, mean - half, mean + half
