"""The figures of Ahmed et al., from a study's grid CSVs."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from laprl.envs.grid import GridWorld
from laprl.envs.maps import MAPS, parse_map, read_map
from laprl.laplacian.forms import state_chain
from laprl.laplacian.spectrum import exact_spectrum
from laprl.report.grid_data import GridResults
from laprl.report.intervals import t_interval
from laprl.report.maps import draw_map
from laprl.report.style import plain
from laprl.report.summaries import CONFIGURATION

LABELS = {
    "cosine": "mean cosine",
    "reward": "reward an episode",
    "drift": "policy drift δ",
    "rho_min": "smallest stationary probability",
    "grad_norm": "gradient norm",
}
COLUMNS = 4


def curve_panels(curves: pd.DataFrame, experiments: list[str], metric: str) -> Figure:
    """A panel for each experiment and map, with a line and a 95% t interval for each variant."""
    panels = list(
        curves[curves.experiment.isin(experiments)].groupby(["experiment", "map"], sort=False)
    )
    figure, axes = _panels(len(panels), height=3.3)
    for axis, ((experiment, name), panel) in zip(axes, panels, strict=True):
        lines, labels = [], []
        for number, (variant, runs) in enumerate(panel.groupby("variant", sort=False)):
            steps, values = zip(*runs.groupby("step")[metric], strict=True)
            mean, low, high = np.array([t_interval(value) for value in values]).T
            (line,) = axis.plot(
                steps, mean, "--" if number % 2 else "-", marker="." * (len(steps) < 3)
            )
            axis.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
            lines.append(line)
            labels.append(plain(str(variant)))
        axis.set(title=plain(f"{name}: {experiment}"), xlabel="steps", ylabel=LABELS[metric])
        axis.xaxis.set_major_formatter(EngFormatter(sep=""))
        axis.set_ylim(*((0, 1.02) if metric == "cosine" else (0, None)))
        axis.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    return figure


def two_policies(results: GridResults) -> Figure | None:
    """The second eigenvector under the uniform policy, and under a policy that was learned."""
    keys = [*CONFIGURATION, "seed"]
    drawn = results.runs[results.runs.agent != "uniform"].merge(
        results.vectors[keys].drop_duplicates()
    )
    if drawn.empty:
        return None
    run = drawn.iloc[0]
    vectors = results.vectors[(results.vectors[keys] == run[keys]).all(axis=1)]
    goal = None if pd.isna(run.goal_row) else (int(run.goal_row), int(run.goal_col))
    world = GridWorld(results.maps[run["map"]], goal, run.slip)
    chain = state_chain(world.dynamics(), np.full((len(world.cells), 4), 0.25))
    uniform = exact_spectrum(chain, 2, restart=1 / run.episode_steps).eigenvectors[:, 1]
    exact = _agreeing(vectors.exact.to_numpy(), uniform)
    agent = run.agent.upper()
    pictures = {
        "uniform policy, exact": uniform,
        f"final {agent} policy, exact": exact,
        f"final {agent} policy, learned": _agreeing(vectors.learned.to_numpy(), exact),
    }
    figure, axes = _panels(3)
    for axis, (title, values) in zip(axes, pictures.items(), strict=True):
        figure.colorbar(draw_map(axis, world.floor, values, goal, title=title), shrink=0.8)
    figure.suptitle(plain(f"{run['map']}, seed {run.seed}"))
    return figure


def map_gallery(maps: dict[str, str]) -> Figure:
    layouts = {name: read_map(name) for name in MAPS} | maps
    figure, axes = _panels(len(layouts))
    for axis, (name, layout) in zip(axes, layouts.items(), strict=True):
        floor = parse_map(layout)
        draw_map(axis, floor, title=plain(f"{name} ({floor.sum()} cells)"))
    return figure


def error_against_drift(runs: pd.DataFrame) -> Figure:
    """Each run's final error against the drift that it met, summed over training."""
    panels = list(runs.groupby("map", sort=False))
    figure, axes = _panels(len(panels), width=4.6)
    for axis, (name, panel) in zip(axes, panels, strict=True):
        groups = list(panel.groupby("variant", sort=False))
        dots = [axis.scatter(group.total_drift, 1 - group.cosine, s=18) for _, group in groups]
        axis.set(title=plain(str(name)), xlabel="total policy drift Σδ", ylabel="1 − mean cosine")
        axis.update_datalim([(0, 0)])
        axis.legend(dots, [plain(str(variant)) for variant, _ in groups], frameon=True)
    return figure


def _panels(count: int, width: float = 3.3, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    rows, columns = -(-count // COLUMNS), min(count, COLUMNS)
    size = max(width * columns, 4.6), height * rows
    figure = plt.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _agreeing(vector: np.ndarray, other: np.ndarray) -> np.ndarray:
    return vector * np.copysign(1, vector @ other)
