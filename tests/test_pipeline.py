"""The real DVC pipeline on a tiny study, and what does and does not retrain."""

import json
import os
from contextlib import chdir

import pandas as pd
import pytest
from commands import edit_notebook, laprl, run, summary

STUDY = """
study: tiny
studies:
  tiny:
    pqn:
      envs: [breakout]
      methods: ["F:S-BP"]
      seeds: [0]
      settings:
        steps: 128
        threads: 1
        num_envs: 4
        lr: 1e-4
        laplacian.minibatches: 1
        evaluation: {episodes: 1, max_steps: 50, fresh_rollouts: 1}
      shapley_episodes: 1
    grid:
      seeds: [0]
      settings: {steps: 1000, learning_starts: 500, min_updates: 50}
      experiments: {online: {maps: [GridMaze-9], variants: {"=A_$1$": {}}, sweep: {dim: [4]}}}
    report: {resamples: 100, improvement_resamples: 100, references: references.csv}
    reports: [atari, grid, pixels]
"""


@pytest.fixture
def copy(tmp_path):
    folder = tmp_path / "my {study}"
    laprl("init", folder)
    return folder


def finished(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("summary.json")}


def test_dvc_trains_what_is_missing_and_nothing_else(copy):
    def repro(*stages):
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        return run("dvc", "repro", *stages, cwd=copy, env=environment)

    (copy / "params.yaml").write_text(STUDY)
    (copy / "references.csv").write_text("game,random,human\nbreakout,0,10")
    edit_notebook(
        copy / "notebooks" / "train_grid.ipynb", "run.log(learned, ", "run.log(learned, mine=done, "
    )
    repro()
    results, first = copy / "results" / "tiny", finished(copy)
    assert len(first) == 3
    assert pd.read_csv(results / "scores.csv").iloc[0, :3].tolist() == ["F:S-BP", "breakout", 0]
    assert pd.read_csv(results / "shapley.csv").branch.tolist() == ["td", "laplacian"]
    assert "'=A_$1$" in (results / "grid_runs.csv").read_text()
    assert (results / "figures/grid/sweep_dim.pdf").exists()
    assert "mine" in pd.read_csv(results / "grid_curves.csv")
    assert (results / "figures/grid/logged_mine.pdf").exists()
    for part in ("atari", "grid", "theory"):
        assert list((results / "figures" / part).glob("*.png"))
    executed = {path: path.read_text() for path in results.glob("report_*.executed.ipynb")}
    assert len(executed) == 3
    assert (results / "tables/pixels/mazes.csv").exists()
    assert not any(str(copy) in text for text in executed.values())
    assert "F:S-BP" in run("dvc", "metrics", "show", "--json", cwd=copy)

    edit_notebook(copy / "notebooks" / "train_pqn.ipynb", "## Collect", "## Gather")
    edit_notebook(copy / "notebooks" / "train_pqn.ipynb", "figsize=(4, 1.6)", "figsize=(5, 2)")
    assert repro().count("Running stage") == 1  # Only `train`, which has nothing to do.

    (copy / "references.csv").write_text("game,random,human\nbreakout,0,20")
    repro("train")
    assert "study.json" in run("dvc", "status", "report", cwd=copy)

    (copy / "params.yaml").write_text(
        STUDY.replace("[0]\n      settings: {", "[0, 1]\n      settings: {")
    )
    repro("train")
    (added,) = finished(copy).items() - first.items()
    assert added[0].parent.name.startswith("seed1")


def test_a_failed_run_is_named_stops_no_other_and_is_never_a_score(copy):
    settings = {"steps": 2048, "evaluation": {"episodes": 1}}
    variants = {"wild": {"method": "PQN:S", "reward_scale": 1e30}}
    runs = {"envs": "CartPole-v1", "methods": "PQN:S", "seeds": 0, "settings": settings}
    grid = {"seeds": 0, "settings": {"steps": 1000, "learning_starts": 500}}
    grid["experiments"] = {"e": {"maps": "GridMaze-9", "variants": {"v": {}}}}
    studies = {"s": {"pqn": runs | {"variants": variants}, "grid": grid}}
    (copy / "params.yaml").write_text(json.dumps({"studies": studies}))
    edit_notebook(
        copy / "notebooks" / "train_grid.ipynb", "run = Run(job, cfg)", "raise SystemExit(0)"
    )

    with chdir(copy):
        output = laprl("study", "s", status=1)
    wild = "PQN:S (wild) on CartPole-v1, seed 0"
    assert f"{wild} failed: FloatingPointError: the TD loss is not finite" in output
    assert "e: v on GridMaze-9, seed 0 failed: the notebook ended before run.finish()" in output
    (executed,) = copy.glob("results/s/runs/grid/*/*/*/notebook.ipynb")
    assert str(executed) in output
    assert pd.read_csv(copy / "results/s/scores.csv").method.tolist() == ["PQN:S"]
    assert json.loads((copy / "results/s/study.json").read_text())["missing"] == [wild]


def test_an_experiment_in_a_temporary_copy_keeps_its_runs(tmp_path):
    run("git", "init", cwd=tmp_path)
    laprl("init", tmp_path)
    grid = {"seeds": 0, "settings": {"steps": 1000, "learning_starts": 500, "min_updates": 9}}
    grid["experiments"] = {"e": {"maps": "GridMaze-9", "variants": {"v": {}}}}
    (tmp_path / "params.yaml").write_text(
        json.dumps({"study": "s", "studies": {"s": {"grid": grid}}})
    )
    run("dvc", "exp", "run", "--temp", "--name", "trial", "train", cwd=tmp_path)
    run("dvc", "exp", "apply", "trial", cwd=tmp_path)
    (weights,) = tmp_path.glob("results/s/runs/grid/*/*/*/weights.safetensors")
    assert (
        pd.read_csv(tmp_path / "results/s/grid_runs.csv").id.item() == summary(weights.parent)["id"]
    )
    with chdir(tmp_path):
        assert "1 in the run store; 0 to train" in laprl("study", "s", "--dry-run")
