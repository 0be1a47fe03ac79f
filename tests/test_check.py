"""`make check` accepts a run that comes out the same, and refuses one that does not."""

import json
import runpy
import shutil
from pathlib import Path

import pandas as pd
import torch
from commands import TINY_GRID, laprl

from laprl.studies.params import read_params
from laprl.studies.plan import plan

check = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/check.py"))


def edit(path, column, value):
    frame = pd.read_csv(path, dtype=str)
    frame.loc[0, column] = value
    frame.to_csv(path, index=False)


def test_a_retrained_run_differs_in_a_changed_number_alone(elsewhere, monkeypatch):
    settings = {key: value for key, value in TINY_GRID.items() if key != "map"}
    experiment = {"maps": ["GridMaze-9"], "variants": {"AGDO": {"agent": "uniform"}}}
    study = {"grid": {"seeds": [0], "settings": settings, "experiments": {"e": experiment}}}
    Path("params.yaml").write_text(json.dumps({"study": "s", "studies": {"s": study}}))
    laprl("study", "s")
    (job,) = plan(*read_params(Path("params.yaml")).find("s"))
    committed, project = Path("results/s"), elsewhere / "scratch"
    project.mkdir()
    shutil.copy("params.yaml", project)

    (cosine,) = pd.read_csv(committed / "grid_runs.csv").cosine
    edit(committed / "grid_runs.csv", "cosine", str(cosine + 1e-4))
    assert check["retrain"]("s", job, project).agrees is False
    other = "AVX2" if torch.backends.cpu.get_cpu_capability() == "AVX512" else "AVX512"
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: other)
    assert check["retrain"]("s", job, project).agrees is True  # The same name, and other rounding.

    edit(committed / "grid_runs.csv", "cosine", "5")
    assert check["retrain"]("s", job, project).agrees is False
    (found,) = check["differences"](job, committed, project / committed)
    assert found.startswith("cosine in grid_runs.csv was 5, and is 0.")

    edit(committed / "grid_curves.csv", "subspace", "")
    assert len(check["differences"](job, committed, project / committed)) == 2


def test_a_run_from_another_machine_is_judged_by_roughness_where_no_one_scores(elsewhere):
    settings = {
        "steps": 1024,
        "num_envs": 16,
        "rollout_steps": 8,
        "world.goal": False,
        "laplacian.dim": 4,
        "evaluation": {"episodes": 1, "max_steps": 25, "fresh_rollouts": 1},
    }
    runs = {"envs": ["grid:GridMaze-9"], "methods": ["L:S-BP"], "seeds": [0], "settings": settings}
    Path("params.yaml").write_text(json.dumps({"study": "s", "studies": {"s": {"pqn": runs}}}))
    laprl("study", "s")
    (job,) = plan(*read_params(Path("params.yaml")).find("s"))
    table, project = Path("results/s/runs.csv"), elsewhere / "scratch"
    project.mkdir()
    shutil.copy("params.yaml", project)
    (roughness,) = pd.read_csv(table).fresh_roughness

    edit(table, "fresh_roughness", str(1.2 * roughness))
    edit(table, "hardware", "another CPU")
    assert check["retrain"]("s", job, project).agrees is True
    edit(table, "fresh_roughness", str(3 * roughness))
    assert check["retrain"]("s", job, project).agrees is False
