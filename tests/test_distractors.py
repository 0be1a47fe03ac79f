"""Distractors, the objective that ignores slow ones, and an agent's share of the optimum."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from commands import laprl, refusal, sets, summary
from report_studies import make_study, report, run
from torch import nn

from laprl import (
    ALLO,
    LaplacianLearner,
    NoPairsError,
    Rayleigh,
    load_run,
    temporal_pairs,
    transition_pairs,
)
from laprl.agents.encoders import raw_encoder
from laprl.agents.optimum import game_value, greedy_policy
from laprl.envs.atari import Atari, add_noise
from laprl.envs.grid import GridWorld
from laprl.envs.grid_batch import GridBatch
from laprl.envs.pictures import Camera
from laprl.laplacian.band import Band
from laprl.studies.params import Study
from laprl.studies.plan import plan

PICTURED = {"env": "grid:maze-5x7-0", "world.pictures": True, "network.encoder": "picture"}
PICTURED |= {"steps": 2048, "evaluation": {"episodes": 1, "max_steps": 25}}


def film(distractors, steps=21):
    """Pictures of the outer wall, where the agent never is, as time × game × cell × colour."""
    world = GridWorld("XXXXX\nX...X\nXXXXX", episode_steps=steps - 1)
    envs = GridBatch(world, 2000, camera=Camera(world, distractors))
    frames = [envs.reset(np.arange(3))]
    frames += [envs.step(np.zeros(2000, int)).observation for _ in range(steps - 1)]
    return np.stack(frames)[:, :, 0].astype(float)


def test_distractors_differ_only_in_how_often_they_change():
    none, fast, slow = map(film, ["none", "fast", "slow"])
    assert np.unique(none.reshape(-1, 3), axis=0).tolist() == [[89, 115, 140]]
    for moment in (np.mean, np.std):
        np.testing.assert_allclose(moment(slow[10], (0, 1)), moment(fast[10], (0, 1)), atol=1.2)
    changed = {"fast": np.diff(fast, axis=0).any(-1), "slow": np.diff(slow, axis=0).any(-1)}
    assert changed["fast"].mean() > 0.999
    assert changed["slow"][:-1].mean() == pytest.approx(0.002, abs=0.0004)
    assert changed["slow"][-1].mean() > 0.999  # A new game has a new backdrop.


def test_atari_noise_has_its_size_and_leaves_the_game_alone():
    noise = add_noise(np.full(10**6, 128, np.uint8), 0.05, np.random.default_rng(0)) - 128.0
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.05 * 255), abs=0.06)
    assert add_noise(np.zeros(1000, np.uint8), 0.05, np.random.default_rng(0)).max() < 40

    def play(noise):
        envs = Atari("pong", 1, noise=noise)
        frames = [envs.reset(np.array([0]))]
        return np.stack(frames + [envs.step(np.array([t % 6])).observation for t in range(30)])

    added = (play(0.05) - play(0).astype(float))[4:]
    assert added.std() == pytest.approx(0.05 * 255, abs=0.2)
    assert abs(np.corrcoef(added[1:].ravel(), added[:-1].ravel())[0, 1]) < 0.01


def autoregressive(memories):
    """Independent signals, each of which keeps a share of its last value: 1 − its eigenvalue."""
    memories, rng = np.array(memories), np.random.default_rng(0)
    values = [rng.normal(size=(20_000, len(memories)))]
    for _ in range(3):
        fresh = np.sqrt(1 - memories**2) * rng.normal(size=values[0].shape)
        values.append(memories * values[-1] + fresh)
    ends = np.zeros((4, 20_000), bool)
    return temporal_pairs(np.float32(values), ends, autoreset="same_step", hops=3)


@pytest.mark.parametrize("memory", [0.0, 0.55, 0.998])
def test_bands_loss_is_its_closed_form(memory):
    learner = LaplacianLearner(nn.Linear(1, 1, bias=False), Band(1), batch_size=None)
    cost = np.mean([memory**hop for hop in (1, 2, 3)]) - memory
    assert learner.loss(autoregressive([memory])).item() == pytest.approx(cost / 2 - 1, abs=0.004)


@pytest.mark.parametrize(("objective", "chosen"), [(Rayleigh, 0), (Band, 1)])
def test_rayleigh_prefers_a_slow_distractor_and_band_the_task(objective, chosen):
    torch.manual_seed(0)
    encoder, pairs = nn.Linear(3, 1, bias=False), autoregressive([0.998, 0.8, 0.0])
    learner = LaplacianLearner(encoder, objective(1), lr=0.02, batch_size=4096, remember=False)
    for _ in range(150):
        learner.update(pairs)
    assert encoder.weight[0, chosen].abs() > 0.97 * encoder.weight.norm()


def test_band_refuses_pairs_of_one_hop():
    with pytest.raises(NoPairsError, match="give hops=3"):
        LaplacianLearner(nn.Linear(2, 2), Band(2)).update(transition_pairs(*torch.randn(2, 9, 2)))


def test_clipped_errors_move_the_duals_no_further():
    objective, errors = ALLO(2, dual_lr=0.5, error_clip=0.1), torch.tensor([[-1, 0], [0.04, 3.0]])
    objective.ascend(errors, errors)
    np.testing.assert_allclose(objective.duals, [[-0.05, 0], [0.02, 0.05]], rtol=1e-6)


def test_the_raw_control_is_one_dense_layer_on_centred_pixels():
    encoder, pictures = raw_encoder((2, 3, 1), 5), torch.randint(256, (4, 2, 3, 1))
    encoder.recentre(pictures, 1.0)
    pixels = pictures.flatten(1) / 255
    assert sum(weights.numel() for weights in encoder.parameters()) == 6 * 5 + 3 * 5
    torch.testing.assert_close(encoder(pictures), encoder.dense(pixels - pixels.mean(0)))


def test_a_games_value_by_hand():
    """Two cells and three steps. From the goal: 1 + ½·1½ + ½·1. Beside it: one step, then 1½."""
    world = GridWorld("..", goal=(0, 1), slip=0, episode_steps=3)
    right, left = np.eye(4)[[3, 3]], np.eye(4)[[2, 2]]
    assert game_value(world) == game_value(world, right) == pytest.approx((2.25 + 1.5) / 2)
    assert game_value(world, left) == pytest.approx((1 + 0.5 + 0.25) / 2)


def test_the_greedy_policys_value_is_what_it_scores_among_distractors():
    torch.manual_seed(0)
    world, weights = GridWorld("...\n...", (0, 0), 0.1, episode_steps=20), torch.randn(18, 4)
    envs = GridBatch(world, 20_000, camera=Camera(world))

    def q(pictures):
        return (pictures.flatten(1) - 55.0) @ weights

    seen = envs.reset(np.arange(3))
    for _ in range(20):
        step = envs.step(q(torch.from_numpy(seen)).argmax(1).numpy())
        seen = step.observation
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("laprl.agents.optimum.LOOKS", 2000)
        policy = greedy_policy(world, Camera(world), q, torch.device("cpu"))
    assert game_value(world, policy) == pytest.approx(step.score.mean(), rel=0.04)
    assert game_value(world, policy) < 0.9 * game_value(world)


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("pqn", {"env": "grid:GridRoom-4", "world.distractors": "slow"}, "world.pictures=true"),
        ("pqn", {"env": "minatar:breakout", "atari.noise": 0.1}, "is for Atari games"),
        ("pqn", {"laplacian.objective": "band"}, "set laplacian.hops to 3"),
        ("grid", {"pictures": True, "distractors": "slow"}, "laprl train features"),
        ("grid", {"objective": "band"}, "band is for PQN and features runs"),
    ],
)
def test_what_cannot_work_is_refused(elsewhere, kind, settings, cause):
    assert cause in refusal("train", kind, *sets(settings))


def test_a_td_encoder_is_taken_over_without_its_head_and_its_steps_are_counted(tmp_path):
    first = PICTURED | {"method": "F:S-BP", "laplacian": {"pretrain_steps": 1500, "dim": 4}}
    first |= {"laplacian.objective": "band", "world.distractors": "slow"}
    laprl("train", "pqn", "--out", tmp_path / "a", *sets(first))
    second = PICTURED | {"method": "PQN:S", "seed": 1, "lr": 1e-12}
    second |= {"init": {"run": str(tmp_path / "a"), "part": "td"}}
    laprl("train", "pqn", "--out", tmp_path / "b", *sets(second))
    a, b = (safetensors.torch.load_file(tmp_path / run / "weights.safetensors") for run in "ab")
    assert all(torch.allclose(a[name], b[name], atol=1e-8) for name in b if name.startswith("td."))
    a, b = summary(tmp_path / "a"), summary(tmp_path / "b")
    assert (a["steps_before"], b["steps_before"]) == (1024, 1024 + 2048)
    assert "optimal_share" not in a and 0 < b["optimal_share"] <= 1


def test_features_that_settle_stop_moving_and_are_still_measured(tmp_path):
    settings = PICTURED | {"method": "L:S-BP", "steps": 4096, "laplacian": {"dim": 4}}
    laprl("train", "pqn", "--out", tmp_path, *sets(settings | {"laplacian.settle": 0.5}))
    rows = load_run(tmp_path).metrics
    assert [row["feature_drift"] > 1e-5 for row in rows] == [True, True, False, False]
    assert rows[2]["graph_term"] != rows[3]["graph_term"]


def test_a_variant_plays_its_own_environments_alone(elsewhere):
    variants = {"far": {"method": "PQN:SA", "envs": ["grid:GridMaze-9", "grid:GridRoom-4"]}}
    section = {"envs": ["grid:GridRoom-4", "CartPole-v1"], "methods": ["PQN:S"], "seeds": [0]}
    study = Study.parse({"pqn": section | {"variants": variants}})
    assert study.count() == 4
    assert [job.label.removesuffix(", seed 0") for job in plan("mine", study)] == [
        "PQN:S on grid:GridRoom-4",
        "PQN:SA (far) on grid:GridRoom-4",
        "PQN:S on CartPole-v1",
        "PQN:SA (far) on grid:GridMaze-9",
    ]


def test_the_steps_that_an_agent_needs_are_read_between_its_budgets(tmp_path):
    shares = {"mine": [[0.95, 0.5, 1], [0.85, 0.95, 1], [0, 0.8, 1]], "weak": [[0, 0, 0.5]] * 3}
    runs, sweeps = [], []
    for line, (i, steps) in product(shares, enumerate([100, 400, 1600])):
        sweeps.append({"method": f"{line} {steps}", "line": line, "setting": "steps", "at": steps})
        for seed, own in enumerate(shares[line]):
            more = {"steps": steps, "steps_before": 5000, "optimal_share": own[i]}
            runs.append(run(f"{line} {steps}", "grid:maze-5x7-0", seed, 1.0, **more))
    study = make_study(tmp_path / "study", {"sweeps": sweeps}, runs=runs)
    report("atari", "Learning curves", study=str(study), out=str(tmp_path / "out"))
    mine, weak = pd.read_csv(tmp_path / "out/tables/atari/steps_needed.csv").to_numpy()[:, 2:]
    assert mine.tolist() == pytest.approx([3, 3, 200, 100, 800, 5200])
    assert weak.tolist() == [3, 0, *[np.inf] * 4]
