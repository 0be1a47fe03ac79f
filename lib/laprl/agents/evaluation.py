"""Play whole games with a trained network, and score them in raw points."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from laprl.agents.qlambda import epsilon_greedy
from laprl.agents.qnetwork import QNetwork
from laprl.envs.vector import Step, VectorEnv, draw_seeds

QUIET_STEPS = 1000
Choose = Callable[[NDArray[Any]], NDArray[np.int64]]


class Moment(NamedTuple):
    actions: NDArray[np.int64]
    counted: NDArray[np.bool_]
    """The environments that are still playing their share of the games."""
    step: Step


class Greedy:
    """The network's ε-greedy policy. It keeps the branches' embeddings of its last choice."""

    def __init__(self, network: QNetwork, epsilon: float, rng: np.random.Generator) -> None:
        self.network, self.epsilon, self.rng = network, epsilon, rng
        self.device = next(network.parameters()).device
        self.embeddings: list[Tensor] = []

    @torch.no_grad()
    def __call__(self, observations: NDArray[Any]) -> NDArray[np.int64]:
        embeddings = self.network.embed(torch.from_numpy(observations).contiguous().to(self.device))
        values = self.network.values(embeddings).cpu().numpy()
        if not np.isfinite(values).all():
            raise FloatingPointError("the Q-values are not finite")
        actions, _ = epsilon_greedy(values, self.epsilon, self.rng)
        rows = np.arange(len(actions))
        self.embeddings = [e[rows, actions] if e.ndim == 3 else e for e in embeddings]
        return actions


def play(
    envs: VectorEnv, choose: Choose, episodes: int, rng: np.random.Generator
) -> Iterator[Moment]:
    """Play `episodes` games, and yield each step.

    Every environment plays a fixed share: taking the first games to end would favour short ones.
    """
    left = np.bincount(np.arange(episodes) % envs.num_envs, minlength=envs.num_envs)
    observations = envs.reset(draw_seeds(rng, envs.num_envs))
    while (counted := left > 0).any():
        actions = choose(observations)
        step = envs.step(actions)
        yield Moment(actions, counted, step)
        observations, left = step.observation, left - step.reset


def evaluate(moments: Iterator[Moment]) -> dict[str, Any]:
    """Score the games, and count those that were distinct, cut at the cap, and stalled.

    Two games are the same if all their actions, rewards and later observations are. A game has
    stalled if it was cut after `QUIET_STEPS` steps without a reward, or after half its length.
    """
    scores, capped, stalled, distinct = [], 0, [], set()
    playing: defaultdict[int, Any] = defaultdict(sha1)
    length, quiet = np.zeros((2, 1), int)
    for actions, counted, step in moments:
        scores += step.score[counted & step.reset].tolist()
        length, quiet = length + 1, np.where(step.reward == 0, quiet + 1, 0)
        cut = counted & step.capped
        capped += int(cut.sum())
        stalled += step.score[cut & (quiet >= np.minimum(length / 2, QUIET_STEPS))].tolist()
        length, quiet = length * ~step.reset, quiet * ~step.reset
        for index in np.flatnonzero(counted).tolist():
            playing[index].update(actions[index].tobytes() + step.reward[index].tobytes())
            if step.reset[index]:
                distinct.add(playing.pop(index).digest())
            else:
                playing[index].update(step.observation[index].ravel("K"))
    return {
        "score": float(np.mean(scores)),
        "scores": scores,
        "episodes": len(scores),
        "distinct": len(distinct),
        "capped": capped,
        "stalled": len(stalled),
        "stalled_points": float(sum(stalled)),
    }
