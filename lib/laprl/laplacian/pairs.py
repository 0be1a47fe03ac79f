"""Turn trajectories into the pairs of observations that a learner trains on."""

import warnings
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from laprl.laplacian.arrays import Array, Observations, as_tensor, each, leading_shape
from laprl.laplacian.graph import Form, Indices, NoPairsError, Pairs, Weights

BLOCK = 256
"""Steps after which a stretch of one trajectory counts as independent of the others."""
Flags = NDArray[np.bool_]
Times = Literal["all", "first"] | Flags


def temporal_pairs(
    observations: Observations,
    episode_ends: Array,
    *,
    autoreset: Literal["same_step", "next_step"] | None = None,
    previous_ends: Array | None = None,
    hops: int = 1,
    hop_discount: float = 1.0,
    actions: Array | None = None,
    policy: Literal["behaviour", "uniform"] = "behaviour",
    action_probs: Array | None = None,
    num_actions: int | None = None,
    form: Form = "distance_to_mean",
    last_ratio: bool = False,
    clip: float | None = None,
    self_normalise: bool = False,
    sources: Times = "all",
    anchors: Times = "all",
    copy: bool = True,
) -> Pairs:
    """Pair each observation of a rollout with the next `hops` of its episode.

    Args:
        observations: time × environment × …, or a dict of such arrays.
        episode_ends: time × environment; true where the step taken from that observation
            terminated or truncated its episode.
        autoreset: when an environment resets. After an end comes the next episode's first
            observation ("same_step"), or the old one's last ("next_step", Gymnasium's default).
            If it is left out, that observation is skipped, which is right for both.
        previous_ends: the end flags of the step before this rollout, one for each environment.
            Without them the first observation may be an episode's last, so it is skipped too,
            except under "same_step".
        hops, hop_discount: pairs k steps apart weigh hop_discount^k, normalised to sum to 1.
        actions: if given, the graph's nodes are state-actions. Discrete actions are time ×
            environment. Continuous ones are floats, with a last axis of their own.
        policy: "uniform" corrects the actions by importance sampling. It needs `num_actions`
            and `action_probs`, the probability that each action had when it was taken. States
            stay distributed as the behaviour policy visits them.
        form: for uniform state-actions, Vijayan et al.'s Eq. 8 ("distance_to_mean") or their
            Appendix D.2 ("mean_distance"), which is the graph's Dirichlet form.
        last_ratio: include the ratio of the target's own action, as Eq. 8 does. It has mean 1.
        clip, self_normalise: cap the importance weights; rescale each hop's to mean 1.
        sources, anchors: where pairs start, and where orthogonality is measured: at "all" times,
            at the "first", or where a time × environment array is true.
        copy: without it the pairs may share memory with `observations`, and change with them.
    """
    frames = each(as_tensor, observations)
    if len(leading := leading_shape(frames, 2)) < 2 or leading[0] < 2 or leading[1] < 1:
        raise ValueError(
            "observations: expected shape (time, environments, ...) with at least two times, "
            f"got {each(lambda values: tuple(values.shape), frames)}"
        )
    times, envs = shape = leading[0], leading[1]
    _check_choice("autoreset", autoreset, ("same_step", "next_step", None))
    _check_choice("policy", policy, ("behaviour", "uniform"))
    _check_choice("form", form, get_args(Form))
    if not 1 <= hops < times:
        raise ValueError(f"hops must be from 1 to {times - 1} with {times} times, got {hops}")
    if not 0 < hop_discount <= 1 or (clip is not None and not clip > 0):
        raise ValueError("hop_discount must be in (0, 1], and clip must be positive")
    chosen, uniform = None if actions is None else as_tensor(actions), policy == "uniform"
    continuous = _is_continuous(chosen, shape, num_actions)
    if continuous and uniform:
        raise ValueError('continuous actions have no uniform policy: use policy="behaviour"')
    frames = {"observations": frames, "actions": chosen} if continuous else frames
    taken = None if chosen is None or continuous else _actions(chosen, shape, num_actions)
    log_ratio = _log_ratios(action_probs, shape, num_actions) if uniform else np.zeros(shape)

    ends = _per_step("episode_ends", episode_ends, shape).astype(bool)
    if autoreset != "same_step" and previous_ends is None:
        previous_ends = _assumed_ends(envs, can_skip=hops < times - 1)
    cuts, usable = _cuts(ends, autoreset, previous_ends)
    may_start = _chosen_times("sources", sources, usable)
    rows = np.flatnonzero(_chosen_times("anchors", anchors, usable))

    # Exclusive sums: entry t covers the steps before time t.
    episode: Indices = np.cumsum(cuts, 0) - cuts
    log_before = np.cumsum(log_ratio, 0) - log_ratio
    log_until = log_before + log_ratio if last_ratio else log_before
    source, target, weight, shares, ratios = [], [], [], [], []
    for hop in range(1, hops + 1):
        start = np.flatnonzero(may_start[:-hop] & (episode[:-hop] == episode[hop:]))
        if len(start):
            end = start + hop * envs
            ratio = _ratios(log_until.flat[end] - log_before.flat[start], clip, self_normalise)
            source.append(start)
            target.append(end)
            shares.append(hop_discount**hop)
            weight.append(shares[-1] * ratio / len(start))
            ratios.append(ratio)
    if not source or not len(rows):
        hint = "" if autoreset == "same_step" else ": give autoreset or previous_ends to keep more"
        raise NoPairsError(f"there is no pair of observations known to share an episode{hint}")

    stretch = _independent_stretches(times, envs)
    groups = np.unique(stretch[rows], return_inverse=True)[1]
    return Pairs(
        observations=each(lambda values: _rows(values, copy), frames),
        source=np.concatenate(source),
        target=np.concatenate(target),
        weight=np.concatenate(weight) / sum(shares),
        anchors=rows,
        anchor_weight=np.ones(len(rows)),
        groups=groups if groups.any() else None,
        actions=taken,
        num_actions=num_actions,
        uniform_form=form if uniform and taken is not None else None,
        effective_fraction=effective_fraction(np.concatenate(ratios)),
        continuous=continuous,
        half=stretch % 2,
        hop=(np.concatenate(target) - np.concatenate(source)) // envs,
    )


def transition_pairs(
    observations: Observations,
    next_observations: Observations,
    *,
    actions: Array | None = None,
    next_actions: Array | None = None,
    policy: Literal["behaviour", "uniform"] = "behaviour",
    action_probs: Array | None = None,
    num_actions: int | None = None,
) -> Pairs:
    """Pair each observation of a replay batch, or of a stored data set, with the one that followed.

    Both are batch × …, or dicts of such arrays. `next_observations` are what the steps reached,
    before any reset. State-action nodes need `next_actions` too, except under the uniform policy.
    The other arguments are those of `temporal_pairs`.
    """

    def stack(name: str, first: Array, second: Array) -> Tensor:
        now, then = as_tensor(first), as_tensor(second)
        if now.shape != then.shape or not now.ndim:
            expected = tuple(now.shape) if now.ndim else "(batch, ...)"
            raise ValueError(f"next_{name}: expected shape {expected}, got {tuple(then.shape)}")
        return torch.stack([now, then.to(now.device)])

    if policy == "uniform" and next_actions is None:
        next_actions = actions  # They are averaged out.
    if (actions is None) != (next_actions is None):
        raise ValueError("state-action nodes need both actions and next_actions")
    frames = each(partial(stack, "observations"), observations, next_observations)
    if not (shape := leading_shape(frames, 2))[1]:
        raise NoPairsError("there is no transition")
    taken = (
        None if actions is None or next_actions is None else stack("actions", actions, next_actions)
    )
    return temporal_pairs(
        frames,
        np.zeros(shape, bool),
        autoreset="same_step",
        actions=taken,
        policy=policy,
        action_probs=None if action_probs is None else stack("", action_probs, action_probs),
        num_actions=num_actions,
        copy=False,
    )


def effective_fraction(weights: Weights) -> float:
    """Measure how much of a weighted sample counts: Kish's (Σw)²/Σw², over the sample's size."""
    return float(weights.mean() ** 2 / np.square(weights).mean())


def _assumed_ends(envs: int, can_skip: bool) -> Flags:
    """Assume that every episode ended just before the rollout, if its first time can be spared."""
    if not can_skip:
        warnings.warn(
            "the longest pairs need the first observation, which may be an episode's last, so a "
            "reset may pass for a step: give autoreset='same_step' or previous_ends",
            stacklevel=3,
        )
    return np.full(envs, can_skip)


def _cuts(ends: Flags, autoreset: str | None, previous: Array | None) -> tuple[Flags, Flags]:
    """Find the observations after which a reset may come, and those that can be used."""
    if autoreset == "same_step" or previous is None:
        return ends, np.ones_like(ends)
    edge = np.ones_like(ends[:1])
    before = _per_step("previous_ends", as_tensor(previous)[None], edge.shape).astype(bool)
    late = np.vstack([before, ends[:-1]])
    cuts = late if autoreset == "next_step" else late | ends
    # An observation with no neighbour would pass for a separate part of the graph.
    return cuts, ~(np.vstack([edge, cuts[:-1]]) & np.vstack([cuts[:-1], edge]))


def _chosen_times(name: str, choice: Times, usable: Flags) -> Flags:
    if not isinstance(choice, str):
        return usable & _per_step(name, choice, usable.shape).astype(bool)
    _check_choice(name, choice, ("all", "first"))
    return usable if choice == "all" else usable & (usable.cumsum(0) == 1)


def _rows(values: Tensor, copy: bool) -> Tensor:
    rows = values.flatten(0, 1)
    return rows.clone() if copy and rows.data_ptr() == values.data_ptr() else rows


def _is_continuous(actions: Tensor | None, shape: tuple[int, int], num_actions: int | None) -> bool:
    if actions is None or num_actions or actions.ndim < 3 or not actions.is_floating_point():
        return False
    if actions.shape[:2] != shape:
        raise ValueError(f"actions: expected shape {(*shape, ...)}, got {tuple(actions.shape)}")
    return True


def _ratios(log_weight: Weights, clip: float | None, self_normalise: bool) -> Weights:
    if clip is not None:
        log_weight = np.minimum(log_weight, np.log(clip))
    if not self_normalise:
        return np.exp(log_weight)
    relative = np.exp(log_weight - log_weight.max())
    return relative / relative.mean()


def _independent_stretches(times: int, envs: int) -> Indices:
    """Number each row's stretch: its environment, cut into blocks of time if long or alone."""
    blocks = max(times // BLOCK, 2 if envs == 1 else 1)
    return (np.arange(times)[:, None] * blocks // times * envs + np.arange(envs)).ravel()


def _per_step(name: str, values: Array, shape: tuple[int, ...]) -> NDArray[Any]:
    array = as_tensor(values).cpu().numpy()
    array = array[..., 0] if array.shape == (*shape, 1) else array  # As replay buffers keep them.
    if array.shape != shape:
        raise ValueError(f"{name}: expected shape {shape} (time, environments), got {array.shape}")
    return array


def _actions(actions: Array, shape: tuple[int, int], num_actions: int | None) -> Indices:
    array = _per_step("actions", actions, shape)
    if (array % 1 != 0).any() or array.min() < 0 or array.max() >= (num_actions or np.inf):
        raise ValueError(
            "actions must be whole numbers from 0 to num_actions − 1, or if continuous, floats "
            "with a last axis of their own"
        )
    return array.astype(np.int64).ravel()


def _log_ratios(probs: Array | None, shape: tuple[int, int], num_actions: int | None) -> Weights:
    if probs is None or not num_actions:
        raise ValueError('policy="uniform" needs action_probs and num_actions')
    array = _per_step("action_probs", probs, shape).astype(np.float64)
    if not ((array > 0) & (array <= 1 + 1e-6)).all():
        raise ValueError("action_probs must be probabilities above 0, not log-probabilities")
    return -np.log(num_actions * array)


def _check_choice(name: str, value: str | None, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
