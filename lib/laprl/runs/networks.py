"""A trained network, saved so that it can be loaded without the notebook that built it.

Settings rebuild the usual networks. One that was edited, or has a plugged-in part, is exported as
a graph of PyTorch's own operations too.
"""

import io
import logging
import warnings
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from laprl.agents.methods import Method
from laprl.runs import store
from laprl.runs.checkpoint import load_state, save_state
from laprl.settings.errors import UserError, one_line

log = logging.getLogger(__name__)
SAMPLE = 3
"""Observations that are kept with the network's output on them, to check a rebuilt one against."""


def save_reading(folder: Path, network: Any, usual: nn.Module, seen: Tensor, learner: Any) -> None:
    """Save the read-out, and what shows whether `usual`, built from the settings, is `network`."""
    network, sample = deepcopy(network).cpu().eval(), seen[torch.arange(SAMPLE) % len(seen)].cpu()
    outputs = _outputs(network, sample)
    edited = repr(usual) != repr(network) or not _gives(
        usual, network.state_dict(), sample, outputs
    )
    edited |= any(
        type(a) is not type(b) for a, b in zip(usual.modules(), network.modules(), strict=False)
    )
    homes = {type(module).__module__.partition(".")[0] for module in network.modules()}
    if edited or homes - {"torch", "laprl"}:
        try:
            _export(folder, network, sample)
        except Exception as error:  # The run's results matter more.
            cause = f"{one_line(error):.200}"
            log.warning(f"the network cannot be exported, so load_run will need its code: {cause}")
    record = {"sample": sample, "outputs": outputs, "edited": edited}
    if learner is not None:
        record |= {"read_out": learner.read_out(), "eigenvalues": learner.eigenvalues()}
    save_state(folder / store.READING, record)


def load_network(folder: Path, build: Callable[[], nn.Module], method: Method | None) -> nn.Module:
    """The run's network, on the CPU and in evaluation mode. `method` is a PQN run's."""
    weights = safetensors.torch.load_file(folder / store.WEIGHTS)
    record = load_state(folder / store.READING) if (folder / store.READING).exists() else {}
    cause = "it was edited in its notebook"
    if not record.get("edited"):
        try:
            with torch.random.fork_rng([]):
                network = build()
            if _gives(network, weights, record.get("sample"), record.get("outputs")):
                return network
            cause = "its settings now build another network"
        except UserError as error:
            cause = str(error)
    names = ["embed", "values", "chosen"] if method else ["forward"]
    if not all((folder / f"network.{name}.pt2").exists() for name in names):
        raise UserError(f"the network in {folder} cannot be rebuilt: {cause}")
    with warnings.catch_warnings(action="ignore"):
        graphs = [torch.export.load(folder / f"network.{name}.pt2").module() for name in names]
    return ExportedQNetwork(method, *graphs) if method else graphs[0]


class ExportedQNetwork(nn.Module):
    """As much of a `QNetwork` as playing and Shapley values need."""

    def __init__(self, method: Method, embed: nn.Module, values: nn.Module, chosen: nn.Module):
        super().__init__()
        self.method, self.embed, self._values, self._chosen = method, embed, values, chosen

    def values(self, embeddings: list[Tensor], actions: Tensor | None = None) -> Tensor:
        return self._values(embeddings) if actions is None else self._chosen(embeddings, actions)

    def forward(self, observations: Tensor) -> Tensor:
        return self.values(self.embed(observations))


class _Call(nn.Module):
    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, *inputs: Any) -> Any:
        return getattr(self.network, self.name)(*inputs)


def _export(folder: Path, network: Any, sample: Tensor) -> None:
    calls: dict[str, tuple[str, tuple[Any, ...]]] = {"forward": ("forward", (sample,))}
    if hasattr(network, "embed"):
        actions = torch.zeros(len(sample), dtype=torch.int64)
        with torch.no_grad():
            every, taken = network.embed(sample), network.embed(sample, actions)
        calls = {"embed": ("embed", (sample,)), "values": ("values", (every,))}
        calls["chosen"] = "values", (taken, actions)
    rows = {0: torch.export.Dim.AUTO}
    for name, (method, inputs) in calls.items():
        shapes = tuple([rows] * len(part) if isinstance(part, list) else rows for part in inputs)
        program = torch.export.export(
            _Call(network, method), inputs, dynamic_shapes={"inputs": shapes}, strict=False
        )
        torch.export.save(program, data := io.BytesIO())
        torch.export.load(io.BytesIO(data.getvalue()))  # Some graphs save, and never load.
        store.write_atomically(folder / f"network.{name}.pt2", data.getvalue())


@torch.no_grad()
def _outputs(network: Any, sample: Tensor) -> list[Tensor]:
    return [network(sample), *(network.embed(sample) if hasattr(network, "embed") else [])]


def _gives(network: nn.Module, weights: Any, sample: Tensor | None, outputs: Any) -> bool:
    """Load the weights. Do they fit, and give these outputs, within another machine's round-off?"""
    try:
        network.eval().load_state_dict(weights)
    except RuntimeError:
        return False
    coarse = any(getattr(module, "autocast", False) is True for module in network.modules())
    pairs = [] if sample is None else zip(_outputs(network, sample), outputs, strict=True)
    return all((a - b).norm() <= (0.05 if coarse else 1e-3) * b.norm() + 1e-5 for a, b in pairs)
