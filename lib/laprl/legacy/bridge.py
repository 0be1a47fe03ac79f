"""PQN on grid worlds: how near each Laplacian branch gets to its target, beside the return."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from laprl.report.intervals import t_interval
from laprl.report.style import plain

KEYS = ["method", "game", "seed"]


def scored_curves(curves: pd.DataFrame) -> pd.DataFrame:
    """The rows in which a branch was scored against exact eigenvectors."""
    return curves.dropna(subset="cosine") if "cosine" in curves else curves.iloc[:0]


def final_scores(scored: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Each run's last cosines, and its evaluation score."""
    return scored.loc[scored.groupby(KEYS, sort=False).step.idxmax()].merge(
        scores[[*KEYS, "score"]]
    )


def accuracy_table(finals: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (game, method), runs in finals.groupby(["game", "method"], sort=False):
        rows.append({"game": game, "method": method, "seeds": len(runs)})
        for name in ("cosine", "subspace", "score"):
            columns = name, f"{name}_low", f"{name}_high"
            rows[-1] |= dict(zip(columns, t_interval(runs[name]), strict=True))
    return pd.DataFrame(rows)


def plot_accuracy(scored: pd.DataFrame, finals: pd.DataFrame, looks: dict[str, Any]) -> Figure:
    """For each map, the mean cosine over training, and each run's score against its last cosine."""
    games = scored.game.unique()
    size = 10.5, 3.4 * len(games)
    figure, axes = plt.subplots(len(games), 2, figsize=size, layout="constrained", squeeze=False)
    for (over_time, against), game in zip(axes, games, strict=True):
        lines, labels = [], []
        for method, rows in scored[scored.game == game].groupby("method", sort=False):
            look = looks[str(method)]
            marker = "o" if look["linestyle"] == "-" else "^"
            means = rows.groupby("step").cosine.mean()
            lines += over_time.plot(means, marker=marker, markevery=[-1], markersize=4, **look)
            labels.append(plain(str(method)))
            runs = finals[(finals.game == game) & (finals.method == method)]
            against.scatter(runs.cosine, runs.score, s=18, marker=marker, color=look["color"])
        over_time.set(
            title=plain(game), xlabel="steps", ylabel="cosine with target", ylim=(0, 1.02)
        )
        over_time.xaxis.set_major_formatter(EngFormatter(sep=""))
        against.set(xlabel="final cosine with target", ylabel="evaluation score", xlim=(0, 1.02))
        against.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
