"""Turn a list of episodes into pairs, by laying them end to end as one rollout."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from laprl.laplacian.arrays import Array, Observations, as_tensor, count, each, leading_shape
from laprl.laplacian.graph import NoPairsError, Pairs
from laprl.laplacian.pairs import temporal_pairs


def episode_pairs(
    episodes: Iterable[Observations],
    *,
    actions: Iterable[Array] | None = None,
    action_probs: Iterable[Array] | None = None,
    **options: Any,
) -> Pairs:
    """Pair the observations within each of some episodes, which may have any lengths.

    Args:
        episodes: each is time × …, or a dict of such arrays, or has them as its `observations`,
            as the episodes of a Minari data set do. One with a single observation is left out.
        actions, action_probs: an array for each episode, which may lack the last observation's
            entry. If that observation then makes no state-action, it is left out.
        options: those of `temporal_pairs`. For `sources` and `anchors`, "first" means the first
            time of each episode, and flags come as an array for each episode.
    """
    frames = [_observations(index, episode) for index, episode in enumerate(episodes)]
    _check_shapes(frames)
    lengths = list(map(count, frames))
    given = {"actions": actions, "action_probs": action_probs}
    for name in ("sources", "anchors"):
        if not isinstance(choice := options.get(name, "all"), str):
            given[name] = choice
        elif choice == "first":
            given[name] = [np.arange(length) == 0 for length in lengths]
    steps = {name: list(map(as_tensor, part)) for name, part in given.items() if part is not None}
    for name, arrays in steps.items():
        _check_steps(name, arrays, lengths)
    if "actions" in steps and options.get("policy") != "uniform":
        lengths = [len(taken) for taken in steps["actions"]]
    if not (kept := [i for i, length in enumerate(lengths) if length > 1]):
        raise NoPairsError("no episode has two observations, so there is no pair")

    def join(*arrays: Tensor) -> Tensor:
        return torch.cat([a[: lengths[i]] for a, i in zip(arrays, kept, strict=True)])[:, None]

    for name, arrays in steps.items():
        # A missing last action is averaged out, and this probability gives it a ratio of 1.
        filler = 1 / (options.get("num_actions") or 1) if name == "action_probs" else 0
        options[name] = join(*(_padded(arrays[i], filler) for i in kept))
    ends = np.concatenate([np.arange(lengths[i])[::-1] == 0 for i in kept])[:, None]
    options["hops"] = min(options.get("hops", 1), max(lengths) - 1)
    options |= {"autoreset": "same_step", "copy": False}  # Joining copies them.
    return temporal_pairs(each(join, *(frames[i] for i in kept)), ends, **options)


def _padded(values: Tensor, filler: float) -> Tensor:
    return torch.cat([values, values.new_full((1, *values.shape[1:]), filler)])


def _observations(index: int, episode: Any) -> Observations:
    """Read one episode's observations as tensors that share a first axis of time."""
    if isinstance(getattr(episode, "observations", None), tuple):  # It would pass for time.
        raise ValueError(f"episode {index}: give the parts of a Tuple observation as a dict")
    try:
        frames = each(as_tensor, getattr(episode, "observations", episode))
        (_,) = leading_shape(frames, 1)
    except (TypeError, ValueError):
        raise ValueError(
            f"episode {index}: expected an array of time × …, or a dict of equally long ones"
        ) from None
    return frames


def _check_shapes(episodes: list[Observations]) -> None:
    shapes = {
        index: each(lambda values: tuple(values.shape[1:]), episode)
        for index, episode in enumerate(episodes)
        if count(episode)
    }
    for index, shape in shapes.items():
        if shape != shapes[first := next(iter(shapes))]:
            raise ValueError(
                f"episode {index} has observations of shape {shape}, and episode {first} of "
                f"{shapes[first]}"
            )


def _check_steps(name: str, arrays: list[Tensor], lengths: list[int]) -> None:
    if len(arrays) != len(lengths):
        raise ValueError(
            f"{name}: expected {len(lengths)} arrays, one an episode, got {len(arrays)}"
        )
    for index, (values, length) in enumerate(zip(arrays, lengths, strict=True)):
        if values.shape[:1] not in [(length,), (length - 1,)]:
            raise ValueError(
                f"episode {index}: expected {length - 1} or {length} {name} for its {length} "
                f"observations, got shape {tuple(values.shape)}"
            )
