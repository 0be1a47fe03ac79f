"""A finished run's read-out, measured on fresh play under its final policy.

The read-out is the matrix that makes an encoder's outputs orthonormal, and orders them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from laprl.agents.qlambda import epsilon_greedy
from laprl.build.parts import make_world
from laprl.build.pqn import pair_options
from laprl.envs.vector import VectorEnv, draw_seeds, seeded
from laprl.laplacian.graph import Pairs
from laprl.laplacian.pairs import temporal_pairs, transition_pairs
from laprl.laplacian.readout import rayleigh_ritz
from laprl.settings.kinds import GridSettings, PQNSettings

ENVS, LEAST_STEPS, STEPS_A_FEATURE = 8, 8192, 32
GRID_STEPS = 200_000


def is_worth_saving(settings: PQNSettings) -> bool:
    """Say whether the read-out costs little beside training. If not, `load_run` measures it."""
    return settings.steps >= 8 * _steps(settings)


def _steps(settings: PQNSettings) -> int:
    return max(LEAST_STEPS, STEPS_A_FEATURE * settings.laplacian.dim)


@torch.no_grad()
@seeded(0)
def pqn_read_out(
    settings: PQNSettings, network: Any, build_envs: Callable[[int], VectorEnv]
) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues and the read-out of a Q-network's Laplacian branch."""
    envs, rng = build_envs(ENVS), np.random.default_rng(settings.seed)
    steps, device = _steps(settings) // ENVS, next(network.parameters()).device
    epsilon = 1.0 if settings.reward_free else settings.epsilon_final
    observations, played = envs.reset(draw_seeds(rng, ENVS)), []
    for _ in range(steps):
        embeddings = network.embed(torch.from_numpy(observations).contiguous().to(device))
        values = network.values(embeddings).cpu().numpy()
        actions, probs = epsilon_greedy(values, epsilon, rng)
        step = envs.step(actions)
        played.append((embeddings[-1].cpu().numpy(), step.reset, actions, probs))
        observations = step.observation
    features, ends, actions, probs = map(np.stack, zip(*played, strict=True))
    options: dict[str, Any] = pair_options(settings) | {"sources": "all", "anchors": "all"}
    pairs = temporal_pairs(
        features,
        ends,
        actions=actions if network.method.state_action else None,
        action_probs=probs,
        num_actions=envs.num_actions,
        copy=False,
        **options,
    )
    # No more pairs than three hops would give, to bound the memory.
    return _solve(pairs.sample(3 * steps * ENVS, rng) if options["hops"] > 3 else pairs)


@torch.no_grad()
def grid_read_out(settings: GridSettings, encoder: Any, policy: Any) -> tuple[Tensor, Tensor]:
    """Return the same for a grid run of the first release, which saved none."""
    world, rng = make_world(settings, settings.seed), np.random.default_rng(settings.seed)
    world.reset(seed=settings.seed)
    thresholds, moves = policy.cumsum(1)[:, :-1], []
    for draw in rng.random(GRID_STEPS):
        state = world.state
        cut = world.step(thresholds[state].searchsorted(draw))[3]
        moves.append((state, world.state))
        if cut:
            world.reset()
    features = encoder(torch.from_numpy(world.coordinates))
    return _solve(transition_pairs(*features[torch.tensor(moves).T]))


def _solve(pairs: Pairs) -> tuple[Tensor, Tensor]:
    """Solve for the read-out, on pairs whose observations are features already."""
    edges, rows = pairs.differences(pairs.observations), pairs.anchor_rows(pairs.observations)
    return rayleigh_ritz(edges.T @ edges, rows.T @ rows)
