"""The tables of a grid study. Each comes as numbers, and as `mean ± half-width` for reading."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from laprl.report.intervals import t_interval

CONFIGURATION = ["experiment", "map", "variant"]
SUMMARISED = ["cosine", "raw_cosine", "buffer_cosine", "subspace", "eigenvalue_error", "reward"]
COMPARED = ["cosine", "cosine_over_training", "reward"]


def summary_table(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Final scores with 95% t intervals."""
    return _intervals(
        (dict(zip(CONFIGURATION, keys, strict=True)), group[SUMMARISED])
        for keys, group in runs.groupby(CONFIGURATION, sort=False)
    )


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
    return _intervals(rows)


def _intervals(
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
            digits = 1 if name == "reward" else 3
            spread = f" ± {high - mean:.{digits}f}" if np.isfinite(high) else ""
            shown[-1][name.replace("_", " ")] = f"{mean:z.{digits}f}{spread}"
    return pd.DataFrame(numbers), pd.DataFrame(shown)
