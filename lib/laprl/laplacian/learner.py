"""Train any encoder towards the Laplacian's smoothest eigenvectors."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from laprl.laplacian import encoding
from laprl.laplacian.adam import Adam
from laprl.laplacian.arrays import Array, Observations, as_rows, as_tensor, chunks, count, each
from laprl.laplacian.batch import Batch
from laprl.laplacian.graph import Pairs
from laprl.laplacian.moments import Moments, NotFiniteError
from laprl.laplacian.objective import Objective, missing_part
from laprl.laplacian.recent import RecentAnchors

STATE_FORMAT = 1
AMPLE = 100_000
"""So many anchors cover the graph better than remembered ones would."""


class LaplacianLearner:
    """An encoder, its objective, Adam, and running moments for the Rayleigh–Ritz read-out.

    Args:
        encoder: maps a batch of observations to (batch, dim), or to (batch, actions, dim) for
            discrete state-actions. With continuous ones it takes observations and actions.
            Floats reach it in its own dtype, and integers unchanged. Its dropout layers are off.
        objective: `Rayleigh`, `AGDO`, `ALLO`, `GDO`, `GGDO`, or an `Objective` of your own.
        lr: Adam's step size. Assign to `learner.lr` to follow a schedule. Without one the learner
            looks after itself: each tensor steps in proportion to its size, at a rate
            that rises and then falls, and sampled anchors are pooled over recent updates.
        batch_size: an update that is given more pairs draws this many. None takes them all.
        max_grad_norm: clip the gradient to this norm.
        moment_decay: the read-out averages about 1 / (1 − moment_decay) updates. By default
            100, which without `lr` grows to a tenth of the updates so far, up to 500. For
            `Rayleigh` it is always that tenth, from 10 up.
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
        if problem := missing_part(objective):
            raise TypeError(f"the objective {type(objective).__name__} {problem}")
        self._like = self._parameters[0]
        wide = self._like.new_zeros((), dtype=torch.promote_types(self._like.dtype, torch.float32))
        self.encoder, self.objective = encoder, objective.to(wide)
        self._parameters += [p for p in objective.parameters() if p.requires_grad]
        self.lr, self.updates = lr, 0
        self._batch_size, self._max_grad_norm = batch_size, max_grad_norm
        self._moment_decay, self._chunk, self._seed = moment_decay, chunk, seed
        self._optimizer = Adam(self._parameters, lr)
        self._recent = RecentAnchors() if lr is None else None
        self._moments, self._wide = Moments(objective.dim, wide, objective.whitens), wide
        self._shape: Any = None
        self._continuous = False
        self._last: dict[str, Tensor | float] = {}
        self._gradients: list[Tensor] = []

    def update(self, pairs: Pairs, *, encoded: Tensor | None = None) -> None:
        """Take one gradient step.

        `encoded` is the encoder's present output on every row of `pairs`, if it is at hand. The
        step then uses all the pairs, and back-propagates `chunk` rows at a time.
        """
        batch, loss = self._evaluate(pairs, encoded)
        for parameter in self._parameters:
            parameter.grad = None
        with self._full_precision():
            loss.backward()
        if encoded is not None:
            assert batch.features.grad is not None
            parts = chunks(pairs.observations, self._chunk), batch.features.grad.split(self._chunk)
            for rows, gradient in zip(*parts, strict=True):
                self._forward(rows, pairs.continuous).backward(gradient)

        self._note(batch, loss, [p.grad for p in self._parameters if p.grad is not None])
        if self._max_grad_norm is not None:
            norm = torch.as_tensor(self._last_update()["grad_norm"])
            nn.utils.clip_grads_with_norm_(self._parameters, self._max_grad_norm, norm)
        self._optimizer.advance(self.lr, self.updates)
        torch.clear_autocast_cache()  # It would hold the weights from before the step.
        self._advance(batch)

    def loss(self, pairs: Pairs) -> Tensor:
        """The objective on `pairs`, differentiable, for an optimiser of your own to descend.

        The objective's variables, the read-out and the diagnostics advance as under `update`.
        Under `torch.no_grad()`, as in validation, nothing does.
        """
        batch, loss = self._evaluate(pairs, remember=torch.is_grad_enabled())
        if torch.is_grad_enabled():
            # The caller's backward pass needs the old buffers.
            for module in self.objective.modules():
                for name, buffer in module.named_buffers(recurse=False):
                    setattr(module, name, buffer.clone())
            self._note(batch, loss, [])
            self._advance(batch)
        return loss

    def calibrate(self, pairs: Pairs | Iterable[Pairs]) -> None:
        """Replace the running moments by those of the present encoder on all of `pairs`.

        Data too large to hold at once may come in parts, which count equally.
        """
        moments = Moments(self.objective.dim, self._wide, self.objective.whitens)
        for part in [pairs] if isinstance(pairs, Pairs) else pairs:
            _require_finite(part)
            features = self._encode(part.observations, part.continuous)
            self._check_output(features, part)
            with self._full_precision():
                if not features.square().sum().isfinite():
                    raise NotFiniteError("the encoder's output is not finite")
                moments.add(Batch(part, features, []), 1.0, part.anchor_rows(features)[None])
            self._learn_shape(part)
        self._moments.replace(moments)

    def encode(self, observations: Observations, actions: Array | None = None) -> Tensor:
        """The encoder's raw output, detached. Any leading dimensions are batch dimensions.

        `actions` are for a learner of continuous state-actions.
        """
        if self._shape is not None and self._continuous != (actions is not None):
            raise ValueError(
                f"this learner's nodes {'need' if self._continuous else 'take no'} actions"
            )
        given = (
            observations if actions is None else {"observations": observations, "actions": actions}
        )
        shape = self._shape
        shape = each(lambda o: as_tensor(o).shape[1:], given) if shape is None else shape
        rows, batch = as_rows(given, shape)
        output = self._encode(rows, actions is not None)
        return output.reshape(*batch, *output.shape[1:])

    def features(self, observations: Observations, actions: Array | None = None) -> Tensor:
        """Orthonormal features, detached and smoothest first. The first is the constant."""
        output = self.encode(observations, actions)
        with self._full_precision():
            return output @ self.read_out().to(output)

    def read_out(self) -> Tensor:
        """The d × d matrix that takes the encoder's output to the features."""
        return self._moments.read_out()[1].clone()

    def eigenvalues(self) -> Tensor:
        """The features' eigenvalues, rising from zero. NaN marks a dimension not yet learned."""
        return self._moments.read_out()[0].to(self._wide, copy=True)

    def diagnostics(self) -> dict[str, float]:
        """Signs of health that need no ground truth; docs/metrics.md says what they cannot see."""
        last = {"barrier": self.objective.barrier, **self._last_update()}
        return self._moments.diagnostics() | {name: float(value) for name, value in last.items()}

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that training changes, as tensors and plain values."""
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
        self._optimizer = Adam(self._parameters, None if automatic else 1.0)
        self._optimizer.load_state_dict(deepcopy(state["optimizer"]))
        self._recent = RecentAnchors() if automatic else None
        if self._recent is not None:
            self._recent.load_state_dict(deepcopy(state["recent"]))
        self._moments.load_state_dict(state)
        self._last, self._gradients = dict(state["last"]), []
        self._shape, self._continuous = state["shape"], state.get("continuous", False)
        self.lr, self._seed, self.updates = state["lr"], state["seed"], state["updates"]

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

    def _evaluate(
        self, pairs: Pairs, encoded: Tensor | None = None, remember: bool = True
    ) -> tuple[Batch, Tensor]:
        """The loss on a batch of `pairs`. If it refuses them, nothing has changed."""
        _require_finite(pairs)
        seed = [self._seed, self.updates]
        with self._drawn(pairs, seed, remember) if encoded is None else nullcontext(pairs) as pairs:
            if encoded is None:
                features = self._forward(pairs.observations, pairs.continuous)
            else:
                features = encoded.detach().to(self._wide.dtype).requires_grad_()
            self._check_output(features, pairs)
            with self._full_precision():
                loss = self.objective.loss(batch := Batch(pairs, features, seed))
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise TypeError(f"{type(self.objective).__name__}.loss must return one number")
            if not loss.isfinite():
                raise NotFiniteError(f"the Laplacian loss is not finite at update {self.updates}")
        return batch, loss.to(self._wide.dtype)

    @contextmanager
    def _drawn(self, pairs: Pairs, seed: list[int], remember: bool) -> Iterator[Pairs]:
        if (size := self._batch_size) is None:
            yield pairs.compact()
            return
        rng = np.random.default_rng(seed)
        anchored = not self.objective.whitens
        batch = pairs.sample(size, rng, anchored) if len(pairs) > size else pairs
        sampled = anchored and pairs.groups is not None and len(pairs.anchors) < AMPLE
        if self._recent is None or not (sampled and remember):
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
        self._learn_shape(batch.pairs)

    def _advance(self, batch: Batch) -> None:
        window = min(max(self.updates / 10, 100), 500) if self.lr is None else 100
        if self.objective.whitens:  # It learns fast at first, and old moments would hold it back.
            window = min(max(self.updates / 10, 10), 500)
        decay = 1 - 1 / window if self._moment_decay is None else self._moment_decay
        with self._full_precision(), torch.no_grad():
            self.objective.advance(batch)
            self._moments.add(batch, decay)
        self._last |= self.objective.logged
        self.updates += 1

    def _last_update(self) -> dict[str, Tensor | float]:
        """Its figures. The gradient's norm is taken when first asked for, which is seldom."""
        if self._gradients:
            self._last["grad_norm"], self._gradients = nn.utils.get_total_norm(self._gradients), []
        return self._last

    def _forward(self, rows: Observations, continuous: bool) -> Tensor:
        """For a gradient. Dropout's noise would pass for roughness, so it is off."""
        now_and_then = self.updates % 1000 == 0
        watching = encoding.warning_of_noise(self._like.device) if now_and_then else nullcontext()
        with encoding.evaluating(self.encoder, encoding.is_dropout), watching:
            return encoding.call(self.encoder, self._like, rows, continuous)

    def _encode(self, rows: Observations, continuous: bool) -> Tensor:
        with torch.no_grad(), encoding.evaluating(self.encoder):
            parts = chunks(rows, self._chunk)
            output = [encoding.call(self.encoder, self._like, part, continuous) for part in parts]
        torch.clear_autocast_cache()  # It would hand these gradient-free weights to an update.
        return torch.cat(output)

    def _full_precision(self) -> torch.autocast:
        return torch.autocast(self._like.device.type, enabled=False)

    def _learn_shape(self, pairs: Pairs) -> None:
        self._shape = each(lambda rows: tuple(rows.shape[1:]), pairs.observations)
        self._continuous = pairs.continuous

    def _check_output(self, features: Tensor, pairs: Pairs) -> None:
        rows, dim, given = count(pairs.observations), self.objective.dim, tuple(features.shape)
        expected: tuple[int, ...] = (rows, dim)
        if pairs.actions is not None:
            seen = max(int(pairs.actions.max()) + 1, given[1] if len(given) == 3 else 0)
            expected = (rows, pairs.num_actions or seen, dim)
        if given != expected:
            axes = "batch, dim" if pairs.actions is None else "batch, actions, dim"
            raise ValueError(f"encoder output: expected shape {expected} ({axes}), got {given}")


def _require_finite(pairs: Pairs) -> None:
    if not pairs.finite:
        raise NotFiniteError("the pairs hold a NaN or an infinity; the learner is unchanged")


def _shapes(state: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
