"""Try a run's plug-ins, and the weights that it starts from, before any work."""

import numpy as np
import torch
from torch import nn

from laprl.build.grid import every_state, make_grid_network
from laprl.build.parts import make_objective, make_world
from laprl.build.pqn import make_envs, make_network
from laprl.laplacian.learner import LaplacianLearner
from laprl.laplacian.pairs import temporal_pairs
from laprl.runs.starting import start_from
from laprl.settings.errors import UserError, one_line
from laprl.settings.kinds import GridSettings, PQNSettings


def try_parts(settings: PQNSettings | GridSettings) -> None:
    with torch.random.fork_rng([]):
        if isinstance(settings, GridSettings):
            world = make_world(settings, 0)
            network: nn.Module = make_grid_network(settings, world)
            name, sample = settings.encoder.name, every_state(settings, world)[:2]
            loss, dim = settings, settings.dim
        else:
            envs = make_envs(settings, 2)
            network = make_network(settings, envs)
            name, sample = settings.network.encoder, torch.from_numpy(envs.reset(np.arange(2)))
            loss, dim = settings.laplacian, settings.laplacian.dim  # type: ignore[assignment]
        try:
            network(sample.contiguous())
        except Exception as error:  # It is the user's code, and may raise anything.
            raise UserError(
                f"encoder {name} must take a batch of shape {tuple(sample.shape)} to batch × "
                f"width: {one_line(error)}"
            ) from None
        start_from(settings, network)
        if getattr(network, "laplacian", True) is None:
            return
        objective = make_objective(loss, dim)
        try:
            learner = LaplacianLearner(nn.Linear(dim, dim), objective, lr=1e-3, batch_size=None)
            walks, ends = torch.randn(3, 2 * dim, dim), np.zeros((3, 2 * dim), bool)
            learner.update(temporal_pairs(walks, ends, autoreset="same_step", hops=2))
        except Exception as error:
            cause = f"{type(error).__name__}: {one_line(error)}"
            raise UserError(f"objective {loss.objective} fails on random pairs: {cause}") from None
