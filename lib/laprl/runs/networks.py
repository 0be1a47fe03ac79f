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
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from laprl.agents.methods import Method
from laprl.runs import store, trust
from laprl.runs.tensors import load_state, save_state, save_weights
from laprl.settings.errors import UserError, one_line

log = logging.getLogger(__name__)
SAMPLE = 3
"""Observations that are kept with the network's output on them, to check a rebuilt one against."""


def save_network(
    folder: Path, network: Any, usual: nn.Module, seen: Tensor, read_out: tuple[Tensor, ...] | None
) -> None:
    """Save the weights and the read-out. Export the network too, unless it is the `usual` one."""
    save_weights(folder / store.WEIGHTS, network)
    network, sample = deepcopy(network).cpu().eval(), seen[torch.arange(SAMPLE) % len(seen)].cpu()
    outputs = _outputs(network, sample)
    kinds, usual_kinds = ([type(part) for part in each.modules()] for each in (network, usual))
    edited = kinds != usual_kinds or repr(usual) != repr(network)
    edited = edited or not _gives(usual, network.state_dict(), sample, outputs)
    if edited or {kind.__module__.partition(".")[0] for kind in kinds} - {"torch", "laprl"}:
        try:
            _export(folder, network, sample)
        except Exception as error:  # The run's results matter more.
            cause = f"{one_line(error):.200}"
            log.warning(f"the network cannot be exported, so load_run will need its code: {cause}")
    record = {"sample": sample, "outputs": outputs, "edited": edited}
    if read_out is not None:
        record["eigenvalues"], record["orthonormal"] = read_out
    save_state(folder / store.READING, record)


def load_network(
    folder: Path,
    build: Callable[[], nn.Module],
    method: Method | None,
    trusted: bool,
    plug_in: str | None,
) -> nn.Module:
    """Return the run's network, on the CPU and in evaluation mode. `method` is a PQN run's.

    It is rebuilt from the settings if that gives the stored outputs. Otherwise it comes from the
    exported graphs, which can run code as they load, and so must be `trusted`. `plug_in`
    names the user's encoder, if the run has one.
    """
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
    paths = [folder / store.GRAPH.format(name) for name in names]
    if not all(path.exists() for path in paths):
        raise UserError(f"the network in {folder} cannot be rebuilt: {cause}")
    if not trusted:
        files = ", ".join(path.name for path in paths)
        raise trust.refusal(folder, f"{plug_in + ' or ' if plug_in else ''}its graphs ({files})")
    graphs = [Graph(path) for path in paths]
    return ExportedQNetwork(method, *graphs) if method else graphs[0]


class Graph(nn.Module):
    """An exported graph that takes a batch of any size, and is always in evaluation mode."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.load(path)
            self.module = program.module(check_guards=False)  # They fail in PyTorch 2.9.
        first = program.graph_signature.user_inputs[0]
        rows = next(node for node in program.graph.nodes if node.name == first).meta["val"].shape[0]
        self._fixed_rows = rows if isinstance(rows, int) else None
        self.training = False

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, *inputs: Any) -> Any:
        if (size := self._fixed_rows) is None:
            return self.module(*inputs)
        # Export takes len(x) for a constant. Such a graph gets its own number of rows at a time.
        count = len(tree_leaves(inputs)[0])
        parts = torch.arange(count + -count % size).clamp(max=count - 1).split(size)
        outputs = [self.module(*tree_map(lambda x, rows=rows: x[rows], inputs)) for rows in parts]
        return tree_map(lambda *pieces: torch.cat(pieces)[:count], *outputs)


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
        graphs = (part for part in program.graph_module.modules() if hasattr(part, "graph"))
        for node in (node for part in graphs for node in part.graph.nodes):
            node.meta.pop("stack_trace", None)  # It holds the paths of the author's files.
        torch.export.save(program, data := io.BytesIO())
        torch.export.load(io.BytesIO(data.getvalue()))  # Some graphs save, and never load.
        store.write_atomically(folder / store.GRAPH.format(name), data.getvalue())
    store.write_record(folder / store.STAMP, {"graphs": trust.stamp(folder)})


@torch.no_grad()
def _outputs(network: Any, sample: Tensor) -> list[Tensor]:
    return [network(sample), *(network.embed(sample) if hasattr(network, "embed") else [])]


def _gives(network: nn.Module, weights: Any, sample: Tensor | None, outputs: Any) -> bool:
    """Load the weights, and say whether they give these outputs, within round-off."""
    try:
        network.eval().load_state_dict(weights)
    except RuntimeError:
        return False
    coarse = any(getattr(module, "autocast", False) is True for module in network.modules())
    pairs = [] if sample is None else zip(_outputs(network, sample), outputs, strict=True)
    return all((a - b).norm() <= (0.05 if coarse else 1e-3) * b.norm() + 1e-5 for a, b in pairs)
