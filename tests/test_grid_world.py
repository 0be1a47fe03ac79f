"""The grid world against its description and against its own exact dynamics."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from laprl.envs.grid import GridWorld, draw_goal
from laprl.envs.maps import read_map

CORNER = "..\n.X"


@pytest.mark.parametrize("render_mode", [None, "rgb_array"])
@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_passes_gymnasiums_checks(render_mode):
    world = GridWorld(goal=(1, 1), render_mode=render_mode)
    check_env(world)
    assert world.reset(seed=0)[0] in world.observation_space


def test_dynamics_by_hand():
    dynamics = GridWorld(CORNER, goal=(1, 0), slip=0.4).dynamics().toarray().reshape(3, 4, 3)
    np.testing.assert_allclose(dynamics[0, 0], [0.8, 0.1, 0.1])  # Up, off the map.
    np.testing.assert_allclose(dynamics[0, 3], [0.2, 0.7, 0.1])  # Right.
    np.testing.assert_allclose(dynamics[1, 1], [0.1, 0.9, 0.0])  # Down, into a wall.
    np.testing.assert_allclose(dynamics[2], 1 / 3)  # The goal teleports.


def test_sampled_transitions_match_the_exact_chain():
    world = GridWorld(read_map("GridMaze-9"), goal=(4, 3))
    counts, state = np.zeros((13 * 4, 13)), world.reset(seed=0)[1]["state"]
    for action in np.random.default_rng(1).integers(4, size=60_000):
        _, reward, _, _, info = world.step(action)
        assert reward == (world.cells[state].tolist() == [4, 3])
        counts[4 * state + action, info["state"]] += 1
        state = info["state"]
    exact, tries = world.dynamics().toarray(), counts.sum(1, keepdims=True)
    assert tries.min() > 50
    assert (np.abs(counts / tries - exact) <= 4.5 * np.sqrt(exact * (1 - exact) / tries)).all()


def test_observations_are_centred_coordinates_and_episodes_are_cut():
    world = GridWorld("XXXX\nXXX.", episode_steps=3)
    np.testing.assert_allclose(world.reset(seed=0)[0], [0, 0.25])
    assert [world.step(0)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]


def test_a_restored_world_continues_identically():
    world, copy = GridWorld(episode_steps=20), GridWorld(episode_steps=20)
    world.reset(seed=0)
    world.step(1)
    copy.load_state_dict(world.state_dict())
    assert all(world.step(t % 4)[1:] == copy.step(t % 4)[1:] for t in range(30))


def test_goals_are_free_cells_fixed_by_the_seed():
    goals = [draw_goal(CORNER, seed) for seed in range(30)]
    assert set(goals) == {(0, 0), (0, 1), (1, 0)}
    assert goals == [draw_goal(CORNER, seed) for seed in range(30)]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"goal": (1, 1)}, "not a free cell"), ({"slip": 1.5}, "slip"), ({"layout": ""}, "empty")],
)
def test_bad_settings_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        GridWorld(**{"layout": CORNER} | change)


def test_an_unknown_action_is_refused():
    with pytest.raises(ValueError, match="from 0 to 3, got -1"):
        GridWorld(CORNER).step(-1)
