"""The real DVC pipeline on a tiny study, and what does and does not retrain."""

import json
import os
import shutil
from contextlib import chdir

import pandas as pd
import pytest
from commands import edit_notebook, laprl, refusal, run

from laprl.runs import provenance
from laprl.studies import project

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
    report: {resamples: 100, improvement_resamples: 100}
"""
OWN = """
import gymnasium as gym
from prizes import PRIZE

def make():
    return gym.wrappers.TransformReward(gym.make("CartPole-v1").unwrapped, lambda _: PRIZE)

gym.register("Own-v0", make, max_episode_steps=5)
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
    edit_notebook(copy / "notebooks" / "train_grid.ipynb", "run.log(", "run.log(mine=done, ")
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
    assert len(executed) == 2
    assert not any(str(copy) in text for text in executed.values())
    assert "F:S-BP" in run("dvc", "metrics", "show", "--json", cwd=copy)
    assert repro().count("Running stage") == 1  # Only `plan`.

    edit_notebook(copy / "notebooks" / "train_pqn.ipynb", "## Collect", "## Gather")
    edit_notebook(copy / "notebooks" / "train_pqn.ipynb", "live.figure(", "live.figure(2 * ")
    assert repro().count("Running stage") == 1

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
    edit_notebook(copy / "notebooks" / "train_grid.ipynb", "world.reset()", "raise SystemExit(0)")

    with chdir(copy):
        output = laprl("study", "s", status=1)
    wild = "PQN:S (wild) on CartPole-v1, seed 0"
    assert f"{wild} failed: FloatingPointError: the TD loss is not finite" in output
    assert "e: v on GridMaze-9, seed 0 failed: the notebook ended before run.finish()" in output
    (executed,) = copy.glob("results/s/runs/grid/*/*/*/notebook.ipynb")
    assert str(executed) in output
    assert pd.read_csv(copy / "results/s/scores.csv").method.tolist() == ["PQN:S"]
    assert json.loads((copy / "results/s/study.json").read_text())["missing"] == [wild]


def test_init_never_overwrites(copy):
    (copy / "params.yaml").write_text("mine")
    shutil.rmtree(copy / "notebooks")
    assert "params.yaml exists" in refusal("init", copy)
    assert (copy / "params.yaml").read_text() == "mine"
    assert not (copy / "notebooks").exists()


def test_an_edit_to_a_module_that_the_environment_imports_retrains(copy):
    def score():
        output = run("dvc", "repro", "train", cwd=copy)
        (row,) = pd.read_csv(copy / "results/s/runs.csv").itertuples()
        return row.score, row.stale, output

    def write_params(**more):
        runs = {"envs": "own:Own-v0", "methods": "PQN:S", "seeds": 0, "settings": {"steps": 1024}}
        params = {"study": "s", "studies": {"s": {"pqn": runs, **more}}}
        (copy / "params.yaml").write_text(json.dumps(params))

    (copy / "own.py").write_text(OWN)
    (copy / "prizes.py").write_text("PRIZE = 1")
    write_params()
    assert score()[:2] == (5, 0)
    (copy / "prizes.py").write_text("PRIZE = 2")
    write_params(keep_stale=True)
    assert score()[:2] == (5, 1)
    write_params()
    *result, output = score()
    assert result == [10, 0]
    assert "stale (prizes.py changed)" in output
    assert "--keep-stale" in output


def test_a_commit_is_dirty_after_an_edit_but_not_after_a_redraw(copy):
    assert provenance.commit(copy) is None
    (copy / "dvc.lock").touch()
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "first"]):
        run("git", "-c", "user.name=test", "-c", "user.email=", *words, cwd=copy)
    head = run("git", "rev-parse", "HEAD", cwd=copy)[:12]
    for name in ("dvc.lock", "results/.gitignore"):
        (copy / name).write_text("changed")
    assert provenance.commit(copy / "notebooks") == head
    (copy / "params.yaml").write_text("changed")
    assert provenance.commit(copy / "notebooks") == f"{head}-dirty"


def test_source_notebooks_have_no_outputs():
    for path in (project.template() / "notebooks").glob("*.ipynb"):
        assert not any(cell.get("outputs") for cell in json.loads(path.read_text())["cells"]), path
