"""The objects that a grid run's settings describe."""

import numpy as np
import torch
from torch import Tensor, nn

from laprl.agents.grid_agents import DQN, PPO, Uniform
from laprl.agents.mlp import FourierFeatures, mlp
from laprl.agents.replay import EpisodeBuffer, PictureBuffer, TransitionCounts
from laprl.build.parts import make_camera, make_encoder
from laprl.envs.grid import MOVES, GridWorld
from laprl.laplacian.learner import LaplacianLearner
from laprl.laplacian.objective import Objective
from laprl.settings.kinds import GridSettings

PICTURES = 16


def count_updates(settings: GridSettings, blocks: int) -> int:
    """Count the encoder's updates in a run that learns for this many blocks."""
    return max(round(settings.updates_per_step * settings.block * blocks), settings.min_updates)


def make_agent(settings: GridSettings, observations: Tensor) -> Uniform:
    if settings.agent == "uniform":
        return Uniform(observations, settings.block)
    if settings.agent == "dqn":
        return DQN(observations, **settings.dqn.model_dump())
    clip = settings.ppo.clip if settings.agent == "ppo" else None
    return PPO(observations, settings.block, clip=clip, **settings.ppo.model_dump(exclude={"clip"}))


def make_buffer(settings: GridSettings, world: GridWorld) -> EpisodeBuffer | TransitionCounts:
    states = torch.from_numpy(world.coordinates)
    if settings.remedies.policy_corrected:
        return TransitionCounts(states, len(MOVES), restart=1 / settings.episode_steps)
    kept = states, settings.buffer_episodes, settings.hop_discount
    if camera := make_camera(settings, world):
        return PictureBuffer(*kept, camera)
    return EpisodeBuffer(*kept)


def every_state(settings: GridSettings, world: GridWorld) -> Tensor:
    """Return what the encoder is scored on: each state, or `PICTURES` new pictures of each."""
    if not (camera := make_camera(settings, world)):
        return torch.from_numpy(world.coordinates)
    states = np.tile(np.arange(len(world.cells)), PICTURES)
    return torch.from_numpy(camera(states, np.random.default_rng([settings.seed, 1])))


def make_grid_network(settings: GridSettings, world: GridWorld) -> nn.Module:
    """Build the whole encoder: Fourier features if any, the hidden layers, and a linear output."""
    shape, layers = settings.encoder, list[nn.Module]()
    if shape.fourier:
        scale = [shape.fourier_scale * side for side in world.floor.shape]
        layers.append(FourierFeatures(shape.fourier, scale))
    inputs = (*world.floor.shape, 3) if settings.pictures else (2 * shape.fourier or 2,)
    width, sizes = shape.hidden[-1], {"hidden": shape.hidden}
    encoder = make_encoder(
        shape.name, inputs, width, shape.options, layers=len(shape.hidden), **sizes
    )
    layers += list(encoder) if type(encoder) is nn.Sequential else [encoder]
    return nn.Sequential(*layers, *mlp([width, settings.dim]))


def make_grid_learner(
    settings: GridSettings, network: nn.Module, objective: Objective
) -> LaplacianLearner:
    return LaplacianLearner(
        network,
        objective,
        lr=settings.encoder.lr,
        batch_size=None,
        remember=False,  # A run calibrates on its replay buffer.
        seed=settings.seed,
    )
