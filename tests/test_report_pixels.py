"""A small study from pictures, from params.yaml to its report."""

import json
from pathlib import Path

import pandas as pd
import pytest
from commands import laprl, run_cells
from test_pictures import PICTURED

NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "report_pixels.ipynb"
RESULTS = Path("results/small")
pytestmark = pytest.mark.usefixtures("elsewhere")


def train(**study):
    params = {"study": "small", "studies": {"small": {"reports": ["pixels"], **study}}}
    Path("params.yaml").write_text(json.dumps(params))
    laprl("study", "small")


def test_maps_with_one_seed_each_are_pooled():
    settings = {name: value for name, value in PICTURED.items() if name != "map"}
    settings |= {"min_updates": 10, "steps": 6000, "log_points": 2}
    variants = {"Rayleigh": {}, "untrained": {"control": "untrained"}}
    new = {"maps": ["maze-5x7-0", "maze-5x7-1"], "seeds": [7], "variants": variants}
    train(grid={"seeds": [0, 1], "settings": settings, "experiments": {"new": new}})
    laprl("report", "--study", "small")

    runs = pd.read_csv(RESULTS / "grid_runs.csv")
    assert list(runs.seed) == [7] * 4
    table = pd.read_csv(RESULTS / "tables/pixels/mazes.csv")
    assert list(table["map"]) == ["2 new maps"] * 2
    assert list(table.cosine) == pytest.approx(runs.groupby("variant").cosine.mean(), abs=1e-4)
    drawn = {path.stem for path in RESULTS.glob("figures/*/*.png")}
    assert drawn == {"accuracy_against_time", "eigenfunctions_new"}


def test_held_out_measures_reach_the_tables():
    settings = {"steps": 64, "num_envs": 2, "rollout_steps": 32, "minibatches": 1, "epochs": 1}
    settings |= {"laplacian": {"dim": 6, "control": "whitened"}, "network.width": 32}
    settings["evaluation"] = {"episodes": 1, "max_steps": 25, "held_out_steps": 1000}
    settings["evaluation"]["fresh_rollouts"] = 0
    train(pqn={"envs": ["pong"], "methods": ["L:S-BP"], "seeds": [0], "settings": settings})
    run_cells(NOTEBOOK, {"study": str(RESULTS), "out": "drawn"})

    (run,) = pd.read_csv(RESULTS / "runs.csv").itertuples()
    (row,) = pd.read_csv("drawn/tables/pixels/roughness.csv").itertuples()
    assert 0 < row.roughness == pytest.approx(run.held_out_roughness, abs=1e-4)
    fits = pd.read_csv("drawn/tables/pixels/probes.csv").set_index("variable").value
    assert fits["ball y"] == pytest.approx(run.probe_ball_y, abs=1e-4)
    drawn = {path.stem for path in Path("drawn").glob("figures/*/*.png")}
    assert drawn == {"features_pong", "extremes_pong"}
