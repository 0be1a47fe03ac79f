"""The interval for a mean over seeds."""

import math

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
