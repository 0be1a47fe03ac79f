"""From the name of an environment or a map, as typed, to one that is known to work.

Each family's code is imported where it is needed, so that a run depends on its own family's alone.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import ale_py  # noqa: F401  (It registers its ids with Gymnasium.)
import gymnasium as gym
import numpy as np

from laprl.envs.names import ALE_ID, MINATAR, atari_game, games, minatar_game
from laprl.envs.vector import seeded
from laprl.settings.errors import UserError, choose, one_line, unknown
from laprl.settings.kinds import Observation
from laprl.settings.plugins import find_own_module

PROBE_STEPS = 1000
log = logging.getLogger(__name__)


class Probe(NamedTuple):
    space: gym.Space[Any]
    actions: int
    first_action: int
    draws: bool


def find_env(given: str) -> str:
    """Return the id of the Atari or MinAtar game, or Gymnasium environment, that `given` names."""
    if given not in gym.registry and (game := minatar_game(given)):
        return game
    if given.lower().startswith("minatar:") and "-v" not in given:
        raise UserError(unknown("environment", given, MINATAR))
    if (game := atari_game(given)) and (given not in gym.registry or _is_ale(given)):
        return game
    if ":" in given:  # "module:Name-v0" imports the module that registers it.
        return given
    names = [*games(), *MINATAR, *(name for name in gym.registry if not _is_ale(name))]
    try:
        return choose("environment", given, names)
    except UserError:
        hint = f" For one of your own, name the module that registers it: my_module:{given}"
        raise UserError(unknown("environment", given, names) + hint * ("-v" in given)) from None


def rules_of_id(given: str) -> dict[str, float]:
    """Return the sticky actions that an id such as ALE/Pong-v5 stands for. A bare name has none."""
    parts = ALE_ID.fullmatch(given)
    sticky = parts and (parts["version"] or "").lower() in ("-v0", "-v5")
    return {"atari.sticky": 0.25} if sticky else {}


@cache
def probe(env: str) -> Probe:
    """Make the environment and take a step, which shows whether PQN can use it."""
    from laprl.envs.gym import Gym

    with _trying(env) as made:
        envs = Gym(lambda: made, 1)
        envs.reset(np.zeros(1, np.int64))
        envs.step(np.zeros(1, np.int64))
        first = int(made.action_space.start)  # type: ignore[attr-defined]
        draws = "rgb_array" in made.metadata.get("render_modes", ())
        return Probe(made.observation_space, envs.num_actions, first, draws)


def settle_observation(env: str, given: Observation) -> Observation:
    """Decide what `given` leaves open, so that a run records how it read its input."""
    from laprl.envs.spaces import guess_layout, is_ambiguous

    space = probe(env).space
    layout = guess_layout(space) if given.layout == "auto" else given.layout
    if given.layout == "auto" and is_ambiguous(space):
        other = "channels_last" if layout == "channels_first" else "channels_first"
        log.warning(
            f"{env}: observations of shape {space.shape} are read as pictures with "
            f"{layout.replace('_', ' ')}; --set observation.layout={other} or flat overrides that"
        )
    loose = _loose_bounds(env) if given.loose_bounds is None else given.loose_bounds
    return Observation(layout=layout, loose_bounds=loose)


def observation_bytes(env: str, reading: Observation) -> int:
    from laprl.envs.spaces import observation_reader

    space = probe(env).space
    try:
        return observation_reader(space, reading.layout)(space.sample()).nbytes
    except ValueError as error:
        raise UserError(f"environment {env}: {error}") from None


def find_map(given: str, layout: object) -> tuple[str, str]:
    """Return a map's name and text. Settings that hold the text do not need the file again."""
    if isinstance(layout, str):
        return given, layout
    from laprl.envs.generated import generated_name
    from laprl.envs.maps import MAPS, read_map

    on_disk = given not in MAPS and Path(given).is_file()
    generated = None if on_disk else generated_name(given)
    if not (on_disk or generated):
        if Path(given).suffix or "/" in given:
            raise UserError(f"map {given}: there is no such file")
        return (name := choose("map", given, MAPS)), read_map(name)
    try:
        name, text = generated or Path(given).stem, read_map(generated or Path(given))
    except ValueError as error:
        raise UserError(str(error)) from None
    impostor = name in MAPS and text != read_map(name)
    return f"{name} (from a file)" if impostor else name, text


def _is_ale(name: str) -> bool:
    return "ale_py" in str(gym.registry[name].entry_point)


@cache
def _loose_bounds(env: str) -> list[float]:
    from laprl.envs.spaces import find_loose_bounds

    def random_play() -> Iterator[Any]:
        with _trying(env) as made:
            made.action_space.seed(0)
            yield made.reset(seed=0)[0]
            for _ in range(PROBE_STEPS):
                observation, _, terminated, truncated, _ = made.step(made.action_space.sample())
                yield observation
                if terminated or truncated:
                    yield made.reset()[0]

    loose = find_loose_bounds(probe(env).space, random_play())
    if loose:
        log.warning(
            f"{env}: random play stays far inside bounds of {', '.join(f'{b:g}' for b in loose)}, "
            "so their values set their scale; --set 'observation.loose_bounds=[]' overrides that"
        )
    return loose


@contextmanager
def _trying(env: str) -> Iterator[gym.Env[Any, Any]]:
    find_own_module(env)
    try:
        with warnings.catch_warnings(action="ignore"), seeded(0), gym.make(env) as made:
            yield made
    except Exception as error:  # It is the user's code, and may raise anything.
        plain = isinstance(error, ValueError | ImportError | gym.error.Error)
        cause = str(error) if plain else f"{type(error).__name__}: {error}"
        raise UserError(f"environment {env}: {one_line(cause)}") from None
