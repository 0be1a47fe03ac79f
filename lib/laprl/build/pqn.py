"""The objects that a PQN run's settings describe. Training and inspection both start here."""

import logging
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from laprl.agents.encoders import Rescaled
from laprl.agents.methods import METHODS
from laprl.agents.mlp import FourierFeatures
from laprl.agents.qnetwork import QNetwork
from laprl.agents.whitening import Whitening
from laprl.build.devices import NO_GPU_HINT, unusable_gpu
from laprl.build.parts import make_encoder, make_objective, make_world
from laprl.envs.atari import FRAME_SKIP, Atari
from laprl.envs.gym import Gym
from laprl.envs.minatar import MinAtar
from laprl.envs.names import family
from laprl.envs.pictures import Pictured
from laprl.envs.vector import VectorEnv
from laprl.laplacian.learner import LaplacianLearner
from laprl.laplacian.objective import Objective
from laprl.settings.errors import UserError
from laprl.settings.kinds import PQNSettings
from laprl.settings.own_code import use_working_folder


def make_device(settings: PQNSettings) -> torch.device:
    """CUDA if there is one, else the CPU. TF32 is for convolutions only, never Gram matrices."""
    automatic = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(automatic if settings.device == "auto" else settings.device)
    if device.type == "cuda":
        if automatic == "cpu" or (device.index or 0) >= torch.cuda.device_count():
            raise UserError(f"device {settings.device} is not available here; use auto or cpu")
        torch.cuda.set_device(device.index or 0)  # Where the events that time a run are recorded.
    elif settings.device == "auto" and (problem := unusable_gpu()):
        logging.getLogger(__name__).warning(f"{problem}, so this runs ON THE CPU; {NO_GPU_HINT}")
    torch.backends.cudnn.allow_tf32 = settings.precision != "float32"
    return device


def make_envs(
    settings: PQNSettings, count: int, *, evaluation: bool = False, render: bool = False
) -> VectorEnv:
    cap = settings.evaluation.max_steps if evaluation else None
    if family(settings.env) == "atari":
        rules = settings.atari.model_dump()
        if cap is not None:
            rules["max_frames"] = min(rules["max_frames"], cap * FRAME_SKIP)
        return Atari(settings.env, count, threads=torch.get_num_threads(), **rules)
    if family(settings.env) == "minatar":
        return MinAtar(settings.env.partition(":")[2], count, cap, sticky=settings.minatar.sticky)
    options: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
    if family(settings.env) == "grid":
        world = partial(make_world, settings.world, settings.seed, **options)
        if settings.world.pictures:
            return Gym(lambda: Pictured(world()), count, cap, layout="channels_last")
        return Gym(world, count, cap)
    use_working_folder()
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
    if network.laplacian is not None and settings.laplacian.whitened:
        network.laplacian.whitening = Whitening(settings.laplacian.dim)
    network.built_for = settings  # type: ignore[assignment]
    return network


def make_learner(
    settings: PQNSettings, network: QNetwork, objective: Objective | None = None
) -> LaplacianLearner | None:
    """The learner of the network's Laplacian branch, if it has one."""
    if network.laplacian is None:
        return None
    convolves = any(isinstance(m, nn.Conv2d) for m in network.laplacian.modules())
    on_gpu = next(network.laplacian.parameters()).is_cuda
    return LaplacianLearner(
        network.laplacian,
        objective or make_objective(settings.laplacian, settings.laplacian.dim),
        lr=settings.laplacian.lr,
        batch_size=None,
        max_grad_norm=settings.laplacian.max_grad_norm,
        moment_decay=settings.laplacian.moment_decay,
        chunk=128 if convolves and not on_gpu else 4096,
        seed=settings.seed,
    )


def pair_options(settings: PQNSettings) -> dict[str, Any]:
    """The arguments of `temporal_pairs` that the settings decide."""
    names = {"hops", "hop_discount", "sources", "anchors"}
    names |= {"form", "last_ratio", "clip", "self_normalise"}
    return settings.laplacian.model_dump(include=names) | {
        "policy": METHODS[settings.method].laplacian,
        "autoreset": "same_step",
    }
