"""The objects that a grid run's settings describe."""

from torch import Tensor, nn

from laprl.agents.grid_agents import DQN, PPO, Uniform
from laprl.agents.mlp import FourierFeatures, mlp
from laprl.envs.grid import GridWorld
from laprl.laplacian.learner import LaplacianLearner
from laprl.laplacian.objectives import Objective
from laprl.study.build_shared import make_encoder, make_objective
from laprl.study.settings import GridSettings


def make_agent(settings: GridSettings, observations: Tensor) -> Uniform:
    if settings.agent == "uniform":
        return Uniform(observations, settings.block)
    if settings.agent == "dqn":
        return DQN(observations, **settings.dqn.model_dump())
    clip = settings.ppo.clip if settings.agent == "ppo" else None
    return PPO(observations, settings.block, clip=clip, **settings.ppo.model_dump(exclude={"clip"}))


def make_network(settings: GridSettings, world: GridWorld) -> nn.Module:
    """From coordinates to `dim` features: any Fourier features, the encoder, a linear layer."""
    shape, layers = settings.encoder, list[nn.Module]()
    if shape.fourier:
        scale = [shape.fourier_scale * side for side in world.floor.shape]
        layers.append(FourierFeatures(shape.fourier, scale))
    inputs, width, sizes = 2 * shape.fourier or 2, shape.hidden[-1], {"hidden": shape.hidden}
    encoder = make_encoder(
        shape.name, (inputs,), width, shape.options, layers=len(shape.hidden), **sizes
    )
    layers += list(encoder) if type(encoder) is nn.Sequential else [encoder]
    network = nn.Sequential(*layers, *mlp([width, settings.dim]))
    network.built_for = settings  # type: ignore[assignment]
    return network


def make_learner(
    settings: GridSettings,
    world: GridWorld,
    network: nn.Module | None = None,
    objective: Objective | None = None,
) -> LaplacianLearner:
    return LaplacianLearner(
        make_network(settings, world) if network is None else network,
        objective or make_objective(settings, settings.dim),
        lr=settings.encoder.lr,
        batch_size=None,
        seed=settings.seed,
    )
