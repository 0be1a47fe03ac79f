"""The Atari report's figures. Each takes a tidy table and returns a figure, without a caption."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from laprl.report.style import plain
from laprl.report.summaries import METRIC_TITLES

FIGURE2_GAMES = ("bowling", "pong", "skiing", "tutankham")
BRANCHES = {"td": ("TD branch", "C0"), "laplacian": ("Laplacian branch", "C1")}
DIAGNOSTICS = {
    "td_loss": "TD loss",
    "epsilon": "Exploration ε",
    "steps_per_second": "Steps a second",
    "graph_term": "Graph term",
    "orthogonality_error": "Orthogonality error",
    "effective_rank": "Effective rank",
    "feature_drift": "Feature drift",
    "effective_sample_size": "Effective sample size",
}
Looks = dict[str, dict]


def method_looks(methods: list[str]) -> Looks:
    """A colour and line style for each method, to be shared by all figures."""
    styles = ("-", "--", ":", "-.", (0, (6, 2)), (0, (3, 1, 1, 1, 1, 1)))
    return {
        method: {"color": f"C{i % 10}", "linestyle": styles[i // 10 % len(styles)]}
        for i, method in enumerate(methods)
    }


def plot_aggregates(estimates: pd.DataFrame, looks: Looks) -> Figure:
    methods = list(estimates["method"].unique())
    figure, axes = _panels(4, 4, 2.4, 0.9 + 0.26 * len(methods), methods)
    for ax, (metric, title) in zip(axes, METRIC_TITLES.items(), strict=True):
        _intervals(ax, estimates[estimates["metric"] == metric], methods, looks)
        ax.set_title(title + " (lower is better)" * (metric == "optimality_gap"))
    figure.supxlabel("Human-normalised score", size=9)
    return figure


def plot_profiles(profiles: pd.DataFrame, looks: Looks) -> Figure:
    figure, [ax] = _panels(1, 1, 8, 4.8)
    for method, rows in profiles.groupby("method", sort=False):
        look = looks[method]
        ax.plot(rows["threshold"], rows["value"], **look)
        ax.fill_between(
            rows["threshold"], rows["low"], rows["high"], color=look["color"], alpha=0.12, lw=0
        )
    ax.set(xlabel="Human-normalised score τ", ylabel="Fraction of runs above τ", ylim=(-0.02, 1.02))
    _legend(figure, profiles, looks)
    return figure


def plot_improvements(improvements: pd.DataFrame, looks: Looks) -> Figure:
    methods = list(improvements["method"])
    figure, [ax] = _panels(1, 1, 6, 0.9 + 0.26 * len(methods), methods)
    _intervals(ax, improvements, methods, looks)
    ax.axvline(0.5, color="0.5", linestyle="--", linewidth=1)
    ax.set_xticks(np.linspace(0, 1, 5))
    ax.set(xlim=(-0.02, 1.02), xlabel=plain(f"P(method > {improvements['baseline'].iloc[0]})"))
    return figure


def plot_raw(table: pd.DataFrame, looks: Looks) -> Figure:
    methods = [method for method in looks if method in set(table["method"])]
    figure, axes = _panels(table["game"].nunique(), 4, 2.6, 0.9 + 0.26 * len(methods), methods)
    for ax, (game, rows) in zip(axes, table.groupby("game"), strict=True):
        _intervals(ax, rows, methods, looks)
        ax.set_title(plain(game))
    figure.supxlabel("Raw score", size=9)
    return figure


def plot_curves(curves: pd.DataFrame, looks: Looks) -> Figure:
    """Each game's training score: mean and range over seeds, where every seed has one."""
    games = curves["game"].nunique()
    figure, axes = _panels(games, 5, *((8.4 / games, 3.2) if games <= 2 else (2.8, 2.1)))
    for ax, (game, rows) in zip(axes, curves.groupby("game"), strict=True):
        for method, runs in rows.groupby("method", sort=False):
            seeds = _complete(runs, "game_score")
            if len(seeds):
                look, low, high = looks[method], seeds.min(axis=1), seeds.max(axis=1)
                _line(ax, seeds.mean(axis=1), look)
                ax.fill_between(seeds.index, low, high, color=look["color"], alpha=0.1, lw=0)
        _over_steps(ax, game, rows["step"].max(), "no method finished\na game in every seed")
    figure.supxlabel("Steps", size=9)
    figure.supylabel("Score in training games", size=9)
    _legend(figure, curves, looks)
    return figure


def plot_diagnostics(curves: pd.DataFrame, looks: Looks) -> Figure:
    """Each diagnostic's median over a method's runs, where every run has one."""
    figure, axes = _panels(len(DIAGNOSTICS), 4, 2.9, 2.4)
    for ax, (column, title) in zip(axes, DIAGNOSTICS.items(), strict=True):
        for method, runs in curves.groupby("method", sort=False):
            if column in runs and len(values := _complete(runs, column)):
                _line(ax, values.median(axis=1), looks[method])
        if ax.lines and 0 < 100 * ax.dataLim.ymin < ax.dataLim.ymax:
            ax.set_yscale("log")
        _over_steps(ax, title, curves["step"].max(), "not logged")
    figure.supxlabel("Steps", size=9)
    _legend(figure, curves, looks)
    return figure


def figure2_games(games: pd.Series) -> list[str]:
    """The paper's four games where present, made up to four from the first of the others."""
    return sorted(games.unique(), key=lambda game: game not in FIGURE2_GAMES)[:4]


def plot_shapley(table: pd.DataFrame, kind: str) -> Figure:
    """A panel for each game, with a pair of bars for each method. `kind` is signed or absolute."""
    table = table[table["kind"] == kind]
    methods = list(table["method"].unique())
    figure, axes = _panels(table["game"].nunique(), 5, 2.5, 0.6 + 0.4 * len(methods), methods)
    for ax, (game, rows) in zip(axes, table.groupby("game"), strict=True):
        for offset, (branch, (_, colour)) in zip((-0.19, 0.19), BRANCHES.items(), strict=True):
            bars = rows[rows["branch"] == branch]
            places = [methods.index(method) + offset for method in bars["method"]]
            ax.barh(places, bars["value"], 0.36, color=colour)
            ax.hlines(places, bars["low"], bars["high"], color="0.15", linewidth=1)
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_title(plain(game))
        _mark_missing(ax, rows, methods)
    figure.supxlabel(f"Mean {kind} Shapley contribution to Q", size=9)
    handles = [Patch(color=colour, label=label) for label, colour in BRANCHES.values()]
    figure.legend(handles=handles, loc="outside upper center", ncols=2)
    return figure


def plot_game_table(means: pd.DataFrame) -> Figure:
    """Games × methods, coloured by human-normalised score."""
    figure, ax = plt.subplots(figsize=(9.5, 0.6 + 0.26 * len(means)), layout="constrained")
    norm = SymLogNorm(linthresh=1, vmin=-1000, vmax=1000)
    ax.imshow(means, cmap="RdBu", norm=norm, aspect="auto", alpha=0.6)
    for (row, column), value in np.ndenumerate(means.to_numpy()):
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", size=8)
    ax.set_xticks(range(means.shape[1]), map(plain, means.columns))
    ax.set_yticks(range(len(means)), map(plain, means.index))
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return figure


def _panels(
    count: int, most_columns: int, width: float, height: float, labels: list[str] | None = None
) -> tuple[Figure, list[Axes]]:
    """`count` panels of about `width` × `height` inches, with `labels` down the left."""
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    margin = 0.085 * max(map(len, labels)) if labels else 0
    size = (max(5, columns * width) + margin, rows * height + 0.5)
    figure = plt.figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[divmod(i, columns)]) for i in range(count)]
    for i, ax in enumerate(axes):
        ax.grid(axis="x" if labels else "both")
        if labels:
            ax.set_yticks(range(len(labels)), map(plain, labels) if i % columns == 0 else [])
            ax.set_ylim(len(labels) - 0.4, -0.6)
            ax.tick_params(axis="y", length=0)
            ax.xaxis.set_major_locator(MaxNLocator(4))
    return figure, axes


def _intervals(ax: Axes, rows: pd.DataFrame, methods: list[str], looks: Looks) -> None:
    for row in rows.itertuples():
        place, colour = methods.index(row.method), looks[row.method]["color"]
        if pd.isna(row.low):
            ax.plot(row.value, place, "o", color=colour)
        else:
            ax.barh(place, row.high - row.low, 0.6, left=row.low, color=colour, alpha=0.75)
            ax.vlines(row.value, place - 0.3, place + 0.3, color="black", linewidth=1.2)
    ax.use_sticky_edges = False
    _mark_missing(ax, rows, methods)


def _mark_missing(ax: Axes, rows: pd.DataFrame, methods: list[str]) -> None:
    for place, method in enumerate(methods):
        if method not in set(rows["method"]):
            where = ax.get_yaxis_transform()
            ax.text(0.5, place, "missing", transform=where, ha="center", va="center", c="0.4")


def _complete(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Steps × runs, at steps where all have a value: the first runs to have one are not typical."""
    return runs.pivot(index="step", columns=["game", "seed"], values=column).astype(float).dropna()


def _line(ax: Axes, values: pd.Series, look: dict) -> None:
    marker = "." if len(values) < 10 else None
    ax.plot(values.index, values.to_numpy(), marker=marker, linewidth=1.2, **look)


def _over_steps(ax: Axes, title: str, last_step: float, if_empty: str) -> None:
    ax.set(title=plain(title), xlim=(0, 1.03 * last_step))
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if not ax.lines:
        ax.text(0.5, 0.5, if_empty, transform=ax.transAxes, ha="center", va="center", c="0.4")
        ax.set_yticks([])


def _legend(figure: Figure, rows: pd.DataFrame, looks: Looks) -> None:
    methods = list(rows["method"].unique())
    entry = 0.7 + 0.075 * max(map(len, methods))  # inches
    most = max(1, int(figure.get_figwidth() / entry))
    lines = math.ceil(len(methods) / most)
    figure.set_figheight(figure.get_figheight() + 0.2 * (lines - 1))
    figure.legend(
        [Line2D([], [], **looks[method]) for method in methods],
        [plain(method) for method in methods],
        loc="outside upper center",
        ncols=math.ceil(len(methods) / lines),
    )
