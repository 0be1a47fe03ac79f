"""Train any encoder towards the Laplacian's smoothest eigenvectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from laprl.laplacian.adam import Adam
from laprl.laplacian.graph import Pairs
from laprl.laplacian.objectives import Objective
from laprl.laplacian.pairs import Array, as_tensor
from laprl.laplacian.readout import effective_rank, orthogonality_error, rayleigh_ritz
from laprl.laplacian.recent import RecentAnchors

STATE_FORMAT = 1


class LaplacianLearner:
    """An encoder, its objective, Adam, and running moments for the Rayleigh–Ritz read-out.

    Args:
        encoder: maps a batch of observations to (batch, dim), or to (batch, actions, dim) for
            state-action nodes. Floats reach it in its own dtype, and integers unchanged.
        objective: `AGDO`, `ALLO`, `GDO` or `GGDO`.
        lr: Adam's step size. Assign to `learner.lr` to follow a schedule. Without one the learner
            looks after itself: each tensor steps in proportion to its size, at a rate
            that rises and then falls, and sampled anchors are pooled over recent updates.
        batch_size: an update that is given more pairs draws this many. None takes them all.
        max_grad_norm: clip the gradient to this norm.
        moment_decay: the read-out averages about 1 / (1 − moment_decay) updates. By default
            100, which without `lr` grows to a tenth of the updates so far, up to 500.
        chunk: the most rows to encode at once, where that does not change the result.
        seed: for drawing batches.
    """

    def __init__(
        self,
        encoder: nn.Module,
        objective: Objective,
        *,
        lr: float | None = None,
        batch_size: int | None = 1024,
        max_grad_norm: float | None = None,
        moment_decay: float | None = None,
        chunk: int = 256,
        seed: int = 0,
    ) -> None:
        self._parameters = [p for p in encoder.parameters() if p.requires_grad]
        if not self._parameters:
            raise ValueError("the encoder has no parameter to train")
        if moment_decay is not None and not 0 <= moment_decay < 1:
            raise ValueError(f"moment_decay must be in [0, 1), got {moment_decay}")
        if chunk < 1 or (batch_size is not None and batch_size < 1):
            raise ValueError("batch_size and chunk must be positive")
        self._like = self._parameters[0]
        self.encoder, self.objective = encoder, objective.to(self._like)
        self.lr, self.updates = lr, 0
        self._batch_size, self._max_grad_norm = batch_size, max_grad_norm
        self._moment_decay, self._chunk, self._seed = moment_decay, chunk, seed
        self._optimizer = Adam(self._parameters, lr)
        self._recent = RecentAnchors() if lr is None else None
        self._moments = self._like.new_zeros(2, objective.dim, objective.dim)  # Dirichlet, Gram
        self._moment_mass = 0.0
        self._ritz: tuple[Tensor, Tensor] | None = None
        self._shape: tuple[int, ...] | None = None
        self._last: dict[str, Tensor | float] = {}
        self._gradients: list[Tensor] = []

    def update(self, pairs: Pairs, *, encoded: Tensor | None = None) -> None:
        """Take one gradient step.

        `encoded` is the encoder's present output on every row of `pairs`, if it is at hand. The
        step then uses all the pairs, and back-propagates `chunk` rows at a time.
        """
        seed = [self._seed, self.updates]
        if encoded is None:
            pairs = self._batch(pairs, seed)
            features = self.encoder(self._prepare(pairs.observations))
        else:
            features = encoded.detach().requires_grad_()
        self._check_output(features, pairs)

        differences = pairs.differences(features)
        batches = pairs.anchor_rows(features, pairs.split(seed))
        errors = self.objective.error(batches).unbind()
        loss = self.objective(differences.square().sum(0), errors[0], errors[-1])
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        if encoded is not None:
            assert features.grad is not None
            chunks = pairs.observations.split(self._chunk), features.grad.split(self._chunk)
            for rows, gradient in zip(*chunks, strict=True):
                self.encoder(self._prepare(rows)).backward(gradient)

        self._last = {"loss": loss.detach(), "effective_sample_size": pairs.effective_fraction}
        self._gradients = [p.grad for p in self._parameters if p.grad is not None]
        if self._max_grad_norm is not None:
            norm = torch.as_tensor(self._last_update()["grad_norm"])
            nn.utils.clip_grads_with_norm_(self._parameters, self._max_grad_norm, norm)
        self._optimizer.advance(self.lr, self.updates)
        self.objective.ascend(errors[0], errors[-1])
        window = min(max(self.updates / 10, 100), 500) if self.lr is None else 100
        decay = 1 - 1 / window if self._moment_decay is None else self._moment_decay
        self._record(differences, batches, decay)
        self.updates += 1

    def calibrate(self, pairs: Pairs) -> None:
        """Replace the running moments by those of the present encoder on all of `pairs`."""
        features = self.encode(pairs.observations)
        self._check_output(features, pairs)
        self._record(pairs.differences(features), pairs.anchor_rows(features)[None], decay=0.0)

    def encode(self, observations: Array) -> Tensor:
        """The encoder's raw output, detached. Any leading dimensions are batch dimensions."""
        rows = as_tensor(observations)
        shape = tuple(rows.shape[1:]) if self._shape is None else self._shape
        batch = rows.shape[: rows.ndim - len(shape)]
        if rows.shape[len(batch) :] != shape:
            expected = ", ".join(["...", *map(str, shape)])
            raise ValueError(f"observations: expected shape ({expected}), got {tuple(rows.shape)}")
        with torch.no_grad(), _evaluating(self.encoder):
            chunks = rows.reshape(batch.numel(), *shape).split(self._chunk)
            output = torch.cat([self.encoder(self._prepare(chunk)) for chunk in chunks])
        return output.reshape(*batch, *output.shape[1:])

    def features(self, observations: Array) -> Tensor:
        """Orthonormal features, detached and smoothest first. The first is the constant."""
        output = self.encode(observations)
        return output @ self._read_out()[1].to(output)

    def eigenvalues(self) -> Tensor:
        """The features' eigenvalues, rising from zero. NaN marks a dimension not yet learned."""
        return self._read_out()[0].to(self._like, copy=True)

    def diagnostics(self) -> dict[str, float]:
        """Signs of health that need no ground truth; docs/metrics.md defines them."""
        dirichlet, gram = self._mean_moments()
        return {
            "graph_term": float(dirichlet.diag().mean()),
            "orthogonality_error": orthogonality_error(gram),
            "effective_rank": effective_rank(gram),
            "barrier": float(self.objective.barrier),
            **{name: float(value) for name, value in self._last_update().items()},
        }

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that training changes, as tensors and plain values."""
        state = {
            "format": STATE_FORMAT,
            "encoder": self.encoder.state_dict(),
            "objective": self.objective.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "recent": None if self._recent is None else self._recent.state_dict(),
            "moments": self._moments,
            "moment_mass": self._moment_mass,
            "shape": self._shape,
            "last": self._last_update(),
            "lr": None if self.lr is None else float(self.lr),
            "seed": int(self._seed),
            "updates": self.updates,
        }
        return deepcopy(state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from `state_dict()` of a learner that was built the same way."""
        if state.get("format") != STATE_FORMAT:
            raise ValueError(f"expected state format {STATE_FORMAT}, got {state.get('format')}")
        self.encoder.load_state_dict(state["encoder"])
        self.objective.load_state_dict(state["objective"])
        self._optimizer.load_state_dict(deepcopy(state["optimizer"]))
        if self._recent is not None:
            self._recent.load_state_dict(deepcopy(state["recent"]))
        self._moments.copy_(state["moments"])
        self._moment_mass, self._ritz, self._last = state["moment_mass"], None, dict(state["last"])
        self._gradients = []
        self._shape = None if state["shape"] is None else tuple(state["shape"])
        self.lr, self._seed, self.updates = state["lr"], state["seed"], state["updates"]

    def _last_update(self) -> dict[str, Tensor | float]:
        """Its figures. The gradient's norm is taken when first asked for, which is seldom."""
        if self._gradients:
            self._last["grad_norm"], self._gradients = nn.utils.get_total_norm(self._gradients), []
        return self._last

    def _batch(self, pairs: Pairs, seed: list[int]) -> Pairs:
        size = self._batch_size
        if size is None:
            return pairs.compact()
        rng = np.random.default_rng(seed)
        batch = pairs.sample(size, rng) if len(pairs) > size else pairs
        if self._recent is not None and pairs.groups is not None:
            self._recent.add(pairs, rng)
            batch = self._recent.anchored(batch, size, rng)
        return batch.compact()

    def _prepare(self, rows: Tensor) -> Tensor:
        real = rows.is_floating_point() or rows.dtype == torch.bool
        return rows.to(self._like.device, self._like.dtype if real else rows.dtype)

    def _check_output(self, features: Tensor, pairs: Pairs) -> None:
        rows, dim, given = len(pairs.observations), self.objective.dim, tuple(features.shape)
        expected: tuple[int, ...] = (rows, dim)
        if pairs.actions is not None:
            seen = max(int(pairs.actions.max()) + 1, given[1] if len(given) == 3 else 0)
            expected = (rows, pairs.num_actions or seen, dim)
        if given != expected:
            axes = "batch, dim" if pairs.actions is None else "batch, actions, dim"
            raise ValueError(f"encoder output: expected shape {expected} ({axes}), got {given}")
        self._shape = tuple(pairs.observations.shape[1:])

    def _record(self, differences: Tensor, batches: Tensor, decay: float) -> None:
        edges, rows = differences.detach(), batches.detach().flatten(0, 1)
        self._moments[0].addmm_(edges.T, edges, beta=decay)
        self._moments[1].addmm_(rows.T, rows, beta=decay, alpha=1 / len(batches))
        self._moment_mass, self._ritz = decay * self._moment_mass + 1, None

    def _mean_moments(self) -> Tensor:
        if not self._moment_mass:
            raise RuntimeError("the learner has seen no pairs yet: call update() first")
        if not self._moments.isfinite().all():
            raise FloatingPointError("the Laplacian loss is not finite")
        return self._moments / self._moment_mass

    def _read_out(self) -> tuple[Tensor, Tensor]:
        if self._ritz is None:
            self._ritz = rayleigh_ritz(*self._mean_moments())
        return self._ritz


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
