"""Ordinary use under the default settings gives the right number, or one clear line."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from commands import TINY_GRID, edit_notebook, laprl, refusal, run_cells, sets, summary

from laprl import load_run, temporal_pairs
from laprl.agents.evaluation import Moment, evaluate
from laprl.agents.optimizer import FusedRAdam
from laprl.agents.qlambda import epsilon_greedy
from laprl.build.pqn import pair_options
from laprl.envs.vector import Step
from laprl.runs import sources, store
from laprl.settings.resolve import resolve_pqn
from laprl.studies import project

pytestmark = pytest.mark.usefixtures("elsewhere")
TINY = {"env": "CartPole-v1", "method": "L:S-BP", "steps": 256, "num_envs": 8, "rollout_steps": 16}
TINY |= {"network.width": 16, "laplacian.dim": 4, "evaluation": {"episodes": 2, "max_steps": 50}}


@pytest.fixture
def notebooks(elsewhere):
    shutil.copytree(sources.TEMPLATE / "notebooks", "notebooks")


def train(settings, folder="run", kind="pqn", status=0):
    output = laprl("train", kind, "--out", folder, *sets(settings), status=status)
    return output if status else summary(Path(folder))


@pytest.mark.parametrize("env", ["pong", "minatar:seaquest", "CartPole-v1"])
def test_a_uniform_policy_branch_weighs_six_actions_alike(env):
    settings, rng, shape = (
        resolve_pqn({"env": env, "method": "L:SA-UNI"}),
        np.random.default_rng(0),
        (100, 4000),
    )
    greedy_first = np.tile(np.eye(6)[0], (np.prod(shape), 1))
    actions, probs = (
        x.reshape(shape) for x in epsilon_greedy(greedy_first, settings.epsilon_final, rng)
    )
    choices = {"actions": actions, "action_probs": probs, "num_actions": 6}
    pairs = temporal_pairs(actions, np.zeros(shape, bool), **choices, **pair_options(settings))
    shares = np.bincount(pairs.actions[pairs.source], pairs.weight) / pairs.weight.sum()
    np.testing.assert_allclose(shares, 1 / 6, atol=0.01)
    assert pairs.effective_fraction > 0.03


def test_an_environment_that_draws_from_the_global_generators_repeats():
    settings = TINY | {"env": "odd_envs:Gusty-v0"}
    shutil.copy(Path(__file__).with_name("odd_envs.py"), ".")
    first, second, other = (
        train(settings | {"seed": s}, f"run{i}") for i, s in enumerate((0, 0, 1))
    )
    assert first["scores"] == second["scores"] != other["scores"]
    assert load_run("run0").play().score == load_run("run1").play().score


def test_an_objective_cannot_overwrite_the_runs_own_numbers():
    shutil.copy(Path(__file__).with_name("whitened.py"), "mine.py")
    result = train(TINY_GRID | {"objective": "mine:Boastful", "dim": 4}, kind="grid")
    row = store.read_metrics(Path("run"))[-1]
    assert (row["objective_reward"], row["objective_drift"]) == (123, 7)
    assert result["reward"] == row["reward"] != 123 and result["drift"] == row["drift"] < 2


@pytest.mark.usefixtures("notebooks")
def test_the_untrained_control_is_the_edited_network_with_a_frozen_part():
    edit = (
        "    network.laplacian.encoder[1] = torch.nn.Tanh()\\n"
        "    network.head[0][1].requires_grad_(False)\\n"
        "    return network"
    )
    edit_notebook(project.notebook("train_pqn"), "    return network", edit)
    result = train(TINY | {"laplacian.freeze": True})
    assert result["untrained_roughness"] == pytest.approx(result["fresh_roughness"])


@pytest.mark.parametrize(("objective", "steps"), [("allo", 4096), ("rayleigh", 65_536)])
def test_a_loaded_runs_features_are_orthonormal_on_its_own_play(objective, steps):
    """The longer run saves its read-out, and the shorter has it measured as it is loaded."""
    train(
        TINY
        | {
            "steps": steps,
            "num_envs": 32,
            "rollout_steps": 32,
            "epochs": 1,
            "laplacian.objective": objective,
            "lr": 1e-5,
        }
    )
    run, rng, seen = load_run("run"), np.random.default_rng(5), []
    envs = gym.make_vec("CartPole-v1", 32, "sync", {"autoreset_mode": "SameStep"})
    observations = envs.reset(seed=5)[0]
    for _ in range(500):
        seen.append(observations)
        explore = rng.random(32) < run.settings.epsilon_final
        observations = envs.step(
            np.where(explore, rng.integers(2, size=32), run.act(observations))
        )[0]
    features = run.features(np.concatenate(seen)).double()
    np.testing.assert_allclose(features.T @ features / len(features), np.eye(4), atol=0.25)


def test_a_run_in_which_no_pair_survives_goes_on():
    shutil.copy(Path(__file__).with_name("odd_envs.py"), ".")
    assert train(TINY | {"env": "odd_envs:OneStep-v0"})["episodes"] == 2
    assert [row["step"] for row in store.read_metrics(Path("run"))] == [128, 256]


def test_an_unused_parameter_stays_as_it_is():
    used, unused = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))
    used.sum().backward()
    FusedRAdam([used, unused], 0.5).step()
    assert (used.tolist(), unused.tolist()) == ([0.5, 0.5], [1, 1])


def test_a_stall_is_told_from_a_long_game_that_is_still_scoring():
    """Three games of 3,000 steps: one stops scoring early, one scores on, and one really ends."""

    def moments():
        score = np.zeros(3)
        for t in range(1, 3001):
            reward, end = np.array([t <= 3, t % 500 == 0, 0.0]), np.full(3, t == 3000)
            score, capped = score + reward, end & [True, True, False]
            step = Step(np.zeros((3, 1)), reward, end & ~capped, capped, None, end, capped, score)
            yield Moment(np.zeros(3, int), np.ones(3, bool), step)

    result = evaluate(moments())
    assert [result[name] for name in ("scores", "capped", "stalled", "stalled_points")] == [
        [3, 6, 0],
        2,
        1,
        3,
    ]


def test_a_study_needs_its_starting_run_only_to_train():
    train(TINY, "first")
    settings = {key: value for key, value in TINY.items() if key not in ("env", "method")}
    pqn = {
        "envs": "CartPole-v1",
        "methods": "L:S-BP",
        "seeds": 0,
        "settings": settings | {"init.run": "first"},
    }
    Path("params.yaml").write_text(json.dumps({"studies": {"s": {"pqn": pqn}}}))
    laprl("study", "s")
    shutil.rmtree("first")
    assert "is complete; see" in laprl("study", "s")
    shutil.rmtree("results/s/runs")
    assert "is complete; see" in laprl("study", "s", "--outdated")
    (row,) = pd.read_csv("results/s/runs.csv").itertuples()
    assert f"torch {torch.__version__.partition('+')[0]}" in row.versions
    assert "first holds no finished run" in refusal("study", "s")


def test_a_mistyped_starting_run_never_gets_the_results_of_a_run_from_scratch():
    settings = {key: value for key, value in TINY.items() if key not in ("env", "method")}
    pqn = {"envs": "CartPole-v1", "methods": "L:S-BP", "seeds": 0, "settings": settings}
    pqn["variants"] = {"warm": {"method": "L:S-BP", "init.run": "mistyped"}}
    Path("params.yaml").write_text(json.dumps({"studies": {"s": {"pqn": pqn}}}))
    assert "mistyped holds no finished run" in refusal("study", "s")
    laprl("study", "s", "--only", "L:S-BP on")
    assert pd.read_csv("results/s/runs.csv").method.tolist() == ["L:S-BP"]
    assert "mistyped holds no finished run" in refusal("study", "s")


@pytest.mark.usefixtures("notebooks")
def test_a_notebook_runs_without_its_metadata_and_is_refused_without_its_tags():
    notebook = json.loads((path := project.notebook("train_grid")).read_text())
    path.write_text(json.dumps(notebook | {"metadata": {}}))
    train(TINY_GRID, kind="grid")
    with pytest.raises(ValueError, match="is a grid run, and only a PQN run can play"):
        run_cells(project.notebook("inspect_run"), {"run": "run"})
    path.write_text(
        json.dumps(notebook | {"cells": [c | {"metadata": {}} for c in notebook["cells"]]})
    )
    assert "without the tag `parameters`" in refusal("train", "grid", "--out", "other")
    assert not Path("other").exists()


@pytest.mark.usefixtures("notebooks")
def test_a_run_that_runs_out_of_memory_says_so():
    edit_notebook(project.notebook("train_grid"), "import numpy as np", "bytearray(2**60)")
    assert "ran out of memory" in train(TINY_GRID, kind="grid", status=1)
