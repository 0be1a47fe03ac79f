"""From what a user typed to complete, checked settings."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from gymnasium.spaces import Discrete

from laprl.agents.methods import METHODS
from laprl.envs.maps import Floor, parse_map
from laprl.envs.names import family
from laprl.runs import store
from laprl.runs.job import LAUNCHED
from laprl.settings import environments
from laprl.settings.errors import UserError, choose, unknown
from laprl.settings.kinds import GridSettings, PQNSettings, World
from laprl.settings.presets import DEFAULT_PQN_PRESET, GRID_PRESETS, PQN_PRESETS, pqn_preset
from laprl.settings.registry import REGISTRY
from laprl.settings.schema import layer

MAX_ROLLOUT_BYTES = 16 * 2**30
MAX_GEOMETRIC_CELLS = 2000
"""Their operator is dense."""
MAX_ATARI_ACTIONS = 18
Settings = TypeVar("Settings", PQNSettings, GridSettings)


def resolve_pqn(*layers: Mapping[str, Any]) -> PQNSettings:
    """The settings of the environment's preset, with `layers` over them."""
    given = layer(*layers)
    env = typed = str(given.get("env", "pong")).strip()
    if env.lower().startswith("grid:"):
        world = given.get("world")
        text = world.get("layout") if isinstance(world, dict) else None
        name, layout = environments.find_map(env[5:], text)
        env, given = f"grid:{name}", layer(given, {"world.layout": layout})
    else:
        env = environments.find_env(env)
    names = {
        "env": env,
        "method": choose("method", given.get("method", "F:SA-UNI"), METHODS),
        "preset": choose(
            "preset", given.get("preset", DEFAULT_PQN_PRESET[family(env)]), PQN_PRESETS
        ),
    }
    discrete = family(env) == "gym" and isinstance(environments.probe(env).space, Discrete)
    preset = pqn_preset(names["preset"], names["method"], discrete)
    settings = PQNSettings.parse(layer(preset, given, names))
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", settings.device):
        raise UserError(unknown("device", settings.device, ["auto", "cpu", "cuda", "cuda:0"]))
    if family(env) == "grid":
        _check_world(
            env, settings.world, settings.laplacian.dim if METHODS[settings.method].laplacian else 0
        )
    elif family(env) == "gym":
        reading = environments.settle_observation(env, settings.observation)
        settings = settings.model_copy(update={"observation": reading})
    if settings.evaluation.held_out_steps and family(env) != "atari":
        raise UserError(f"evaluation.held_out_steps is for Atari games, and {env} is none")
    _check_memory(settings)
    settings = _with_parts(settings)
    if family(env) == "atari":
        environments.explain_ale_id(typed, settings.atari)
    return settings


def resolve_grid(*layers: Mapping[str, Any]) -> GridSettings:
    """The settings of the preset, by default `fast` or `pixels`, with `layers` over them."""
    given = layer(*layers)
    name, layout = environments.find_map(str(given.get("map", "GridRoom-4")), given.get("layout"))
    preset = choose(
        "preset", given.get("preset", "pixels" if given.get("pictures") else "fast"), GRID_PRESETS
    )
    names = {"map": name, "layout": layout, "preset": preset}
    settings = GridSettings.parse(layer(GRID_PRESETS[preset], given, names))
    _check_world(name, settings, settings.dim)
    if settings.hop_discount and _floor(layout).sum() > MAX_GEOMETRIC_CELLS:
        raise UserError(f"map {name}: geometric hops are limited to {MAX_GEOMETRIC_CELLS:,} cells")
    return _with_parts(settings)


def _with_parts(settings: Settings) -> Settings:
    """The settings with the digest of the weights to start from, once their own parts have run."""
    init, usual = settings.init, type(settings)().parts()[0]
    if init.run is not None and init.weights is None:
        init = init.model_copy(update={"weights": store.weights_digest(Path(init.run))})
        settings = settings.model_copy(update={"init": init})
    encoder, *objective = settings.parts()
    options = getattr(settings, "laplacian", settings).objective_options  # type: ignore[union-attr]
    built_in = {*objective} <= {*REGISTRY["objective"].values()} and not options
    if getattr(settings, "pictures", False):
        usual = REGISTRY["encoder"]["picture"]
    if (init.run or encoder != usual or not built_in) and LAUNCHED not in os.environ:
        from laprl.build.trial import try_parts  # It loads PyTorch.

        try_parts(settings)
    return settings


@cache
def _floor(layout: str) -> Floor:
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
