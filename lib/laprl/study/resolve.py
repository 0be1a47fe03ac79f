"""From what a user typed to complete, checked settings."""

import math
import re
import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
from ale_py.roms import get_all_rom_ids

from laprl.agents.methods import METHODS
from laprl.envs.gym import Gym
from laprl.envs.maps import MAPS, parse_map, read_map
from laprl.study.errors import UserError, choose, unknown
from laprl.study.presets import DEFAULT_PQN_PRESET, GRID_PRESETS, PQN_PRESETS, pqn_preset
from laprl.study.schema import layer
from laprl.study.settings import GridSettings, PQNSettings, World

MAX_ROLLOUT_BYTES = 16 * 2**30
MAX_GEOMETRIC_CELLS = 2000
"""Their operator is dense."""
MAX_ATARI_ACTIONS = 18
MULTIPLAYER_ONLY = ("combat", "joust", "maze_craze", "warlords")
GAMES = tuple(game for game in get_all_rom_ids() if game not in MULTIPLAYER_ONLY)


def family(env: str) -> str:
    """ "atari", "grid" or "gym", for a resolved name."""
    return "grid" if env.startswith("grid:") else "atari" if env in GAMES else "gym"


def resolve_pqn(*layers: Mapping[str, Any]) -> PQNSettings:
    """The settings of the environment's preset, with `layers` over them."""
    given = layer(*layers)
    env = str(given.get("env", "pong")).strip()
    if env.lower().startswith("grid:"):
        world = given.get("world")
        name, layout = _find_map(env[5:], world.get("layout") if isinstance(world, dict) else None)
        env, given = f"grid:{name}", layer(given, {"world.layout": layout})
    else:
        env = _find_env(env)
    names = {
        "env": env,
        "method": choose("method", given.get("method", "F:SA-UNI"), METHODS),
        "preset": choose(
            "preset", given.get("preset", DEFAULT_PQN_PRESET[family(env)]), PQN_PRESETS
        ),
    }
    settings = PQNSettings.parse(layer(pqn_preset(names["preset"], names["method"]), given, names))
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", settings.device):
        raise UserError(unknown("device", settings.device, ["auto", "cpu", "cuda", "cuda:0"]))
    if family(env) == "grid":
        _check_world(
            env, settings.world, settings.laplacian.dim if METHODS[settings.method].laplacian else 0
        )
    _check_memory(settings)
    return settings


def resolve_grid(*layers: Mapping[str, Any]) -> GridSettings:
    """The settings of the preset, `fast` by default, with `layers` over them."""
    given = layer(*layers)
    name, layout = _find_map(str(given.get("map", "GridRoom-4")), given.get("layout"))
    preset = choose("preset", given.get("preset", "fast"), GRID_PRESETS)
    names = {"map": name, "layout": layout, "preset": preset}
    settings = GridSettings.parse(layer(GRID_PRESETS[preset], given, names))
    _check_world(name, settings, settings.dim)
    if settings.hop_discount and _floor(layout).sum() > MAX_GEOMETRIC_CELLS:
        raise UserError(f"map {name}: geometric hops are limited to {MAX_GEOMETRIC_CELLS:,} cells")
    return settings


@cache
def _find_env(given: str) -> str:
    game = re.fullmatch(r"(?:ALE/)?(.*?)(?:NoFrameskip|Deterministic)?(?:-v\d)?", given, re.I)
    ours = game is not None and (given not in gym.registry or _is_ale(given))
    if game and ours:
        try:
            return choose("game", game[1], GAMES)
        except UserError:
            pass
    if ":" not in given:  # "module:Name-v0" imports the module that registers it.
        given = choose("environment", given, [*GAMES, *(n for n in gym.registry if not _is_ale(n))])
    _gym_sizes(given)
    return given


def _is_ale(name: str) -> bool:
    return "ale_py" in str(gym.registry[name].entry_point)


@cache
def _gym_sizes(env: str) -> tuple[int, int]:
    """Bytes an observation, and actions. Making the environment shows whether PQN can use it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            probe = Gym(lambda: gym.make(env), 1)
    except (ValueError, ImportError, gym.error.Error) as error:
        raise UserError(f"environment {env}: {' '.join(str(error).split())}") from None
    return math.prod(probe.shape) * (1 if len(probe.shape) == 3 else 4), probe.num_actions


def _find_map(given: str, layout: object) -> tuple[str, str]:
    """A map's name and text. Settings that already hold the text do not need the file again."""
    try:
        if isinstance(layout, str):
            _floor(layout)
            return given, layout
        if given not in MAPS and Path(given).is_file():
            return Path(given).stem, read_map(Path(given))
        if Path(given).suffix or "/" in given:
            raise UserError(f"map {given}: there is no such file")
        name = choose("map", given, MAPS)
        return name, read_map(name)
    except ValueError as error:
        raise UserError(str(error)) from None


_floor = cache(parse_map)


def _check_world(name: str, world: World, dim: int) -> None:
    floor = _floor(world.layout or "")
    if floor.sum() < dim:
        raise UserError(f"map {name}: its {floor.sum()} free cells are fewer than d = {dim}")
    if isinstance(world.goal, tuple):
        row, column = world.goal
        if row >= floor.shape[0] or column >= floor.shape[1] or not floor[row, column]:
            raise UserError(f"goal [{row}, {column}] is not a free cell of {name}")


def _check_memory(settings: PQNSettings) -> None:
    sizes = {"atari": (84 * 84 * 4, MAX_ATARI_ACTIONS), "grid": (8, 4)}
    observation, actions = sizes.get(family(settings.env)) or _gym_sizes(settings.env)
    method = METHODS[settings.method]
    nodes = (actions if method.state_action else 1) if method.laplacian else 0
    laplacian = settings.laplacian
    pairs = laplacian.hops if nodes and laplacian.sources == "all" else 0
    needed = settings.rollout_size * (observation + 4 * laplacian.dim * (nodes + pairs) + 32)
    if needed > MAX_ROLLOUT_BYTES:
        raise UserError(
            f"a rollout of {settings.num_envs} × {settings.rollout_steps} steps needs "
            f"{needed / 2**30:.0f} GiB, over the limit of {MAX_ROLLOUT_BYTES // 2**30}; "
            "lower num_envs or rollout_steps"
        )
