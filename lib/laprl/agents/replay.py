"""What a grid agent remembers of its own steps, and the pairs that it learns from."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from laprl.laplacian.forms import state_chain
from laprl.laplacian.graph import Indices, Pairs, Weights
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
        """`size` pairs, and two independent batches of `size` states."""
        start = last = rng.integers(len(self._state), size=size)
        if gamma := self.hop_discount:
            below = rng.random(size) * (1 - gamma ** self._left[start])
            further = (np.log1p(-below) / np.log(gamma)).astype(np.int64)
            last = start + np.minimum(further, self._left[start] - 1)
        anchors = self._state[rng.integers(len(self._state), size=2 * size)]
        source, target = self._state[start], self._successor[last]
        return Pairs.from_draws(self.observations, source, target, anchors)

    def pairs(self) -> Pairs:
        """The whole buffer, from its counts: the expectation of `sample`."""
        states, gamma = len(self.observations), self.hop_discount
        flow = sparse.csr_array((states, states))
        share = (1 - gamma) / (1 - gamma**self._left) / len(self._state)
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

    def _index(self) -> None:
        """For each transition, how many its episode has from there on."""
        ends = np.append(np.flatnonzero(self._cut[:-1]) + 1, len(self._cut))
        self._left = ends.repeat(np.diff(ends, prepend=0)) - np.arange(len(self._cut))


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

    def pairs(self, policy: Weights) -> Pairs:
        """The estimated chain of `policy` on the states seen, under its stationary distribution.

        Untried actions get no weight. A state that was never left leads back to where it was
        entered from: as a sink it would gather the whole distribution.
        """
        tries = self._counts.sum(1).reshape(policy.shape)
        seen = np.flatnonzero(tries.sum(1) + self._counts.sum(0))
        tried = np.where(tries > 0, np.maximum(policy, 1e-12), 0)
        per_sample = tried / np.maximum(tried.sum(1, keepdims=True) * tries, 1e-300)
        entered = state_chain(self._counts, np.ones_like(policy)).T
        back = sparse.diags_array(~tries.any(1) / np.maximum(entered.sum(1), 1)) @ entered
        chain = sparse.csr_array(state_chain(self._counts, per_sample) + back)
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
