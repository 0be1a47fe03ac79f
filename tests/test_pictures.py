"""Generated maps, pictured worlds, the controls, and what is measured where there is no truth."""

from itertools import islice

import numpy as np
import pytest
import torch
from commands import laprl, refusal, sets, summary
from scipy.ndimage import label

from laprl import load_run
from laprl.agents.grid_scores import RESOLVED, buffer_eigenvectors, expected_cosines
from laprl.agents.probes import linear_probe, measure_games
from laprl.agents.replay import EpisodeBuffer, PictureBuffer, Steps
from laprl.build.pqn import make_envs, make_network
from laprl.envs.atari import Atari
from laprl.envs.generated import generate
from laprl.envs.grid import GridWorld
from laprl.envs.maps import parse_map, read_map
from laprl.envs.pictures import Camera
from laprl.envs.ram import ADDRESSES, Moment, random_play

PICTURED = {"map": "maze-5x7-0", "preset": "pixels", "dim": 4, "steps": 20_000, "block": 2000}
PICTURED |= {"learning_starts": 2000, "min_updates": 150, "encoder.batch_size": 128}


def walk(world, steps, seed=0):
    rng, taken = np.random.default_rng(seed), []
    world.reset(seed=seed)
    for action in rng.integers(4, size=steps):
        state = world.state
        _, reward, _, cut, _ = world.step(action)
        taken.append((state, action, reward, world.state, cut))
        if cut:
            world.reset()
    return Steps.stack(taken)


@pytest.mark.parametrize("seed", range(5))
def test_a_maze_is_a_spanning_tree_and_a_room_has_its_share_of_walls(seed):
    maze, room = generate(f"maze-11x13-{seed}"), generate(f"room-11x15-{seed}")
    edges = (maze[1:] & maze[:-1]).sum() + (maze[:, 1:] & maze[:, :-1]).sum()
    assert (maze.sum(), edges) == (2 * 5 * 6 - 1, 2 * 5 * 6 - 2)
    assert room.sum() == 9 * 13 - round(0.22 * 9 * 13)
    for floor in (maze, room):
        assert label(floor)[1] == 1
        assert floor[1:-1, 1:-1].sum() == floor.sum()
    assert (maze != generate(f"maze-11x13-{seed + 1}")).any()


def test_a_name_gives_the_same_map_however_it_is_typed_and_in_every_release():
    maze = ["XXXXXXX", "X.....X", "XXXXX.X", "X.....X", "XXXXXXX"]
    assert read_map(" Maze_5×7_00").split() == read_map("maze-5x7-0").split() == maze
    assert parse_map(read_map("room-5x7-0")).sum() == 12


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--map", "maze-10x13-0"], "must be odd, such as 11x13"),
        (["--map", "room-99999x5-0"], "from 5 to 101"),
        (["--preset", "fast", "--set", "pictures=true"], "start from the preset pixels"),
        (["--preset", "pixels", "--set", "encoder.batch_size=16"], "at least 22 pairs"),
    ],
)
def test_impossible_grid_runs_are_refused(elsewhere, words, cause):
    assert cause in refusal("train", "grid", *words)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "PQN:S", "laplacian.control": "whitened"}, "has no Laplacian branch"),
        ({"laplacian": {"objective": "rayleigh", "dim": 200}}, "at least 400 pairs"),
        ({"env": "CartPole-v1", "evaluation.held_out_steps": 1000}, "is for Atari games"),
    ],
)
def test_impossible_pqn_runs_are_refused(elsewhere, settings, cause):
    assert cause in refusal("train", "pqn", *sets(settings))


def test_pictures_are_all_different_and_show_the_agent_through_their_noise():
    world = GridWorld(read_map("GridMaze-9"))
    pictures = Camera(world)([3] * 4000, np.random.default_rng(0)) / 255
    assert len(np.unique(pictures, axis=0)) == 4000
    expected = np.where(world.floor[..., None], 0.15, [0.35, 0.45, 0.55])
    expected[tuple(world.cells[3])] += [0.5, 0.1, 0.2]
    clutter = 0.1 * np.array([0.2, 0.5, 0.1])
    np.testing.assert_allclose(pictures.mean(0), expected + clutter, atol=0.012)
    assert pictures[..., 2].std(0).mean() == pytest.approx(np.hypot(0.05, 0.1 * 0.3), abs=0.001)


def test_pictured_pairs_are_the_steps_that_were_taken():
    world = GridWorld(read_map("GridMaze-9"), episode_steps=7)
    steps = walk(world, 3000)
    buffer = PictureBuffer(torch.zeros(13), 1000, 0.0, lambda states, _: states)
    buffer.add(steps)
    parts = list(buffer.replay(np.random.default_rng(0)))
    for end, states in {"source": steps.state, "target": steps.successor}.items():
        seen = torch.cat([part.observations[getattr(part, end)] for part in parts])
        assert seen.tolist() == states.tolist()


def test_tied_eigenvalues_are_not_resolved_and_distinct_ones_are():
    """In a square, left-to-right ties with top-to-bottom. Their product comes next, alone."""
    world = GridWorld("....\n" * 4, slip=0)
    buffer, rng = EpisodeBuffer(torch.zeros(16), 100), np.random.default_rng(0)
    buffer.add(walk(world, 20_000))
    vectors = buffer_eigenvectors(buffer.pairs(), 4)
    expected = expected_cosines(vectors, (buffer.pairs(rng) for _ in range(24)))
    assert (expected >= RESOLVED).tolist() == [True, False, False, True]


def test_learning_from_pictures_beats_each_control(tmp_path):
    cosine = {}
    for control in ("none", "wide", "whitened", "untrained"):
        settings = PICTURED | {"control": control, "log_points": 1}
        if control != "none":
            del settings["min_updates"]
        laprl("train", "grid", "--out", tmp_path / control, *sets(settings))
        result = summary(tmp_path / control)
        cosine[control] = result["cosine"]
        assert result["updates"] == 150 * (control == "none")
    assert cosine["none"] > 0.97 > cosine["wide"] > cosine["whitened"] > cosine["untrained"]

    world = GridWorld(read_map("maze-5x7-0"))
    fresh = Camera(world)(np.arange(11).repeat(20), np.random.default_rng(9))
    second = np.asarray(load_run(tmp_path / "none").features(fresh))[:, 1].reshape(11, 20)
    assert second.std(1).mean() < 0.2 * second.std()


@pytest.mark.parametrize("control", ["untrained", "whitened", "wide"])
def test_a_control_takes_no_gradient_step(tmp_path, control):
    settings = {"method": "L:S-BP", "env": "grid:maze-5x7-0", "world.pictures": True}
    settings |= {"steps": 4096, "laplacian": {"control": control, "dim": 4}}
    settings |= {"laplacian.wide_steps": 2048} if control == "wide" else {}
    settings |= {"evaluation": {"episodes": 1, "max_steps": 25}, "epsilon_final": 1}
    laprl("train", "pqn", "--out", tmp_path, *sets(settings))
    run = load_run(tmp_path)
    torch.manual_seed(0)
    initial = dict(make_network(run.settings, make_envs(run.settings, 1)).named_parameters())
    moved = {n for n, p in run.network.named_parameters() if not torch.equal(p.cpu(), initial[n])}
    output = {"laplacian.output.weight", "laplacian.output.bias"}
    assert {n for n in moved if n.startswith("lap")} == (output if control == "wide" else set())
    assert (run.metrics[-1]["orthogonality_error"] < 0.3) == (control != "untrained")


@pytest.mark.parametrize("game", ["breakout", "pong"])
def test_held_out_games_are_those_that_an_agent_sees(game):
    envs = Atari(game, 1, noop_max=0)
    seen, moments = envs.reset(np.array([0])), list(islice(random_play(game, 0, noop_max=0), 300))
    for moment in moments:
        assert abs(seen[0].astype(int) - moment.frames).max() <= 1
        step = envs.step(np.array([moment.action]))
        seen = step.observation
        assert step.reset[0] == moment.last
    name, start = {"breakout": ("lives", 5), "pong": ("enemy_score", 0)}[game]
    counted = [int(moment.ram[ADDRESSES[game][name]]) for moment in moments]
    assert counted[0] == start
    assert len({*counted}) >= 5


def test_a_probe_finds_the_share_of_variance_that_the_features_hold():
    features, noise = torch.randn(2, 20_000, 3, generator=torch.Generator().manual_seed(0))
    labels = torch.stack([features @ torch.ones(3) + 7, features[:, 0] + noise[:, 0], noise[:, 1]])
    fits = linear_probe(features * torch.tensor([0.1, 1, 10]), labels.T)
    np.testing.assert_allclose(fits, [1, 0.5, 0], atol=0.015)


def test_roughness_of_waves_by_hand():
    """A wave that turns by θ a step has 1 − cos θ, and a feature that repeats one counts as 1."""
    angles = np.arange(2000)[:, None] * 2 * np.pi / [50, 10]
    waves = np.column_stack([np.ones(2000), np.cos(angles), np.ones(2000)])
    games = (Moment(row, np.array([100 + 50 * row[1]]), 0, False) for row in waves)
    found = measure_games(lambda frames: frames, games, {"slow": 0})
    expected = (2 - np.cos(2 * np.pi / 50) - np.cos(2 * np.pi / 10) + 1) / 4
    assert found["held_out_roughness"] == pytest.approx(expected, abs=1e-3)
    assert (found["held_out_span"], round(found["probe_slow"], 3)) == (3, 1)
    assert {found["lowest_2"] % 50, found["highest_2"] % 50} == {0, 25}
