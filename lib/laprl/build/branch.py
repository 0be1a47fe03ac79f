"""Single steps with a Q-network's Laplacian branch, as the settings describe them.

The notebooks put these in order. Only runs that have such a branch import this module.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from laprl.agents import encoders, kernels
from laprl.agents.methods import METHODS
from laprl.agents.probes import measure_games, rank_and_roughness
from laprl.agents.rollout import Rollout
from laprl.agents.whitening import Whitening, kept_white, sample_rows
from laprl.build.parts import make_camera, make_world
from laprl.build.pqn import pair_options
from laprl.envs.names import family
from laprl.laplacian.graph import Pairs
from laprl.laplacian.learner import LaplacianLearner
from laprl.laplacian.pairs import NoPairsError, temporal_pairs
from laprl.laplacian.readout import feature_drift
from laprl.settings.kinds import PQNSettings

STEADY = {nn.Linear, nn.Conv2d, nn.LayerNorm, nn.ReLU, nn.Identity, nn.Sequential, nn.ModuleList}
STEADY |= {encoders.Branch, encoders.FiLM, encoders.ImageEncoder, encoders.Rescaled, Whitening}
STEADY |= {kernels.Linear, kernels.LayerNorm, encoders.PictureEncoder}
"""Layers that give the same output in training as in acting, as batch normalisation does not."""
SETTLING, SELDOM = 8, 16
"""After its first 8 rollouts, a whitened control encodes about one frame in 16 a second time."""


def rollout_pairs(settings: PQNSettings, rollout: Rollout, envs: slice = slice(None)) -> Pairs:
    """Join each step of the rollout, in some of its environments, to the steps that followed."""
    return temporal_pairs(
        rollout.observations[:-1, envs],
        rollout.reset[:, envs],
        actions=rollout.actions[:, envs] if METHODS[settings.method].state_action else None,
        action_probs=rollout.probs[:, envs],
        num_actions=rollout.parts[0][1].num_actions,
        copy=False,
        **pair_options(settings),
    )


@contextmanager
def following(
    settings: PQNSettings, branch: Any, rollout: Rollout, decay: float, acted: bool = False
) -> Iterator[None]:
    """Wrap a rollout's updates of a branch. Its centre and its whitening then follow the frames.

    The centre slows down by `decay`, as the step size does. Otherwise it would go on moving
    features that the weights can no longer follow. If the agent has `acted`, the rollout holds the
    branch's features already.
    """
    frames = rollout.observations[:-1].flatten(0, 1)
    features = rollout.features.flatten(0, 1) if acted else None
    if features is not None and settings.laplacian.control != "none" and branch.whitening:
        # Only the centre moves a control, so it seldom pays to encode the frames again.
        rows, batches = sample_rows(branch, len(frames)), int(branch.whitening.batches)
        if batches >= SETTLING and batches % -(-SELDOM * len(rows) // len(frames)):
            yield
            branch.whitening.observe(features[rows])
            return
    with kept_white(branch.train(), frames, features):
        yield
        recentre(settings, branch, rollout.observations[-1], settings.network.centre_rate * decay)


def kept_features(settings: PQNSettings, branch: nn.Module, rollout: Rollout) -> Tensor | None:
    """Return the features that were computed while acting, if an update would compute the same."""
    steady = {type(layer) for layer in branch.modules()} <= STEADY
    return (
        rollout.features.flatten(0, 1) if steady and settings.laplacian.minibatches == 1 else None
    )


def recentre(settings: PQNSettings, branch: Any, observations: Tensor, rate: float) -> None:
    if settings.network.centre != "none":
        branch.recentre(observations, rate)


def prepare_branch(
    settings: PQNSettings, branch: Any, rollout: Rollout, rng: np.random.Generator, centred: bool
) -> None:
    """Centre a new branch on the first frames, and give it the wide read-out if that is asked for.

    The wide read-out takes random steps of its own. A branch may be `centred` already.
    """
    lap = settings.laplacian

    def random_pairs() -> Iterator[Pairs]:
        for number in range(-(-lap.wide_steps // settings.rollout_size)):
            rollout.play_at_random(rng)
            if number == 0 and not centred:  # The centre stays put from here on.
                recentre(settings, branch, rollout.observations.flatten(0, 1), 1.0)
            with suppress(NoPairsError):
                yield rollout_pairs(settings, rollout)

    if not centred:
        recentre(settings, branch.eval(), rollout.observations[-1], 1.0)
    if lap.wide_start or lap.control == "wide":
        from laprl.laplacian.wide import wide_read_out

        wide_read_out(branch, random_pairs())


def watch_branch(
    settings: PQNSettings, network: Any, rollout: Rollout, learner: LaplacianLearner, epsilon: float
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the learner's diagnostics, and the run's own measures of the branch.

    Most are left out if the rollout has too few pairs. Nothing here feeds back into learning.
    """
    lap, learned, row = settings.laplacian, {}, {}
    network.eval()
    if not settings.reward_free:
        now = learner.encode(rollout.observations[0])
        row["feature_drift"] = feature_drift(rollout.features[0], now)
    with suppress(NoPairsError):
        pairs = rollout_pairs(settings, rollout)
        if lap.control != "none" or not (learner.lr and learner.updates):
            learner.calibrate(pairs)
        learned = learner.diagnostics() | {"effective_sample_size": pairs.effective_fraction}
        for name in filter(learned.__contains__, ("loss", "grad_norm")):
            learned[f"laplacian_{name}"] = learned.pop(name)
        if family(settings.env) == "grid":
            from laprl.agents.targets import score_branch

            world = make_world(settings.world, settings.seed)
            camera = make_camera(settings.world, world)
            form = lap.model_dump(include={"hops", "hop_discount", "form"})
            row |= score_branch(world, network, learner, epsilon, camera, **form)
    return learned, row


@torch.no_grad()
def measure_fresh(
    settings: PQNSettings, branch: Any, untrained: Any, rollout: Rollout, fill: Iterable[Any]
) -> dict[str, float]:
    """Measure the rank and roughness of a branch, and of the same one `untrained`, on new steps.

    Each item of `fill` has filled the rollout again.
    """
    recentre(settings, untrained.eval(), rollout.observations[-1], 1.0)
    branches = {"fresh": branch.eval(), "untrained": untrained}
    outputs, ends = {name: list[Tensor]() for name in branches}, []
    results: dict[str, float] = {}
    for _ in fill:
        for name, each in branches.items():
            outputs[name] += [each(frames) for frames in rollout.observations[:-1]]
        ends.append(rollout.reset.copy())
    with suppress(NoPairsError):
        for name, features in outputs.items() if ends else ():
            rank, roughness = rank_and_roughness(torch.stack(features), np.concatenate(ends))
            results |= {f"{name}_rank": rank, f"{name}_roughness": roughness}
    return results


def measure_held_out(
    settings: PQNSettings, learner: LaplacianLearner, polling: Any
) -> dict[str, float]:
    """Measure roughness, and probe the console's memory, on new Atari games of random play."""
    if not settings.evaluation.held_out_steps:
        return {}
    from laprl.envs.ram import ADDRESSES, random_play

    rules = settings.atari.model_dump(exclude={"life_loss"})
    games = islice(
        random_play(settings.env, settings.seed, **rules), settings.evaluation.held_out_steps
    )
    return measure_games(learner.encode, polling(games), ADDRESSES.get(settings.env, {}))
