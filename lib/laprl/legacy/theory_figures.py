"""Figures for the numerical check of Ahmed et al.'s theory."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

Curves = Mapping[str, ArrayLike]


def panels(
    curves: Mapping[str, Curves], steps: ArrayLike, log_steps: bool = False, scale: str = "log"
) -> Figure:
    """One panel for each quantity, with a line for each case. Bounds are dashed."""
    size = 4.2 * len(curves) + 0.8, 3.0
    figure, axes = plt.subplots(1, len(curves), figsize=size, layout="constrained", squeeze=False)
    for axis, (quantity, cases) in zip(axes[0], curves.items(), strict=True):
        for label, values in cases.items():
            axis.plot(steps, values, "--" if "bound" in label else "-", label=label)
        axis.set(xlabel="step", ylabel=quantity, yscale=scale)
        axis.set_xscale("log" if log_steps else "linear")
        axis.grid()
        axis.legend()
    return figure


def ratio_chart(table: pd.DataFrame) -> Figure:
    """Each claim's `ratio` of bound to measurement, as a bar from 1. A failure points left."""
    figure, axis = plt.subplots(figsize=(7.5, 0.3 * len(table) + 0.9), layout="constrained")
    ratios = table["ratio"].to_numpy()
    drawn = np.maximum(ratios, 0.1)  # Zero has no place on this axis; its label is exact.
    bars = axis.barh(table["claim"], drawn - 1, left=1, color=np.where(table["holds"], "C0", "C3"))
    axis.bar_label(bars, [f"{ratio:.3g}" for ratio in ratios], padding=3)
    axis.axvline(1, color="black", linewidth=0.8)
    axis.set(xscale="log", xlim=(0.02, 20 * drawn.max()), xlabel="bound / measurement")
    axis.invert_yaxis()
    return figure
