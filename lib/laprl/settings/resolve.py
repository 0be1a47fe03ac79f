"""From what a user typed to complete, checked settings."""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete

from laprl.agents.methods import METHODS
from laprl.envs.names import family
from laprl.settings import environments
from laprl.settings.errors import UserError, choose, unknown
from laprl.settings.idle import Idle, find_idle, require_effect
from laprl.settings.kinds import GridSettings, PQNSettings, World
from laprl.settings.presets import DEFAULT_PQN_PRESET, GRID_PRESETS, PQN_PRESETS, pqn_preset
from laprl.settings.schema import dotted, layer

MAX_ROLLOUT_BYTES = 16 * 2**30
MAX_GEOMETRIC_CELLS = 2000
"""Their operator is dense."""
MAX_ATARI_ACTIONS = 18
Layer = Mapping[str, Any]


def resolve_pqn(*layers: Layer) -> PQNSettings:
    """Return a PQN run's settings: those of its environment's preset, with `layers` over them."""
    return _resolve("pqn", layer(*layers))


def resolve_features(*layers: Layer) -> PQNSettings:
    """Return the settings of a reward-free run, which has the presets of PQN."""
    return _resolve("features", layer(*layers))


def resolve_grid(*layers: Layer) -> GridSettings:
    """Return a grid run's settings: its preset's, by default `fast`, with `layers` over them."""
    return _resolve("grid", layer(*layers))


def settle(kind: str, given: Layer, source: str) -> tuple[Any, Idle]:
    """Return a run's complete settings, and those of the `given` ones that cannot affect it.

    These keep their preset's values, so that they never tell two equal runs apart. `source` is the
    code of the notebook that will read the settings.
    """
    complete = _grid if kind == "grid" else _pqn
    if kind == "features":
        given = layer({"method": "L:S-BP"}, given, {"reward_free": True})
    settings = complete(given)
    if idle := find_idle(settings, given, source):
        settings = complete(layer({k: v for k, v in dotted(given).items() if k not in idle}))
    return _with_start(settings), idle


def _resolve(kind: str, given: Layer) -> Any:
    complete = _grid if kind == "grid" else _pqn
    if {"notebook", "extra", "init", "log_points"} <= given.keys():  # They were settled before.
        return complete(given)
    # At the keyboard, the reader is this kind's notebook or one of the user's own.
    readers = (
        p for p in Path("notebooks").glob("*.ipynb") if kind in p.stem or "train_" not in p.stem
    )
    settings, idle = settle(kind, given, "".join(path.read_text("utf-8") for path in readers))
    require_effect(given, [idle])
    return settings


def _pqn(given: Layer) -> PQNSettings:
    env = typed = str(given.get("env", "pong")).strip()
    if env.lower().startswith("grid:"):
        world = given.get("world")
        text = world.get("layout") if isinstance(world, dict) else None
        name, layout = environments.find_map(env[5:], text)
        env, given = f"grid:{name}", layer(given, {"world.layout": layout})
    else:
        env = environments.find_env(env)
    method = choose("method", given.get("method", "F:SA-UNI"), METHODS)
    preset = choose("preset", given.get("preset", DEFAULT_PQN_PRESET[family(env)]), PQN_PRESETS)
    discrete = family(env) == "gym" and isinstance(environments.probe(env).space, Discrete)
    rules = environments.rules_of_id(typed) if family(env) == "atari" else {}
    names = {"env": env, "method": method, "preset": preset}
    objective = str(dotted(given).get("laplacian.objective", "allo"))
    usual = pqn_preset(preset, method, objective, discrete)
    settings = PQNSettings.parse(layer(usual, rules, given, names))
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", settings.device):
        raise UserError(unknown("device", settings.device, ["auto", "cpu", "cuda", "cuda:0"]))
    if family(env) == "grid":
        dim = settings.laplacian.dim if METHODS[method].laplacian else 0
        _check_world(env, settings.world, dim)
    elif family(env) == "gym":
        reading = environments.settle_observation(env, settings.observation)
        settings = settings.model_copy(update={"observation": reading})
    _check_memory(settings)
    return settings


def _grid(given: Layer) -> GridSettings:
    name, layout = environments.find_map(str(given.get("map", "GridRoom-4")), given.get("layout"))
    usual = "pixels" if given.get("pictures") else "fast"
    preset = choose("preset", given.get("preset", usual), GRID_PRESETS)
    names = {"map": name, "layout": layout, "preset": preset}
    settings = GridSettings.parse(layer(GRID_PRESETS[preset], given, names))
    _check_world(name, settings, settings.dim)
    if settings.hop_discount and _floor(layout).sum() > MAX_GEOMETRIC_CELLS:
        raise UserError(f"map {name}: geometric hops are limited to {MAX_GEOMETRIC_CELLS:,} cells")
    return settings


def _with_start(settings: PQNSettings | GridSettings) -> PQNSettings | GridSettings:
    """Fill in the digest of the weights to start from. Only training needs them to be there."""
    init = settings.init
    if init.run is None or init.weights is not None:
        return settings
    init = init.model_copy(update={"weights": weights_digest(Path(init.run))})
    return settings.model_copy(update={"init": init})


def weights_digest(folder: Path) -> str | None:
    """Identify a run's weights, wherever they are kept. The result is None if it has none."""
    path = folder / "weights.safetensors"
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else None


@cache
def _floor(layout: str) -> Any:
    from laprl.envs.maps import parse_map  # Only a run on a grid depends on it.

    try:
        return parse_map(layout)
    except ValueError as error:
        raise UserError(f"layout: {error}") from None


def _check_world(name: str, world: World, dim: int) -> None:
    floor = _floor(world.layout or "")
    if floor.sum() < dim:
        raise UserError(f"map {name}: its {floor.sum()} free cells are fewer than d = {dim}")
    if isinstance(world.goal, tuple):
        row, column = world.goal
        if row >= floor.shape[0] or column >= floor.shape[1] or not floor[row, column]:
            raise UserError(f"goal [{row}, {column}] is not a free cell of {name}")


def _check_memory(settings: PQNSettings) -> None:
    picture = 3 * len(settings.world.layout or "") if settings.world.pictures else 8
    sizes = {"atari": (84 * 84 * 4, MAX_ATARI_ACTIONS), "grid": (picture, 4)}
    sizes["minatar"] = 10 * 10 * 10, 6  # Seaquest's
    observation, actions = sizes.get(family(settings.env)) or (
        environments.observation_bytes(settings.env, settings.observation),
        environments.probe(settings.env).actions,
    )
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
