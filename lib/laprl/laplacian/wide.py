"""Find the smoothest functions that a hidden layer already holds, without training."""

from collections.abc import Iterable

import torch
from torch import nn

from laprl.laplacian.batch import Batch
from laprl.laplacian.encoding import Encoding
from laprl.laplacian.graph import Pairs
from laprl.laplacian.readout import rayleigh_ritz

CHUNK = 256


@torch.no_grad()
def wide_read_out(encoder: nn.Module, data: Pairs | Iterable[Pairs]) -> None:
    """Set the encoder's last linear layer to the smoothest combinations of that layer's inputs.

    It takes no gradient step, so it is a control for learned features, and a start for them. The
    data should hold many more pairs than the layer has inputs. Where they span fewer dimensions
    than it has outputs, the other outputs stay as they were.
    """
    layers = [module for module in encoder.modules() if isinstance(module, nn.Linear)]
    if not layers:
        raise ValueError("the encoder has no nn.Linear layer to set")
    layer, sums, total, size = layers[-1], torch.zeros(()), 0, 0.0
    encoding = Encoding(encoder, layer.weight, layer.out_features, CHUNK)
    for pairs in [data] if isinstance(data, Pairs) else data:
        hidden = torch.cat(encoding.inputs_of(layer, pairs))
        if layer.bias is not None:
            hidden = nn.functional.pad(hidden, (0, 1), value=1.0)
        batch = Batch(pairs, hidden, [])
        sums = sums + len(pairs) * torch.stack([batch.dirichlet, batch.gram])
        total, size = total + len(pairs), size + pairs.sample_size
    if size < 2 * layer.in_features or not sums.isfinite().all():
        raise ValueError(
            f"a wide read-out of {layer.in_features} units needs at least {2 * layer.in_features} "
            f"pairs, all finite; got {size:.0f}"
        )
    values, vectors = rayleigh_ritz(*sums / total)
    found = min(int(values.isfinite().sum()), layer.out_features)
    layer.weight[:found] = vectors[: layer.in_features, :found].T
    if layer.bias is not None:
        layer.bias[:found] = vectors[-1, :found]
