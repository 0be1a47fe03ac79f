"""What a grid agent remembers of its own steps, and the pairs that it learns from."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from laprl.laplacian.forms import state_chain
from laprl.laplacian.graph import Indices, Pairs, Weights
from laprl.laplacian.pairs import BLOCK
from laprl.laplacian.spectrum import stationary_distribution


class Steps(NamedTuple):
    """Consecutive transitions. `cut` marks the last of an episode, whose successor is real."""

    state: Indices
    action: Indices
    reward: NDArray[np.float32]
    successor: Indices
    cut: NDArray[np.bool_]

    @classmethod
    def stack(cls, transitions: list[tuple[int, int, float, int, bool]]) -> "Steps":
        state, action, reward, successor, cut = map(np.array, zip(*transitions, strict=True))
        return cls(state, action, reward.astype(np.float32), successor, cut)


class EpisodeBuffer:
    """The transitions of the last `episodes` episodes, counting the one in progress.

    A pair's hop is 1, or with `hop_discount` γ > 0 is k with probability ∝ γ^(k−1), up to the
    end of the episode. `observations` has a row for each state.
    """

    def __init__(self, observations: Tensor, episodes: int, hop_discount: float = 0.0) -> None:
        self.observations, self.episodes, self.hop_discount = observations, episodes, hop_discount
        self._state = self._successor = np.zeros(0, np.int64)
        self._cut = np.zeros(0, bool)

    def add(self, steps: Steps) -> None:
        cut = np.append(self._cut, steps.cut)
        starts = np.append(0, np.flatnonzero(cut[:-1]) + 1)
        first = starts[-self.episodes :][0]
        self._state = np.append(self._state, steps.state)[first:]
        self._successor = np.append(self._successor, steps.successor)[first:]
        self._cut = cut[first:]
        self._index()

    def sample(self, size: int, rng: np.random.Generator) -> Pairs:
        """Draw `size` pairs, and two independent batches of `size` states."""
        start = rng.integers(len(self._state), size=size)
        last = self._last_steps(start, rng)
        anchors = self._state[rng.integers(len(self._state), size=2 * size)]
        source, target = self._state[start], self._successor[last]
        return Pairs.from_draws(self.observations, source, target, anchors)

    def pairs(self, resample: np.random.Generator | None = None) -> Pairs:
        """Return the whole buffer as weighted pairs, which are the expectation of `sample`.

        `resample` gives each stretch of steps a random weight, as the Bayesian bootstrap does.
        """
        states, gamma = len(self.observations), self.hop_discount
        flow = sparse.csr_array((states, states))
        share = (1 - gamma) / (1 - gamma**self._left) / len(self._state)
        if resample:
            stretch = np.arange(len(share)) // BLOCK
            share = share * resample.exponential(size=stretch[-1] + 1)[stretch]
        for further in range(int(self._left.max())):
            if gamma**further < 1e-9:
                break
            start = np.flatnonzero(self._left > further)
            edges = self._state[start], self._successor[start + further]
            flow += sparse.csr_array((share[start] * gamma**further, edges), flow.shape)
        return _weighted_pairs(self.observations, flow, flow.sum(1), restart=0.0)

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._state, "successor": self._successor, "cut": self._cut}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._state, self._successor, self._cut = state["state"], state["successor"], state["cut"]
        self._index()

    def _last_steps(self, start: Indices, rng: np.random.Generator) -> Indices:
        """Draw the last transition of each pair that starts with one of these."""
        if not (gamma := self.hop_discount):
            return start
        below = rng.random(len(start)) * (1 - gamma ** self._left[start])
        further = (np.log1p(-below) / np.log(gamma)).astype(np.int64)
        return start + np.minimum(further, self._left[start] - 1)

    def _index(self) -> None:
        """Count, for each transition, how many its episode has from there on."""
        ends = np.append(np.flatnonzero(self._cut[:-1]) + 1, len(self._cut))
        self._left = ends.repeat(np.diff(ends, prepend=0)) - np.arange(len(self._cut))


class PictureBuffer(EpisodeBuffer):
    """Pairs of pictures. To save memory it keeps states, and `camera` pictures them at each replay.

    A learner never finds out which pictures show the same state. `pairs` is for scoring.
    """

    PART = 1024

    def __init__(
        self,
        observations: Tensor,
        episodes: int,
        hop_discount: float,
        camera: Callable[[Indices, np.random.Generator], NDArray[np.uint8]],
    ) -> None:
        super().__init__(observations, episodes, hop_discount)
        self._camera = camera

    def sample(self, size: int, rng: np.random.Generator) -> Pairs:
        """Draw `size` pairs, whose ends also serve as the two independent batches of states."""
        return self._pictured(rng.integers(len(self._state), size=size), rng)

    def replay(self, rng: np.random.Generator, steps: int | None = None) -> Iterator[Pairs]:
        """Yield the pairs of the last `steps` steps, or of all, in parts of equal size."""
        starts = np.arange(len(self._state))[-(steps or 0) :]
        for part in np.array_split(starts, -(-len(starts) // self.PART)):
            yield self._pictured(part, rng)

    def _pictured(self, start: Indices, rng: np.random.Generator) -> Pairs:
        last = self._last_steps(start, rng)
        # Frame 2t begins step t. Frame 2t + 1 ends it, where no step follows in its episode.
        ends = np.column_stack([2 * start, 2 * last + 1 + (self._left[last] > 1)]).ravel()
        frames, rows = np.unique(ends, return_inverse=True)
        states = np.where(frames % 2, self._successor[frames // 2], self._state[frames // 2])
        pictures = torch.from_numpy(self._camera(states, rng))
        return Pairs.from_draws(pictures, rows[::2], rows[1::2], rows)


class TransitionCounts:
    """Every transition ever seen, by (state, action), for policy-corrected replay.

    The outcomes of an action do not depend on the policy, so old samples never go stale: they
    only need the present policy's weights. This needs countable states.
    """

    def __init__(self, observations: Tensor, num_actions: int, restart: float) -> None:
        self.observations, self.num_actions, self.restart = observations, num_actions, restart
        self._counts = sparse.csr_array((len(observations) * num_actions, len(observations)))

    def add(self, steps: Steps) -> None:
        seen = steps.state * self.num_actions + steps.action, steps.successor
        self._counts += sparse.csr_array((np.ones(len(steps.state)), seen), self._counts.shape)

    def pairs(self, policy: Weights, resample: np.random.Generator | None = None) -> Pairs:
        """Return the counted transitions as pairs, weighted as `policy` would make them.

        Untried actions get no weight. A state that was never left leads back to where it was
        entered from: as a sink it would gather the whole distribution. `resample` gives each
        transition a random weight, as the Bayesian bootstrap does.
        """
        counts = self._counts.copy()
        counts.data = resample.gamma(counts.data) if resample else counts.data
        tries = counts.sum(1).reshape(policy.shape)
        seen = np.flatnonzero(tries.sum(1) + counts.sum(0))
        tried = np.where(tries > 0, np.maximum(policy, 1e-12), 0)
        per_sample = tried / np.maximum(tried.sum(1, keepdims=True) * tries, 1e-300)
        entered = state_chain(self._counts, np.ones_like(policy)).T
        back = sparse.diags_array(~tries.any(1) / np.maximum(entered.sum(1), 1)) @ entered
        chain = sparse.csr_array(state_chain(counts, per_sample) + back)
        rho = np.zeros(len(policy))
        rho[seen] = stationary_distribution(chain[seen][:, seen], self.restart)
        return _weighted_pairs(
            self.observations, sparse.diags_array(rho) @ chain, rho, self.restart
        )

    def state_dict(self) -> dict[str, Any]:
        counts = self._counts
        return {"data": counts.data, "indices": counts.indices, "starts": counts.indptr}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        parts = state["data"], state["indices"], state["starts"]
        self._counts = sparse.csr_array(parts, self._counts.shape)


def _weighted_pairs(observations: Tensor, flow: Any, measure: Weights, restart: float) -> Pairs:
    edges, anchors = flow.tocoo(), np.flatnonzero(measure)
    source, target = edges.row.astype(np.int64), edges.col.astype(np.int64)
    return Pairs(
        observations, source, target, edges.data, anchors, measure[anchors], restart=restart
    )
