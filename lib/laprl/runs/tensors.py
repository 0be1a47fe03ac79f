"""Nested state as one safetensors file: arrays as tensors, and the rest as JSON. No pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from laprl.runs.store import FORMAT, check_format, write_atomically
from laprl.settings.errors import UserError


def save_state(path: Path, state: Any) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            name = str(len(tensors))
            tensor = torch.as_tensor(value).detach()
            tensors[name] = tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            last = tensor.ndim == 4 and not tensor.is_contiguous()
            kind = (
                "array" if isinstance(value, np.ndarray) else "channels_last" if last else "tensor"
            )
            return {kind: name}
        if isinstance(value, dict):
            return {"dict": [[key, pack(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"tuple" if isinstance(value, tuple) else "list": [pack(item) for item in value]}
        return value.item() if isinstance(value, np.generic) else value

    metadata = {"format": str(FORMAT), "state": json.dumps(pack(state))}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def load_state(path: Path) -> Any:
    def unpack(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "dict":
            return {key: unpack(item) for key, item in content}
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(unpack(item) for item in content)
        # The fused optimiser walks memory in order, so moments must keep their weights' layout.
        layout = torch.channels_last if kind == "channels_last" else torch.contiguous_format
        tensor = file.get_tensor(content).clone(memory_format=layout)
        return tensor.numpy() if kind == "array" else tensor

    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            check_format(path, int(metadata["format"]))
            return unpack(json.loads(metadata["state"]))
    except SafetensorError:
        raise UserError(
            f"{path} is truncated or damaged; delete it, and the run will go on from the "
            "checkpoint before it, or from the start"
        ) from None


def save_weights(path: Path, network: torch.nn.Module) -> None:
    weights = {
        name: value.cpu().clone().contiguous() for name, value in network.state_dict().items()
    }
    write_atomically(path, safetensors.torch.save(weights, {"format": str(FORMAT)}))
