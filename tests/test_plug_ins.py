"""A user's objective and encoder in a study; loading runs; starting from them."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from commands import TINY_GRID, laprl, refusal, run_cells, sets
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from laprl import cosine_score, load_run
from laprl.agents.grid_scores import true_spectrum
from laprl.build.parts import make_world
from laprl.envs.grid_batch import observe
from laprl.runs.raw import read_raw
from laprl.settings.resolve import resolve_pqn
from laprl.studies import project
from laprl.studies.params import read_params
from laprl.studies.plan import plan

pytestmark = pytest.mark.usefixtures("elsewhere")
TESTS = Path(__file__).parent
TINY_ATARI = {"env": "breakout", "steps": 64, "num_envs": 4, "minibatches": 2, "device": "cpu"}
TINY_ATARI |= {"network.width": 32, "laplacian": {"minibatches": 1, "dim": 8}}
TINY_ATARI["evaluation"] = {"episodes": 1, "max_steps": 25, "fresh_rollouts": 0}


def train(settings, folder, name="train_pqn"):
    return run_cells(project.notebook(name), {"settings": settings, "folder": str(folder)})


@pytest.fixture(scope="module")
def breakout(tmp_path_factory):
    return train(TINY_ATARI, tmp_path_factory.mktemp("breakout"))


def test_plug_ins_run_beside_the_built_in_ones_and_reload_without_their_source():
    shutil.copy(TESTS / "whitened.py", "mine.py")
    own = {"objective": "mine:Whitened", "objective_options": {"ridge": 1e-5}}
    variants = {"own": {"method": "F:S-BP", "laplacian": own, "network.encoder": "mine:Squashing"}}
    pqn = {"envs": "CartPole-v1", "methods": "PQN:S", "seeds": 0, "variants": variants}
    pqn |= {"settings": {"steps": 2048, "evaluation.episodes": 1}, "shapley_episodes": 1}
    variants = {"AGDO": {"encoder.name": "dense"}, "own": own | {"encoder.name": "mine:Squashing"}}
    settings = {key: value for key, value in TINY_GRID.items() if key != "map"}
    grid = {"seeds": 0, "experiments": {"e": {"maps": "GridMaze-9", "variants": variants}}}
    study = {"pqn": pqn, "grid": grid | {"settings": settings}}
    Path("params.yaml").write_text(json.dumps({"studies": {"s": study}}))
    laprl("study", "s")
    for table, label in {"curves": "method", "grid_curves": "variant"}.items():
        curves = pd.read_csv(f"results/s/{table}.csv")
        assert curves.captured.between(0, 1).equals(curves[label].str.contains("own"))

    jobs = plan(*read_params(Path("params.yaml")).find("s"))
    Path("mine.py").write_text(Path("mine.py").read_text().replace("(3 *", "(2 *"))
    edited = plan(*read_params(Path("params.yaml")).find("s"))
    assert [a.folder == b.folder for a, b in zip(jobs, edited, strict=True)] == [1, 0, 0, 1, 0]

    Path("mine.py").unlink()
    del sys.modules["mine"]
    assert load_run(jobs[1].folder, True).features(np.zeros((3, 2, 4))).shape == (3, 2, 16)
    stored = pd.read_csv(jobs[4].folder / "eigenvectors.csv").to_numpy()
    features = load_run(jobs[4].folder, True).features(stored[:, :2] / 9 - 0.5)
    np.testing.assert_allclose(features, stored[:, 2:], atol=1e-3)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("grid --objective nowhere:X", "nowhere:X does not import: ModuleNotFoundError"),
        ("grid --objective whitened:Absent", "no attribute 'Absent'"),
        ("grid --objective whitened:Empty", "lacks the method loss"),
        ("grid --objective torch.nn:LayerNorm", "is no laprl.Objective, and lacks loss"),
        ("grid --objective whitened:Whitened --set objective_options.x=1", "argument 'x'"),
        ("grid --set encoder.name=image", "encoder image"),
        ("pqn --env CartPole-v1 --set network.encoder=torch.nn:Identity", "to batch × width"),
        ("pqn --set init.run=nowhere", "no finished run"),
    ],
)
def test_a_bad_plug_in_is_named_with_what_it_lacks(command, words):
    assert words in refusal("train", *command.split())
    assert not list(Path().iterdir())


def test_a_loaded_atari_run_is_the_agent_at_the_end(breakout):
    loaded, frames = load_run(breakout["run"].folder), breakout["rollout"].observations
    as_ale_gives = frames.permute(0, 1, 4, 2, 3).numpy()
    for raw in (frames, as_ale_gives):
        assert loaded.act(raw[3]).tolist() == breakout["network"](frames[3]).argmax(1).tolist()
    assert loaded.act(as_ale_gives[0, 0]).shape == ()
    for wrong in (as_ale_gives / 255, np.zeros((210, 160, 3), np.uint8)):
        given = rf"got {wrong.dtype} of shape \({wrong.shape[0]},"
        with pytest.raises(
            ValueError, match=rf"expected uint8 of shape \(..., 4, 84, 84\).*{given}"
        ):
            loaded.features(wrong)


@pytest.mark.parametrize("env", ["CartPole-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_a_loaded_run_takes_what_its_environment_gives(env):
    settings = {"env": env, "method": "L:S-BP", "steps": 1024, "laplacian.dim": 4, "device": "cpu"}
    end = train(settings | {"evaluation": {"episodes": 1, "max_steps": 25}}, "run")
    loaded, (made, *_) = load_run("run"), end["judges"].envs
    raw = [made.reset(seed=seed)[0] for seed in range(3)]
    seen = torch.from_numpy(np.stack([end["judges"].read(one) for one in raw]))
    torch.testing.assert_close(read_raw(loaded.settings, raw)[0], seen)
    assert loaded.act(raw[0]) == end["network"](seen)[0].argmax()
    with pytest.raises(ValueError, match="observations: expected"):
        loaded.act([[99, 99]])


def test_a_loaded_run_takes_a_grid_worlds_own_coordinates():
    settings = {"env": "grid:GridMaze-9", "method": "PQN:S", "steps": 1024}
    judges = train(settings | {"evaluation": {"episodes": 1, "max_steps": 25}}, "run")["judges"]
    seen = observe(judges.world, np.arange(13), None, None)
    assert (read_raw(load_run("run").settings, judges.world.coordinates)[0].numpy() == seen).all()


def test_a_loaded_grid_run_has_its_agents_policy_and_tensorboard_has_its_metrics():
    end = train(TINY_GRID | {"tensorboard": True}, "run", "train_grid")
    loaded, cells = load_run("run"), end["world"].coordinates
    assert loaded.act(cells).tolist() == end["policy"].argmax(1).tolist()
    drawn = loaded.act(cells[[0] * 4000], np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn) / 4000, end["policy"][0], atol=0.03)
    with pytest.raises(ValueError, match="no free cell"):
        loaded.act([-0.5, -0.5])
    events = EventAccumulator("run").Reload().Scalars("cosine")
    expected = [(row["step"], pytest.approx(row["cosine"])) for row in loaded.metrics]
    assert [(event.step, event.value) for event in events] == expected


def test_a_released_runs_read_out_is_rebuilt_from_fresh_play():
    runs = TESTS / "released/d202048/project/results/old/runs"
    grid = load_run(next(runs.glob("grid/*/*/seed0-*")))
    world, policy = make_world(grid.settings, 0), pd.read_csv(grid.folder / "policy.csv")
    truth = true_spectrum(world, policy.to_numpy()[:, 2:], 4)
    features = grid.features(world.coordinates).numpy()
    np.testing.assert_allclose(features.T * truth.stationary @ features, np.eye(4), atol=0.1)
    assert cosine_score(features, truth).mean() > grid.summary["raw_cosine"]

    pqn = load_run(next(runs.glob("pqn/*/*/seed0-*")))
    assert pqn.features(gym.make("CartPole-v1").reset(seed=0)[0]).shape == (2, 4)
    assert (pqn.eigenvalues().diff() > 0).all()


def test_a_frozen_encoder_goes_to_another_game_with_the_actions_that_both_have(breakout):
    source = breakout["run"].folder
    settings = TINY_ATARI | {
        "env": "pong",
        "method": "L:SA-UNI",
        "seed": 1,
        "laplacian.freeze": True,
    }
    train(settings | {"init": {"run": str(source), "part": "laplacian"}}, "run")
    old, new = (load_file(Path(folder, "weights.safetensors")) for folder in (source, "run"))
    branch = [name for name in old if name.startswith("laplacian.")]
    moved = [name for name in branch if not old[name].equal(new[name])]
    assert sorted(moved) == ["laplacian.encoder.centre", "laplacian.film.actions"]
    assert new["laplacian.film.actions"][:4].equal(old["laplacian.film.actions"])


def test_a_whole_agent_starts_as_it_ended_and_is_known_by_its_weights(breakout):
    source = shutil.copytree(breakout["run"].folder, "copy")
    still = {"lr": 1e-30, "laplacian.freeze": True, "network.centre_rate": 0, "seed": 1}
    end = train(TINY_ATARI | still | {"init.run": source}, "run")
    torch.testing.assert_close(end["network"].state_dict(), breakout["network"].state_dict())
    places = source, str(breakout["run"].folder), "run"
    ids = [resolve_pqn(TINY_ATARI, {"init.run": place}).identity() for place in places]
    assert ids[0] == ids[1] != resolve_pqn(TINY_ATARI).identity()
    other = sets(TINY_ATARI | {"init.run": str(source), "laplacian.dim": 4})
    assert "the networks differ: head.0.0.weight is (32, 40)" in refusal("train", "pqn", *other)
    assert "another kind of run" in refusal("train", "grid", "--set", f"init.run={source}")
