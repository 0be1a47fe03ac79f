"""A run's checkpoints: what they hold, and how a run goes on from one."""

import os
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from laprl.runs import store
from laprl.runs.tensors import load_state, save_state
from laprl.settings.errors import UserError


class Checkpoints:
    """Opens a folder's latest checkpoint, if any, and drops the metrics logged after it."""

    def __init__(self, folder: Path, settings: Any) -> None:
        self._folder, self._parts = folder, dict[str, Any]()
        files = [folder / name for name in (store.CHECKPOINT, store.PREVIOUS)]
        self.saved: dict[str, Any] = next((load_state(p) for p in files if p.exists()), {})
        if self.saved and "done" not in self.saved:
            self.saved = _from_format_1(self.saved, settings)
        with (folder / store.METRICS).open("ab") as metrics:
            kept = self.saved.get("metrics_bytes", 0)
            if metrics.tell() < kept:
                raise OSError(
                    f"{metrics.name} has lost rows; delete the checkpoints to start again"
                )
            metrics.truncate(kept)

    def keep(self, parts: Mapping[str, Any]) -> None:
        """Save these parts from now on, and restore them if there is a checkpoint."""
        self._parts |= {name: part for name, part in parts.items() if part is not None}
        for name in parts.keys() & self._parts.keys() if self.saved else ():
            if name not in self.saved["state"]:
                raise UserError(f"the checkpoint has no {name}; delete it to start again")
            _restore(parts[name], self.saved["state"][name])
        if "generators" in self.saved:
            python, numpy, pytorch = self.saved["generators"]
            random.setstate(python)
            np.random.set_state(numpy)
            torch.set_rng_state(pytorch)

    def save(self, counters: Mapping[str, Any]) -> None:
        """Write a checkpoint, and keep the one before it in case this one is damaged."""
        with (self._folder / store.METRICS).open("ab") as metrics:
            os.fsync(metrics.fileno())
            record = {**counters, "metrics_bytes": metrics.tell()}
        record["state"] = {name: _state(part) for name, part in self._parts.items()}
        numpy = np.random.get_state(legacy=False)
        numpy["state"]["key"] = numpy["state"]["key"].tolist()  # type: ignore[call-overload]
        record["generators"] = random.getstate(), numpy, torch.get_rng_state()
        latest = self._folder / store.CHECKPOINT
        if latest.exists():
            latest.replace(self._folder / store.PREVIOUS)
        save_state(latest, record)


def _state(part: Any) -> Any:
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    return part if isinstance(part, list) else part.state_dict()


def _restore(part: Any, state: Any) -> None:
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif isinstance(part, list):
        part[:] = state
    else:
        part.load_state_dict(state)


def _from_format_1(saved: dict[str, Any], settings: Any) -> dict[str, Any]:
    """Format 1 had one counter, which ran up to zero in pretraining, and other names for parts."""
    state = saved["state"]
    done = {"train": max(state["done"], 0)}
    if settings.kind == "grid":
        state["agent_rng"], state["batch_rng"] = state["streams"]
    else:
        pretraining = settings.laplacian.pretrain_steps // settings.rollout_size
        done["pretrain"] = pretraining + min(state["done"], 0) if "learner" in state else 0
        state["rollout"] = dict(zip(("games", "scores"), state["games"], strict=True))
    return saved | {"done": done}
