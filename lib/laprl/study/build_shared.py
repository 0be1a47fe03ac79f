"""The objects that the settings of both kinds of run describe."""

from laprl.envs.grid import GridWorld, draw_goal
from laprl.laplacian.objectives import AGDO, ALLO, GDO, GGDO, Objective
from laprl.study.settings import Loss, World


def make_world(world: World, seed: int, render_mode: str | None = None) -> GridWorld:
    goal = draw_goal(world.layout or "", seed) if world.goal is True else world.goal or None
    return GridWorld(world.layout, goal, world.slip, world.episode_steps, render_mode)


def make_objective(loss: Loss, dim: int) -> Objective:
    barrier = {} if loss.barrier is None else {"barrier": loss.barrier}
    if loss.objective == "allo":
        return ALLO(dim, dual_lr=loss.dual_lr, barrier_growth=loss.barrier_growth, **barrier)
    return {"gdo": GDO, "ggdo": GGDO, "agdo": AGDO}[loss.objective](dim, **barrier)
