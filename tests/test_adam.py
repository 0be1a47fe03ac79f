from copy import deepcopy

import torch

from laprl.agents.mlp import mlp
from laprl.laplacian.adam import Adam


def test_advance_takes_the_steps_of_plain_adam():
    torch.manual_seed(0)
    ours = mlp([3, 8, 2]).double()
    ours.unused = torch.nn.Parameter(torch.ones(1).double())
    plain, inputs = deepcopy(ours), torch.randn(16, 3).double()
    fast, reference = Adam(list(ours.parameters()), 0.1), torch.optim.Adam(plain.parameters())
    for update, lr in enumerate([0.1, 0.05, 0.02] * 4):
        for network in (ours, plain):
            network.zero_grad()
            (network(inputs) - 1).square().mean().backward()
        fast.advance(lr, update)
        reference.param_groups[0]["lr"] = lr
        reference.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
