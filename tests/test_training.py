"""The training notebooks, through the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import TINY_GRID, laprl, run, run_cells, sets, summary
from PIL import Image
from safetensors.torch import load_file

from laprl import cosine_score, exact_spectrum
from laprl.build.pqn import make_envs, make_network
from laprl.envs.grid import GridWorld
from laprl.envs.maps import read_map
from laprl.runs.finished import load_run
from laprl.studies import project

TINY_ATARI = {
    "threads": 1,
    "num_envs": 4,
    "rollout_steps": 16,
    "minibatches": 2,
    "laplacian.minibatches": 1,
    "evaluation": {"episodes": 2, "epsilon": 0.5, "max_steps": 300, "fresh_rollouts": 1},
}


def train_pqn(folder, env, steps, settings):
    laprl("train", "pqn", "--env", env, "--steps", steps, "--out", folder, *sets(settings))
    return load_run(folder)


@pytest.fixture(scope="module")
def breakout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder with spaces")
    return folder, train_pqn(folder, "BreakoutNoFrameskip-v4", 256, TINY_ATARI | {"device": "cpu"})


def test_the_same_seed_gives_the_same_run(breakout, tmp_path):
    folder, first = breakout
    second = train_pqn(tmp_path, "breakout", 256, TINY_ATARI | {"device": "cpu"})
    assert first.summary["scores"] == second.summary["scores"]
    weights = [load_file(place / "weights.safetensors") for place in (folder, tmp_path)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_leaves_its_record(breakout):
    folder, finished = breakout
    names = {path.name for path in folder.iterdir() if path.suffix != ".lock"}
    expected = {
        "config.json",
        "metrics.jsonl",
        "weights.safetensors",
        "readout.safetensors",
        "notebook.ipynb",
        "summary.json",
    }
    assert names == expected
    assert [row["step"] for row in finished.metrics] == [64, 128, 192, 256]
    assert finished.summary["score"] == np.mean(finished.summary["scores"])
    assert finished.metrics[-1]["feature_drift"] > 0
    assert 0 < finished.metrics[-1]["effective_sample_size"] <= 1


def test_another_run_is_not_written_over_it(breakout):
    folder, _ = breakout
    before = summary(folder)
    assert "another --out" in run("laprl", "train", "pqn", "--out", folder, status=2)
    assert summary(folder) == before


def test_a_finished_run_plays_as_a_gif(breakout, monkeypatch):
    monkeypatch.setattr("laprl.build.readout.LEAST_STEPS", 0)
    scope = run_cells(project.notebook("inspect_run"), {"run": breakout[0]})
    episode, steps = scope["episode"], len(scope["episode"].frames)
    assert (episode.shapley.shape, episode.features.shape) == ((steps, 2), (steps, 32))
    assert Image.open(scope["gif"]).n_frames > 1


def test_shapley_values_are_drawn_and_need_a_fusion_run(breakout):
    notebook = project.notebook("shapley")
    scope = run_cells(notebook, {"run": breakout[0], "settings": {"episodes": 1}})
    assert [bar.get_width() for bar in scope["axes"][1].patches] == scope["absolute"].tolist()
    alone = Path(__file__).parent / "released/d202048/picture"
    with pytest.raises(ValueError, match="is L:S-BP; only Fusion"):
        run_cells(notebook, {"run": alone, "trust": True})


@pytest.mark.parametrize("pretraining", [0, 1024])
def test_a_frozen_branch_moves_only_in_pretraining(tmp_path, pretraining):
    settings = {
        "laplacian": {"freeze": True, "pretrain_steps": pretraining},
        "evaluation": {"episodes": 1, "max_steps": 25},
        "overlap": True,
    }
    finished = train_pqn(tmp_path, "grid:GridMaze-11", 2048, settings)
    torch.manual_seed(0)
    initial = make_network(finished.settings, make_envs(finished.settings, 1))
    same = torch.equal(
        initial.laplacian.output.weight, finished.network.laplacian.output.weight.cpu()
    )
    assert same == (pretraining == 0)
    assert not torch.equal(initial.head[-1].weight, finished.network.head[-1].weight)
    assert [row["step"] for row in finished.metrics] == [1024, 2048]
    assert all(row["feature_drift"] < 1e-5 and 0 < row["cosine"] <= 1 for row in finished.metrics)


def test_a_centre_slows_down_with_the_step_size(tmp_path):
    """The control takes no gradient step, and play is random, so only the centre's rate differs."""
    settings = {"num_envs": 8, "rollout_steps": 4, "minibatches": 1, "epsilon_final": 1}
    settings |= {"laplacian": {"control": "untrained", "minibatches": 1}}
    settings |= {"evaluation": {"episodes": 1, "max_steps": 25, "fresh_rollouts": 0}}
    falling, steady = (
        train_pqn(tmp_path / name, "minatar:breakout", 640, settings | {"lr_decay": decay}).metrics
        for name, decay in (("falling", True), ("steady", False))
    )
    assert falling[0]["feature_drift"] == steady[0]["feature_drift"]
    assert 0 < falling[-1]["feature_drift"] < steady[-1]["feature_drift"] / 10


def test_a_grid_run_can_be_scored_again_from_its_files(tmp_path):
    layout = tmp_path / "my map.txt"
    layout.write_text(read_map("GridMaze-9").replace("X", "#"))
    settings = TINY_GRID | {"map": str(layout), "steps": 20_000, "encoder.hidden": [64, 64]}
    laprl("train", "grid", "--out", tmp_path / "run", *sets(settings))
    result = summary(tmp_path / "run")
    vectors, policy = (
        pd.read_csv(tmp_path / "run" / f"{n}.csv") for n in ("eigenvectors", "policy")
    )
    assert list(policy) == ["row", "col", "up", "down", "left", "right"]

    world = GridWorld(read_map("GridMaze-9"), tuple(result["goal"]), result["slip"])
    dynamics = world.dynamics().toarray().reshape(13, 4, 13)
    chain = 0.999 * np.einsum("sa,sat->st", policy.iloc[:, 2:], dynamics) + 0.001 / 13
    cosine = cosine_score(vectors.iloc[:, 2:], exact_spectrum(chain)).mean()
    assert result["cosine"] == pytest.approx(cosine, abs=1e-9)
    assert cosine > 0.9
    assert json.loads((tmp_path / "run" / "config.json").read_text())["format"] == 2
