"""The objects that the settings of both kinds of run describe.

Imports stand inside the functions here and in pqn.py, because a run is stale once any file that it
imported changes. That way an edit to an objective leaves PQN:S valid.
"""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch import nn

from laprl.settings import plugins
from laprl.settings.errors import UserError, one_line
from laprl.settings.kinds import Loss, World

if TYPE_CHECKING:
    from laprl.envs.grid import GridWorld
    from laprl.envs.pictures import Camera
    from laprl.laplacian.objective import Objective


def make_world(world: World, seed: int) -> "GridWorld":
    from laprl.envs.grid import GridWorld, draw_goal

    goal = draw_goal(world.layout or "", seed) if world.goal is True else world.goal or None
    return GridWorld(world.layout, goal, world.slip, world.episode_steps)


def make_camera(settings: World, world: "GridWorld") -> "Camera | None":
    from laprl.envs.pictures import Camera

    return Camera(world, settings.distractors) if settings.pictures else None


def make_objective(loss: Loss, dim: int) -> "Objective":
    from laprl.laplacian.objective import missing_part

    offered = loss.model_dump(include={"barrier", "dual_lr", "barrier_growth"}, exclude_none=True)
    objective = _construct("objective", loss.objective, [dim], offered, loss.objective_options)
    if problem := missing_part(objective):
        raise UserError(f"objective {loss.objective} {problem}")
    return objective


def make_encoder(
    name: str, shape: tuple[int, ...], width: int, options: Mapping[str, Any], **offered: Any
) -> nn.Module:
    encoder = _construct("encoder", name, [shape, width], offered, options)
    if not isinstance(encoder, nn.Module):
        raise UserError(f"encoder {name} gives no torch.nn.Module")
    if type(encoder).forward is nn.Module.forward:
        raise UserError(f"encoder {name} lacks the method forward(observations)")
    return encoder


def _construct(
    kind: str, name: str, first: list[Any], offered: Mapping[str, Any], options: Mapping[str, Any]
) -> Any:
    """Make a plug-in with all its `options`, and those `offered` settings that it asks for."""
    maker, named = plugins.load(kind, name), set[str]()
    try:
        for level in getattr(maker, "__mro__", [maker]):  # A subclass may pass keywords on.
            parameters = inspect.signature(level).parameters
            named |= set(parameters)
            if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
                break
        return maker(*first, **{key: offered[key] for key in named & set(offered)} | dict(options))
    except Exception as error:  # It may be the user's code, and raise anything.
        raise UserError(f"{kind} {name}: {type(error).__name__}: {one_line(error)}") from None
