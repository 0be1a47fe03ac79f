"""Each branch's share of a Fusion network's Q-value (Vijayan et al., Eq. 9)."""

import torch
from jaxtyping import Float
from torch import Tensor

from laprl.agents.qnetwork import QNetwork

BRANCHES = ("td", "laplacian")


@torch.no_grad()
def shapley_values(
    network: QNetwork, embeddings: list[Tensor], means: list[Tensor], actions: Tensor
) -> Float[Tensor, "batch 2"]:
    """Return the TD and the Laplacian branch's Shapley values at each (s, a).

    They sum to Q(s, a) minus Q with both branches absent.
    An absent branch is replaced by its mean embedding.
    """
    td, lap = embeddings
    no_td, no_lap = (mean.to(e).expand_as(e) for mean, e in zip(means, embeddings, strict=True))
    both, only_td, only_lap, neither = (
        network.values([first, second], actions)
        for first, second in ((td, lap), (td, no_lap), (no_td, lap), (no_td, no_lap))
    )
    td_share = (only_td - neither) + (both - only_lap)
    lap_share = (only_lap - neither) + (both - only_td)
    return torch.stack([td_share, lap_share], 1) / 2
