"""The objects that a PQN run's settings describe. Training and inspection both start here."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import torch
from torch import nn

from laprl.agents.encoders import Rescaled
from laprl.agents.methods import METHODS
from laprl.agents.mlp import FourierFeatures
from laprl.agents.qnetwork import QNetwork
from laprl.agents.rollout import Rollout
from laprl.build.devices import choose_device
from laprl.build.parts import make_camera, make_encoder, make_world
from laprl.envs.names import family
from laprl.envs.vector import VectorEnv
from laprl.settings.kinds import Laplacian, PQNSettings
from laprl.settings.plugins import find_own_module

if TYPE_CHECKING:
    from laprl.laplacian.learner import LaplacianLearner
    from laprl.laplacian.objective import Objective


def make_device(settings: PQNSettings) -> torch.device:
    """Choose the run's device and prepare it. TF32 serves convolutions, never Gram matrices."""
    device = torch.device(choose_device(settings))
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)  # Where the events that time a run are recorded.
    torch.backends.cudnn.allow_tf32 = settings.precision != "float32"
    return device


def make_envs(
    settings: PQNSettings, count: int, *, evaluation: bool = False, render: bool = False
) -> VectorEnv:
    cap = settings.evaluation.max_steps if evaluation else None
    if family(settings.env) == "atari":
        from laprl.envs.atari import FRAME_SKIP, Atari

        rules = settings.atari.model_dump()
        if cap is not None:
            rules["max_frames"] = min(rules["max_frames"], cap * FRAME_SKIP)
        return Atari(settings.env, count, threads=torch.get_num_threads(), **rules)
    if family(settings.env) == "minatar":
        from laprl.envs.minatar import MinAtar

        return MinAtar(settings.env.partition(":")[2], count, cap, sticky=settings.minatar.sticky)
    if family(settings.env) == "grid":
        from laprl.envs.grid_batch import GridBatch

        world = make_world(settings.world, settings.seed)
        return GridBatch(world, count, cap, make_camera(settings.world, world))
    from laprl.envs.gym import Gym

    options: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
    find_own_module(settings.env)
    layout, loose = settings.observation.layout, settings.observation.loose_bounds or ()
    make = partial(gym.make, settings.env, **options)
    return Gym(make, count, cap, layout=layout, loose_bounds=loose)


def make_network(settings: PQNSettings, envs: VectorEnv) -> QNetwork:
    chosen, width = settings.network, settings.network.width

    def encoder(shape: tuple[int, ...]) -> nn.Module:
        offered = chosen.model_dump(include={"layers", "padded"})
        made = make_encoder(chosen.encoder, shape, width, chosen.encoder_options, **offered)
        return Rescaled(made, torch.tensor(envs.loose)) if envs.loose.any() else made

    def with_waves() -> nn.Module:
        # Inputs span [−1, 1] over the frame, so this is half a radian a cell.
        scale = [side / 4 for side in make_world(settings.world, settings.seed).floor.shape]
        return nn.Sequential(FourierFeatures(chosen.fourier, scale), encoder((2 * chosen.fourier,)))

    network = QNetwork(
        METHODS[settings.method],
        with_waves
        if chosen.fourier and family(settings.env) == "grid" and not settings.world.pictures
        else partial(encoder, envs.shape),
        envs.num_actions,
        width=width,
        dim=settings.laplacian.dim,
        normalise=settings.network.normalise,
        bfloat16=settings.precision == "bfloat16",
    )
    if network.laplacian is not None and _whitens(settings.laplacian):
        from laprl.agents.whitening import Whitening

        network.laplacian.whitening = Whitening(settings.laplacian.dim)
    return network


def _whitens(laplacian: Laplacian) -> bool:
    if laplacian.whiten is not None:
        return laplacian.whiten
    if laplacian.control == "none":
        return laplacian.spans
    return laplacian.control != "untrained"


def make_rollout(
    settings: PQNSettings, build_envs: Callable[[int], VectorEnv], device: torch.device
) -> Rollout:
    """Build the training environments, in two parts with `overlap`, and room for their steps."""
    parts, method = 2 if settings.overlap else 1, METHODS[settings.method]
    envs = [build_envs(settings.num_envs // parts) for _ in range(parts)]
    nodes = (envs[0].num_actions,) if method.state_action else ()
    shape = (*nodes, settings.laplacian.dim) if method.laplacian else (0,)
    return Rollout(envs, settings.rollout_steps, shape, device)


def make_learner(
    settings: PQNSettings, network: QNetwork, objective: "Objective"
) -> "LaplacianLearner":
    """Build the learner of the network's Laplacian branch."""
    from laprl.laplacian.learner import LaplacianLearner

    assert network.laplacian is not None
    convolves = any(isinstance(m, nn.Conv2d) for m in network.laplacian.modules())
    on_gpu = next(network.laplacian.parameters()).is_cuda
    return LaplacianLearner(
        network.laplacian,
        objective,
        lr=settings.laplacian.lr,
        batch_size=None,
        max_grad_norm=settings.laplacian.max_grad_norm,
        moment_decay=settings.laplacian.moment_decay,
        remember=False,  # A run measures its read-out on play of its own.
        chunk=128 if convolves and not on_gpu else 4096,
        seed=settings.seed,
    )


def watch_world(settings: PQNSettings, network: QNetwork) -> dict[str, float]:
    """On a grid world with a goal, give the greedy policy's expected score as a share of the best.

    Slow distractors are left out: a choice that they spoil stays wrong for many steps, so the
    policy cannot be told by the state.
    """
    world = settings.world
    if family(settings.env) != "grid" or not world.goal or world.distractors == "slow":
        return {}
    from laprl.agents.optimum import MAX_CELLS, game_value, greedy_policy

    if len((made := make_world(world, settings.seed)).cells) > MAX_CELLS:
        return {}
    device = next(network.parameters()).device
    policy = greedy_policy(made, make_camera(world, made), network.eval(), device)
    return {"optimal_share": game_value(made, policy) / game_value(made)}


def pair_options(settings: PQNSettings) -> dict[str, Any]:
    """Return the arguments of `temporal_pairs` that the settings decide."""
    names = {"hops", "hop_discount", "sources", "anchors"}
    names |= {"form", "last_ratio", "clip", "self_normalise"}
    return settings.laplacian.model_dump(include=names) | {
        "policy": METHODS[settings.method].laplacian,
        "autoreset": "same_step",
    }
