"""The read-out of a run that saved none, rebuilt from fresh play under its final policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from laprl.agents.qlambda import epsilon_greedy
from laprl.build.parts import make_world
from laprl.build.pqn import make_envs, pair_options
from laprl.envs.vector import draw_seeds
from laprl.laplacian.graph import Pairs
from laprl.laplacian.pairs import temporal_pairs, transition_pairs
from laprl.laplacian.readout import rayleigh_ritz
from laprl.settings.kinds import GridSettings, PQNSettings

ENVS, LEAST_STEPS, STEPS_A_FEATURE = 8, 8192, 32
GRID_STEPS = 200_000


@torch.no_grad()
def pqn_read_out(settings: PQNSettings, network: Any) -> tuple[Tensor, Tensor]:
    envs, rng = make_envs(settings, ENVS), np.random.default_rng(settings.seed)
    steps = max(LEAST_STEPS, STEPS_A_FEATURE * settings.laplacian.dim) // ENVS
    observations, played = envs.reset(draw_seeds(rng, ENVS)), []
    for _ in range(steps):
        embeddings = network.embed(torch.from_numpy(observations).contiguous())
        values = network.values(embeddings).numpy()
        actions, probs = epsilon_greedy(values, settings.epsilon_final, rng)
        step = envs.step(actions)
        played.append((embeddings[-1].numpy(), step.reset, actions, probs))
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
    """The pairs' observations are features already."""
    edges, rows = pairs.differences(pairs.observations), pairs.anchor_rows(pairs.observations)
    return rayleigh_ritz(edges.T @ edges, rows.T @ rows)
