"""One Q-network for all ten methods: one or two branches that feed one head."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from laprl.agents.encoders import Branch, FiLM, dense
from laprl.agents.methods import Method


class QNetwork(nn.Module):
    """`encoder()` makes a state encoder of `width` outputs; a Laplacian branch has `dim`.

    A `-2x` model's second branch is built as a Laplacian one, so it matches Fusion exactly. The
    head has a hidden layer, except in PQN:S. With `normalise` it sees the `dim` features through
    a LayerNorm without parameters, which hides their changing scale.
    """

    def __init__(
        self,
        method: Method,
        encoder: Callable[[], nn.Module],
        num_actions: int,
        *,
        width: int,
        dim: int,
        normalise: bool = True,
        bfloat16: bool = False,
    ) -> None:
        super().__init__()
        self.method, self.num_actions, self.normalise = method, num_actions, normalise

        def branch(outputs: int | None) -> Branch:
            film = FiLM(num_actions, width) if method.state_action else None
            return Branch(encoder(), film, width, outputs, bfloat16)

        td = [branch(outputs) for outputs in (None, dim)[: method.td_branches]]
        self.td = nn.ModuleList(td)
        self.laplacian = branch(dim) if method.laplacian else None
        self._linear_last = method.laplacian is not None or method.td_branches == 2
        inputs = sum(part.width for part in td) + (dim if method.laplacian else 0)
        hidden = [dense(inputs, width)] if self._linear_last or method.state_action else []
        self.head = nn.Sequential(
            *hidden, nn.Linear(width, 1 if method.state_action else num_actions)
        )

    def td_parameters(self) -> list[nn.Parameter]:
        """List what the TD loss trains, which is everything but the Laplacian branch."""
        return [*self.td.parameters(), *self.head.parameters()]

    def embed(
        self, observations: Tensor, actions: Tensor | None = None, features: Tensor | None = None
    ) -> list[Tensor]:
        """Return each branch's embedding. The Laplacian one is last, and carries no gradient.

        `features` stands in for the Laplacian branch's output, to save encoding it again.
        """
        embeddings = [branch(observations, actions) for branch in self.td]
        if self.laplacian is not None:
            if features is None:
                with torch.no_grad():
                    features = self.laplacian(observations, actions)
            embeddings.append(features.detach())
        return embeddings

    def values(self, embeddings: list[Tensor], actions: Tensor | None = None) -> Tensor:
        """Turn the output of `embed` into Q(s, ·), or into Q(s, a) if the actions are given."""
        *first, last = embeddings
        if self.normalise and self._linear_last:
            last = functional.layer_norm(last, last.shape[-1:])
        output = self.head(torch.cat([*first, last], -1) if first else last)
        if self.method.state_action:
            return output[..., 0]
        return output if actions is None else output.gather(1, actions[:, None])[:, 0]

    def forward(
        self, observations: Tensor, actions: Tensor | None = None, features: Tensor | None = None
    ) -> Tensor:
        return self.values(self.embed(observations, actions, features), actions)

    @torch.no_grad()
    def act(self, observations: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return Q(s, ·) for choosing actions, and the Laplacian features that went into it."""
        embeddings = self.embed(observations)
        return self.values(embeddings), embeddings[-1] if self.laplacian is not None else None
