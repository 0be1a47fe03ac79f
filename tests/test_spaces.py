"""Unusual and legal Gymnasium environments are read as meant, and learned."""

import numpy as np
import pytest
from commands import run_cells
from gymnasium import spaces

from laprl.build.pqn import make_envs
from laprl.envs.spaces import observation_reader
from laprl.settings.resolve import resolve_pqn
from laprl.studies import project


def first_observation(name, **settings):
    envs = make_envs(resolve_pqn({"env": name}, settings), 1)
    return envs.reset(np.array([0]))[0]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("StackedColour-v0", (84, 84, 12)),
        ("StackOfPictures-v0", (64, 64, 12)),
        ("FloatPicture-v0", (84, 84, 3)),
    ],
)
def test_pictures_keep_their_sides(name, shape, caplog):
    picture = first_observation(f"odd_envs:{name}")
    assert picture.shape == shape
    halves = [np.unique(half).tolist() for half in np.array_split(picture, 2, 1)]
    assert sorted(halves) == [[0], [255]]
    assert not caplog.messages


def test_an_ambiguous_layout_is_said_and_can_be_set(caplog):
    board = "odd_envs:SmallBoard-v0"
    assert first_observation(board, observation={"layout": "channels_first"}).shape == (4, 16, 4)
    assert first_observation(board, observation={"layout": "flat"}).shape == (256,)
    assert not caplog.messages
    assert first_observation(board).shape == (4, 4, 16)
    assert "with channels last; --set observation.layout=channels_first" in caplog.text


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(0, 255, (4, 3, 32, 40), np.uint8), (32, 40, 12)),
        (spaces.Box(0, 255, (210, 160, 3), np.uint8), (210, 160, 3)),
        (spaces.Box(0, 1, (10, 10, 4), bool), (10, 10, 4)),
        (spaces.Box(-1, 1, (1, 84, 84)), (84, 84, 1)),
        (spaces.Box(-1, 1, (4, 24)), (96,)),  # A stack of vectors.
    ],
)
def test_shapes(space, shape):
    assert observation_reader(space)(space.sample()).shape == shape


@pytest.mark.parametrize("name", ["LooseCartPole-v0", "LessLooseCartPole-v0"])
def test_bounds_that_only_mean_large_scale_nothing(name):
    velocities = first_observation(f"odd_envs:{name}")[1::2]
    np.testing.assert_array_equal(velocities, first_observation("CartPole-v1")[1::2])


def test_wide_bounds_that_are_reached_still_scale():
    assert set(first_observation("odd_envs:Bytes-v0")) == {-1, 1}


@pytest.mark.parametrize(
    ("name", "steps", "least"),
    [
        ("StackOfPictures-v0", 2048, 20),
        ("ArrayReward-v0", 4096, 20),
        ("LooseCartPole-v0", 51200, 400),
    ],
)
def test_pqn_reaches_a_return(name, steps, least, tmp_path):
    """Random play scores 10 in the first two, and 22 in CartPole."""
    settings = {"env": f"odd_envs:{name}", "method": "PQN:S", "steps": steps, "device": "cpu"}
    job = {"settings": settings, "folder": str(tmp_path)}
    assert run_cells(project.notebook("train_pqn"), job)["results"]["score"] >= least
