"""Train any encoder towards the Laplacian's smoothest eigenvectors."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from laprl.laplacian.adam import make_adam, set_step
from laprl.laplacian.arrays import Array, Observations, as_rows, as_tensor, chunks, each
from laprl.laplacian.batch import Batch
from laprl.laplacian.collapse import warn_of_low_barrier
from laprl.laplacian.encoding import Encoding, NotFiniteError, require_finite
from laprl.laplacian.fitting import train_until_flat
from laprl.laplacian.graph import Pairs, TooFewPairsError
from laprl.laplacian.moments import Moments
from laprl.laplacian.objective import Objective, missing_part
from laprl.laplacian.readout import rayleigh_ritz
from laprl.laplacian.recent import RecentAnchors

STATE_FORMAT = 1
AMPLE = 100_000
"""Data with at least this many anchors cover the graph without those of earlier updates."""
WATCHED = 16_384
"""`fit` measures its progress on at most this many pairs."""
DIAGNOSTICS = {"graph_term", "orthogonality_error", "effective_rank", "half_agreement", "barrier"}
DIAGNOSTICS |= {"loss", "grad_norm", "effective_sample_size"}


class LaplacianLearner:
    """Train an encoder on pairs of observations, and read smooth, orthonormal features from it.

    Train with `fit` on stored data, with `update` on each new rollout, or by adding `loss` to
    your own. `features`, `eigenvalues` and `distance` are then ready at any time.

    Args:
        encoder: maps a batch of observations to (batch, dim), or to (batch, actions, dim) for
            discrete state-actions. With continuous ones it takes observations and actions.
            Floats reach it in its own dtype, and integers unchanged. Its noise is switched off.
        objective: `Rayleigh`, `AGDO`, `ALLO`, `GDO`, `GGDO`, or an `Objective` of your own.
        lr: Adam's step size. Assign to `learner.lr` to follow a schedule. Without one, each
            tensor steps in proportion to its size, at a rate that rises, falls and levels off,
            and orthogonality is measured on observations pooled over recent updates.
        batch_size: an update that is given more pairs draws this many. None takes them all.
        max_grad_norm: clip the gradient to this norm.
        moment_decay: the features describe the data of about the last 1 / (1 − moment_decay)
            updates. By default that is 100, which without `lr` grows to a tenth of the updates
            so far, up to 500. For `Rayleigh` it is always that tenth, from 10 up.
        remember: keep a copy of some recent pairs, on which the features are measured afresh
            while the encoder still moves. It takes up to 64 MB, or 8·dim pairs if that is more.
            Without it, the features lag behind the encoder until `calibrate` is called.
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
        remember: bool = True,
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
        if problem := missing_part(objective):
            raise TypeError(f"the objective {type(objective).__name__} {problem}")
        like = self._parameters[0]
        self._wide = like.new_zeros((), dtype=torch.promote_types(like.dtype, torch.float32))
        self.encoder, self.objective = encoder, objective.to(self._wide)
        self._parameters += [p for p in objective.parameters() if p.requires_grad]
        self.lr, self.updates = lr, 0
        self._batch_size, self._max_grad_norm = batch_size, max_grad_norm
        self._moment_decay, self._remember, self._seed = moment_decay, remember, seed
        self._encoding = Encoding(encoder, like, objective.dim, chunk)
        self._optimizer = make_adam(self._parameters, lr)
        self._recent = RecentAnchors() if lr is None else None
        self._moments = Moments(self._encoding, self._wide, objective.whitens)
        self._shape: Any = None
        self._continuous = False
        self._last: dict[str, Tensor | float] = {}
        self._gradients: list[Tensor] = []

    def fit(self, pairs: Pairs, *, max_updates: int = 20_000, progress: bool = True) -> Self:
        """Train on `pairs` until more updates no longer help, and calibrate on all of them.

        The step size is lowered whenever the eigenvalues stop falling. A warning says if
        `max_updates` came first. `progress` shows one line that follows the training.
        """
        if not isinstance(pairs, Pairs):
            raise TypeError("fit takes pairs: make them with laprl.episode_pairs(episodes)")
        if pairs.sample_size < (least := 2 * self.objective.dim):
            raise TooFewPairsError(f"fit needs at least {least} pairs; got {pairs.sample_size}")
        rng = np.random.default_rng(self._seed)
        sizes = len(pairs), len(pairs.anchors)
        watched = pairs.subset(*(rng.choice(n, min(n, WATCHED), replace=False) for n in sizes))
        train_until_flat(
            lambda scale: self._step(pairs, None, fitting=True, scale=scale),
            lambda: rayleigh_ritz(*self._moments.measure([watched])[0][0])[0],
            max_updates,
            progress,
        )
        self.calibrate(pairs)
        return self

    def update(self, pairs: Pairs, *, encoded: Tensor | None = None, stride: int = 1) -> None:
        """Take one gradient step on `pairs`.

        `encoded` is the encoder's present output on every row of `pairs`, if it is at hand. The
        loss then uses all the pairs, and is back-propagated `chunk` rows at a time. With `stride`
        it goes back through one row in so many, in turn, which keeps the gradient's mean. Choose a
        divisor of the number of environments: those rows are then whole trajectories, along which
        most of the noise cancels.
        """
        if stride < 1 or (stride > 1 and encoded is None):
            raise ValueError("stride must be positive, and needs `encoded` if it is above 1")
        self._step(pairs, encoded, fitting=False, scale=1.0, stride=stride)

    def loss(self, pairs: Pairs) -> Tensor:
        """Compute the objective on `pairs`, for an optimiser of your own to descend.

        The objective's variables, the read-out and the diagnostics advance as under `update`.
        Under `torch.no_grad()`, as in validation, nothing does.
        """
        batch, loss = self._evaluate(pairs, None, pool=torch.is_grad_enabled())
        if torch.is_grad_enabled():
            # The caller's backward pass needs the old buffers.
            for module in self.objective.modules():
                for name, buffer in module.named_buffers(recurse=False):
                    setattr(module, name, buffer.clone())
            self._note(batch, loss, [])
            self._advance(batch, pairs, measure=True)
        return loss

    def calibrate(self, pairs: Pairs | Iterable[Pairs]) -> None:
        """Make the features exactly orthonormal on `pairs`, until the encoder next changes.

        Data too large to hold at once may come in parts, which count as if they were joined.
        Fewer than 2·dim pairs raise a `TooFewPairsError`, and change nothing.
        """
        self._moments.calibrate(
            map(self._shaped_by, [pairs] if isinstance(pairs, Pairs) else pairs)
        )

    def encode(self, observations: Observations, actions: Array | None = None) -> Tensor:
        """Give the encoder's raw output, detached. Any leading dimensions are batch dimensions.

        `actions` are for a learner of continuous state-actions.
        """
        rows, batch = self._rows(observations, actions)
        output = self._encoding.encode(rows, actions is not None)
        return output.reshape(*batch, *output.shape[1:])

    def features(self, observations: Observations, actions: Array | None = None) -> Tensor:
        """Give orthonormal features, detached and smoothest first. The first is the constant."""
        output, matrix = self.encode(observations, actions), self._solution()[1]
        with self._encoding.full_precision():
            return output @ matrix.to(output)

    def distance(self, observations: Observations, goal: Observations) -> Tensor:
        """Give the commute-time distance from each observation to `goal`.

        It is √Σ (uᵢ(s) − uᵢ(g))² / λᵢ, over all features but the constant. With every feature,
        its square is the mean number of steps that a reversible walk takes from s to g and back.
        `goal` is one observation, or a batch whose shape broadcasts against that of the others.
        """
        here, there = self.features(observations), self.features(goal)
        if there.ndim > len(self._rows(goal, None)[1]) + 1:
            raise ValueError("distance is between states, and this learner's nodes have actions")
        # A missing feature is zero everywhere, and a graph in pieces has more than one zero.
        eigenvalues = self.eigenvalues().nan_to_num(1).clamp(min=1e-12)
        return ((here - there) / eigenvalues.sqrt())[..., 1:].norm(dim=-1)

    def read_out(self) -> Tensor:
        """Give the d × d matrix that takes the encoder's output to the features."""
        return self._solution()[1].clone()

    def eigenvalues(self) -> Tensor:
        """Give the features' eigenvalues, rising from zero. NaN marks a missing dimension."""
        return self._solution()[0].to(self._wide, copy=True)

    def diagnostics(self) -> dict[str, float]:
        """Give signs of health that need no ground truth. docs/reference.md defines them."""
        barrier = {} if self.objective.whitens else {"barrier": self.objective.barrier}
        last = barrier | self._last_update()
        return self._moments.diagnostics() | {name: float(value) for name, value in last.items()}

    def state_dict(self) -> dict[str, Any]:
        """Copy all that training changes, as tensors and plain values."""
        state = {
            "format": STATE_FORMAT,
            "encoder": self.encoder.state_dict(),
            "objective": self.objective.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "recent": None if self._recent is None else self._recent.state_dict(),
            **self._moments.state_dict(),
            "shape": self._shape,
            "continuous": self._continuous,
            "last": self._last_update(),
            "lr": None if self.lr is None else float(self.lr),
            "seed": int(self._seed),
            "updates": self.updates,
        }
        return deepcopy(state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from another learner's `state_dict()`, with its `lr`, `seed` and barrier."""
        if state.get("format") != STATE_FORMAT:
            raise ValueError(f"expected state format {STATE_FORMAT}, got {state.get('format')}")
        if problems := list(self._differences(state)):
            raise ValueError(f"the state is from a different learner: {'; '.join(problems)}")
        self.encoder.load_state_dict(state["encoder"])
        self.objective.load_state_dict(state["objective"])
        automatic = state["recent"] is not None
        self._optimizer = make_adam(self._parameters, None if automatic else 1.0)
        self._optimizer.load_state_dict(deepcopy(state["optimizer"]))
        self._recent = RecentAnchors() if automatic else None
        if self._recent is not None:
            self._recent.load_state_dict(deepcopy(state["recent"]))
        self._moments.load_state_dict(state)
        self._last, self._gradients = dict(state["last"]), []
        self._shape, self._continuous = state["shape"], state.get("continuous", False)
        self.lr, self._seed, self.updates = state["lr"], state["seed"], state["updates"]

    def _solution(self) -> tuple[Tensor, Tensor]:
        eigenvalues, matrix = self._moments.read_out()
        warn_of_low_barrier(eigenvalues, float(self.objective.barrier))
        return eigenvalues, matrix

    def _differences(self, state: dict[str, Any]) -> Iterator[str]:
        if (dim := state["moments"].shape[-1]) != self.objective.dim:
            yield f"its dim is {dim}, and this one's {self.objective.dim}"
        for name, part in {"encoder": self.encoder, "objective": self.objective}.items():
            theirs, ours = _shapes(state[name]), _shapes(part.state_dict())
            if keys := [key for key in {**theirs, **ours} if theirs.get(key) != ours.get(key)]:
                sides = (shapes.get(keys[0], "absent") for shapes in (theirs, ours))
                yield f"its {name}'s {keys[0]} is {next(sides)}, and this one's {next(sides)}"
        trained = sum(len(group["params"]) for group in state["optimizer"]["param_groups"])
        if trained != len(self._parameters):
            yield f"it trains {trained} tensors, and this one {len(self._parameters)}"

    def _step(
        self, pairs: Pairs, encoded: Tensor | None, fitting: bool, scale: float, stride: int = 1
    ) -> None:
        batch, loss = self._evaluate(pairs, encoded, pool=not fitting)
        for parameter in self._parameters:
            parameter.grad = None
        with self._encoding.full_precision():
            loss.backward()
        if encoded is not None:
            assert batch.features.grad is not None
            size, turn = self._encoding.chunk, slice(self.updates % stride, None, stride)
            chosen = each(lambda rows: rows[turn], pairs.observations)
            parts = chunks(chosen, size), (stride * batch.features.grad[turn]).split(size)
            for rows, gradient in zip(*parts, strict=True):
                self._encoding.forward(rows, pairs.continuous).backward(gradient)

        self._note(batch, loss, [p.grad for p in self._parameters if p.grad is not None])
        if self._max_grad_norm is not None:
            norm = torch.as_tensor(self._last_update()["grad_norm"])
            nn.utils.clip_grads_with_norm_(self._parameters, self._max_grad_norm, norm)
        set_step(self._optimizer, self.lr, self.updates, scale)
        self._optimizer.step()
        torch.clear_autocast_cache()  # It would hold the weights from before the step.
        # `fit` ends by calibrating, and keeps up the running means only in case it is interrupted.
        self._advance(batch, pairs, measure=not fitting or self.updates % 10 == 0)

    def _evaluate(self, pairs: Pairs, encoded: Tensor | None, pool: bool) -> tuple[Batch, Tensor]:
        """Compute the loss on a batch of `pairs`. If they are refused, nothing has changed."""
        require_finite(pairs)
        seed = [self._seed, self.updates]
        with self._drawn(pairs, seed, pool) if encoded is None else nullcontext(pairs) as pairs:
            if encoded is None:
                features = self._encoding.forward(pairs.observations, pairs.continuous)
            else:
                features = encoded.detach().to(self._wide.dtype).requires_grad_()
            self._encoding.check(features, pairs)
            with self._encoding.full_precision():
                loss = self.objective.loss(batch := Batch(pairs, features, seed))
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise TypeError(f"{type(self.objective).__name__}.loss must return one number")
            if not loss.isfinite():
                raise NotFiniteError(f"the Laplacian loss is not finite at update {self.updates}")
        return batch, loss.to(self._wide.dtype)

    @contextmanager
    def _drawn(self, pairs: Pairs, seed: list[int], pool: bool) -> Iterator[Pairs]:
        """Draw a batch. With `pool` its anchors join the recent ones, unless it then fails."""
        if (size := self._batch_size) is None:
            yield pairs.compact()
            return
        rng = np.random.default_rng(seed)
        anchored = not self.objective.whitens
        batch = pairs.sample(size, rng, anchored) if len(pairs) > size else pairs
        sampled = anchored and pairs.groups is not None and len(pairs.anchors) < AMPLE
        if self._recent is None or not (sampled and pool):
            yield batch.compact()
            return
        undo = self._recent.add(pairs, rng)
        try:
            yield self._recent.anchored(batch, size, rng).compact()
        except BaseException:
            undo()
            raise

    def _note(self, batch: Batch, loss: Tensor, gradients: list[Tensor]) -> None:
        fraction = batch.pairs.effective_fraction
        self._last = {"loss": loss.detach(), "effective_sample_size": fraction}
        self._gradients = gradients
        self._shaped_by(batch.pairs)

    def _advance(self, batch: Batch, pairs: Pairs, measure: bool) -> None:
        window = min(max(self.updates / 10, 100), 500) if self.lr is None else 100
        if self.objective.whitens:  # It learns fast at first, and old moments would hold it back.
            window = min(max(self.updates / 10, 10), 500)
        decay = 1 - 1 / window if self._moment_decay is None else self._moment_decay
        with self._encoding.full_precision(), torch.no_grad():
            self.objective.advance(batch)
            if measure:
                self._moments.add(batch, pairs if self._remember else None, decay)
        for name, value in self.objective.logged.items():
            self._last[f"objective_{name}" if name in DIAGNOSTICS else name] = value
        self.updates += 1

    def _last_update(self) -> dict[str, Tensor | float]:
        """Give the last update's figures. The gradient's norm is seldom needed, so it waits."""
        if self._gradients:
            self._last["grad_norm"], self._gradients = nn.utils.get_total_norm(self._gradients), []
        return self._last

    def _shaped_by(self, pairs: Pairs) -> Pairs:
        """Note what one observation looks like, to tell it from a batch of them later."""
        self._shape = each(lambda rows: tuple(rows.shape[1:]), pairs.observations)
        self._continuous = pairs.continuous
        return pairs

    def _rows(self, given: Observations, actions: Array | None) -> tuple[Any, tuple[int, ...]]:
        """Flatten the leading dimensions, and give their shape too."""
        if actions is not None:
            given = {"observations": given, "actions": actions}
        if self._shape is None:
            return as_rows(given, each(lambda rows: as_tensor(rows).shape[1:], given))
        if self._continuous != (actions is not None):
            need = "need" if self._continuous else "take no"
            raise ValueError(f"this learner's nodes {need} actions")
        return as_rows(given, self._shape)


def _shapes(state: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
