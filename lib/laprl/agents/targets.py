"""On a grid world, how near a Laplacian branch is to the eigenvectors that it aims for."""

from typing import Any

import numpy as np
import torch

from laprl.agents.qlambda import epsilon_greedy_policy
from laprl.agents.qnetwork import QNetwork
from laprl.envs.grid import GridWorld
from laprl.envs.grid_batch import observe
from laprl.envs.pictures import Camera
from laprl.laplacian.forms import pair_spectrum
from laprl.laplacian.learner import LaplacianLearner
from laprl.laplacian.score import cosine_score, subspace_score

MAX_CELLS = 500
"""The exact form is dense over state-actions, so larger maps are not scored."""


@torch.no_grad()
def score_branch(
    world: GridWorld,
    network: QNetwork,
    learner: LaplacianLearner,
    epsilon: float,
    camera: Camera | None = None,
    **pairs: Any,
) -> dict[str, float]:
    """Score the branch against the exact minimisers of its own loss, under the present policy.

    `pairs` gives that loss's hops and form.
    """
    if len(world.cells) > MAX_CELLS:
        return {}
    cells = np.arange(len(world.cells))
    states = torch.from_numpy(observe(world, cells, np.random.default_rng(0), camera))
    values = network(states.to(next(network.parameters()).device)).cpu().numpy()
    truth = pair_spectrum(
        world.dynamics(),
        epsilon_greedy_policy(values, max(epsilon, 1e-6)),
        learner.objective.dim,
        state_action=network.method.state_action,
        uniform=network.method.laplacian == "uniform",
        restart=1 / world.episode_steps,
        on_ends=learner.objective.whitens,
        **pairs,
    )
    raw, ordered = learner.encode(states).flatten(0, -2), learner.features(states).flatten(0, -2)
    return {
        "cosine": float(cosine_score(ordered, truth).mean()),
        "raw_cosine": float(cosine_score(raw, truth).mean()),
        "subspace": subspace_score(raw, truth),
    }
