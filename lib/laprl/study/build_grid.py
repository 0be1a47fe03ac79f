"""The objects that a grid run's settings describe."""

from torch import Tensor

from laprl.agents.grid_agents import DQN, PPO, Uniform
from laprl.agents.mlp import coordinate_encoder
from laprl.envs.grid import GridWorld
from laprl.laplacian.learner import LaplacianLearner
from laprl.study.build_shared import make_objective
from laprl.study.settings import GridSettings


def make_agent(settings: GridSettings, observations: Tensor) -> Uniform:
    if settings.agent == "uniform":
        return Uniform(observations, settings.block)
    if settings.agent == "dqn":
        return DQN(observations, **settings.dqn.model_dump())
    clip = settings.ppo.clip if settings.agent == "ppo" else None
    return PPO(observations, settings.block, clip=clip, **settings.ppo.model_dump(exclude={"clip"}))


def make_learner(settings: GridSettings, world: GridWorld) -> LaplacianLearner:
    shape = settings.encoder
    encoder = coordinate_encoder(
        world.floor.shape, shape.hidden, settings.dim, shape.fourier, shape.fourier_scale
    )
    objective = make_objective(settings, settings.dim)
    return LaplacianLearner(encoder, objective, lr=shape.lr, batch_size=None, seed=settings.seed)
