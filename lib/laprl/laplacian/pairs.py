"""From trajectories to multi-hop pairs, under the behaviour policy or the uniform one."""

from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from laprl.laplacian.graph import Form, Indices, Pairs, Weights

Array = ArrayLike | Tensor
BLOCK = 256
"""Steps after which a stretch of one trajectory counts as independent of the others."""


def temporal_pairs(
    observations: Array,
    episode_ends: Array,
    *,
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
    sources: Literal["all", "first"] = "all",
    anchors: Literal["all", "first"] = "all",
) -> Pairs:
    """Join each observation to the next `hops` of its episode.

    Args:
        observations: time × environment × ….
        episode_ends: time × environment; true where the episode ended after that observation.
        hops, hop_discount: hop k weighs hop_discount^k, normalised to sum to 1.
        actions: time × environment. If given, the nodes are state-actions.
        policy: "uniform" corrects the actions by importance sampling. It needs `num_actions`
            and `action_probs`, the probability that each action had when it was taken. States
            stay distributed as the behaviour policy visits them.
        form: for uniform state-actions, Vijayan et al.'s Eq. 8 ("distance_to_mean") or their
            Appendix D.2 ("mean_distance"), which is the graph's Dirichlet form.
        last_ratio: include the ratio of the target's own action, as Eq. 8 does. It has mean 1.
        clip, self_normalise: cap the importance weights; rescale each hop's to mean 1.
        sources, anchors: start pairs at, and measure orthogonality on, every time or the first.
    """
    frames = as_tensor(observations)
    if frames.ndim < 2 or frames.shape[0] < 2 or frames.shape[1] < 1:
        raise ValueError(
            "observations: expected shape (time, environments, ...) with at least two times, "
            f"got {tuple(frames.shape)}"
        )
    times, envs = shape = frames.shape[0], frames.shape[1]
    _check_choice("policy", policy, ("behaviour", "uniform"))
    _check_choice("form", form, get_args(Form))
    _check_choice("sources", sources, ("all", "first"))
    _check_choice("anchors", anchors, ("all", "first"))
    if not 1 <= hops < times:
        raise ValueError(f"hops must be from 1 to {times - 1} with {times} times, got {hops}")
    if not 0 < hop_discount <= 1 or (clip is not None and not clip > 0):
        raise ValueError("hop_discount must be in (0, 1], and clip must be positive")
    ends = _per_step("episode_ends", episode_ends, shape).astype(bool)
    taken = None if actions is None else _actions(actions, shape, num_actions)
    uniform = policy == "uniform"
    log_ratio = _log_ratios(action_probs, shape, num_actions) if uniform else np.zeros(shape)

    # Exclusive sums: entry t covers the steps before time t.
    episode = np.cumsum(ends, 0) - ends
    log_before = np.cumsum(log_ratio, 0) - log_ratio
    log_until = log_before + log_ratio if last_ratio else log_before
    source, target, weight, shares, ratios = [], [], [], [], []
    for hop in range(1, hops + 1):
        starts = 1 if sources == "first" else times - hop
        start = np.flatnonzero(episode[:starts] == episode[hop : hop + starts])
        if len(start):
            end = start + hop * envs
            ratio = _ratios(log_until.flat[end] - log_before.flat[start], clip, self_normalise)
            source.append(start)
            target.append(end)
            shares.append(hop_discount**hop)
            weight.append(shares[-1] * ratio / len(start))
            ratios.append(ratio)
    if not source:
        raise NoPairsError("every episode ends after one observation, so there is no pair")

    rows = np.arange(envs if anchors == "first" else times * envs)
    return Pairs(
        observations=frames.flatten(0, 1),
        source=np.concatenate(source),
        target=np.concatenate(target),
        weight=np.concatenate(weight) / sum(shares),
        anchors=rows,
        anchor_weight=np.ones(len(rows)),
        groups=_independent_groups(rows, envs),
        actions=taken,
        num_actions=num_actions,
        uniform_form=form if uniform and taken is not None else None,
        effective_fraction=effective_fraction(np.concatenate(ratios)),
    )


class NoPairsError(ValueError):
    """The trajectories hold no two observations of one episode."""


def effective_fraction(weights: Weights) -> float:
    """Kish's effective sample size (Σw)²/Σw², as a fraction of the number of weights."""
    return float(weights.mean() ** 2 / np.square(weights).mean())


def as_tensor(values: Array) -> Tensor:
    """A tensor that shares the memory of `values` where PyTorch can."""
    if isinstance(values, Tensor):
        return values.detach()
    return torch.from_numpy(np.require(values, requirements=["C", "W"]))


def _ratios(log_weight: Weights, clip: float | None, self_normalise: bool) -> Weights:
    if clip is not None:
        log_weight = np.minimum(log_weight, np.log(clip))
    if not self_normalise:
        return np.exp(log_weight)
    relative = np.exp(log_weight - log_weight.max())
    return relative / relative.mean()


def _independent_groups(rows: Indices, envs: int) -> Indices | None:
    """Each environment is a group, cut into blocks of time if it is long or alone."""
    if len(rows) == 1:
        return None
    times = len(rows) // envs
    blocks = max(times // BLOCK, 2 if envs == 1 else 1)
    return rows // envs * blocks // times * envs + rows % envs


def _per_step(name: str, values: Array, shape: tuple[int, int]) -> NDArray[Any]:
    array = as_tensor(values).cpu().numpy()
    if array.shape != shape:
        raise ValueError(f"{name}: expected shape {shape} (time, environments), got {array.shape}")
    return array


def _actions(actions: Array, shape: tuple[int, int], num_actions: int | None) -> Indices:
    array = _per_step("actions", actions, shape)
    if (array % 1 != 0).any() or array.min() < 0 or array.max() >= (num_actions or np.inf):
        raise ValueError("actions must be whole numbers from 0 to num_actions − 1")
    return array.astype(np.int64).ravel()


def _log_ratios(probs: Array | None, shape: tuple[int, int], num_actions: int | None) -> Weights:
    if probs is None or not num_actions:
        raise ValueError('policy="uniform" needs action_probs and num_actions')
    array = _per_step("action_probs", probs, shape).astype(np.float64)
    if not ((array > 0) & (array <= 1 + 1e-6)).all():
        raise ValueError("action_probs must be probabilities above 0, not log-probabilities")
    return -np.log(num_actions * array)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
