from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from laprl import AGDO, ALLO, GDO, GGDO, LaplacianLearner, temporal_pairs
from laprl.agents.encoders import ImageEncoder, vector_encoder
from laprl.agents.methods import METHODS
from laprl.agents.optimizer import FusedRAdam
from laprl.agents.probes import rank_and_roughness
from laprl.agents.qnetwork import QNetwork
from laprl.agents.rollout import Rollout
from laprl.agents.shapley import shapley_values

LAPLACIAN = [name for name, method in METHODS.items() if method.laplacian]
FUSION = [name for name, method in METHODS.items() if method.fusion]


def small(name):
    torch.manual_seed(0)
    network = QNetwork(METHODS[name], lambda: vector_encoder(5, [16]), 3, width=16, dim=4)
    return network, torch.randn(12, 5), torch.randint(3, (12,))


def weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def size(name):
    network = QNetwork(METHODS[name], lambda: ImageEncoder((84, 84, 4), 512), 6, width=512, dim=512)
    return sum(parameter.numel() for parameter in network.parameters())


def test_sizes():
    convolutions = 32 * (4 * 64 + 3) + 64 * (32 * 16 + 3) + 64 * (64 * 9 + 3)
    assert size("PQN:S") == convolutions + 512 * (3136 + 3) + 6 * 513
    assert size("PQN:S-2x") == size("F:S-BP") > 2 * size("PQN:S")
    assert size("PQN:SA-2x") == size("F:SA-BP") == size("F:SA-UNI")


@pytest.mark.parametrize("name", LAPLACIAN)
@pytest.mark.parametrize("objective", [GDO, GGDO, ALLO, AGDO])
def test_td_never_reaches_a_laplacian_branch_and_its_objective_does(name, objective):
    network, states, actions = small(name)
    before, head = weights(network.laplacian), weights(network.head)
    network(states, actions).square().mean().backward()
    FusedRAdam(network.td_parameters(), 0.1).step()
    assert all(parameter.grad is None for parameter in network.laplacian.parameters())
    assert torch.equal(weights(network.laplacian), before)
    assert not torch.equal(weights(network.head), head)

    head = weights(network.head)
    pairs = temporal_pairs(
        states.view(6, 2, 5),
        np.zeros((6, 2)),
        actions=actions.view(6, 2) if network.method.state_action else None,
        policy=network.method.laplacian,
        action_probs=np.full((6, 2), 0.5),
        num_actions=3,
    )
    LaplacianLearner(network.laplacian, objective(4), lr=0.01).update(pairs)
    assert (weights(network.laplacian) != before).float().mean() > 0.5
    assert torch.equal(weights(network.head), head)


@pytest.mark.parametrize("name", METHODS)
def test_stored_features_and_all_action_film_change_nothing(name):
    network, states, actions = small(name)
    values, features = network.act(states)
    shape = (0,) if features is None else features.shape[1:]
    envs = SimpleNamespace(num_envs=12, reset=lambda _: states.numpy())
    rollout = Rollout([envs], 1, shape, torch.device("cpu"))
    rollout.start_games(np.random.default_rng(0))
    rollout.begin()
    rollout.record_choice(0, slice(0, 12), values.numpy(), features, actions.numpy(), 1)
    rows = np.arange(12, dtype=np.float32)[None]
    ((seen, taken, stored, order),) = rollout.minibatches(rows, 1, np.random.default_rng(0))

    fast, plain = network(seen, taken, stored), network(seen, taken)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(plain, values[range(12), actions][order.long()])
    gradients = (
        torch.autograd.grad(q.square().sum(), network.td_parameters()) for q in (fast, plain)
    )
    torch.testing.assert_close(*gradients)


def test_channels_last_encoder_is_the_plain_one():
    torch.manual_seed(0)
    encoder, frames = ImageEncoder((84, 84, 4), 32), torch.randint(256, (3, 4, 84, 84)).byte()
    x = frames / 255
    for layer, norm in zip(encoder.convolutions, encoder.norms, strict=True):
        x = functional.conv2d(x, layer.weight.contiguous(), layer.bias, layer.stride)
        x = (x - x.mean(1, True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
        x = (x * norm.weight[:, None, None] + norm.bias[:, None, None]).relu()
    plain = encoder.dense(x.permute(0, 2, 3, 1).flatten(1))
    fast = encoder(frames.permute(0, 2, 3, 1).contiguous())
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    gradients = (
        torch.autograd.grad(y.square().mean(), encoder.parameters()) for y in (fast, plain)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", FUSION)
def test_shapley_values_are_mean_marginal_contributions(name):
    network, states, actions = small(name)
    embeddings = network.embed(states, actions)
    means = [embedding.mean(0) for embedding in embeddings]

    def worth(present):
        inputs = [e if i in present else means[i].expand_as(e) for i, e in enumerate(embeddings)]
        return network.values(inputs, actions).detach()

    expected = torch.zeros(12, 2)
    for order in permutations(range(2)):
        for place, branch in enumerate(order):
            expected[:, branch] += (worth(order[: place + 1]) - worth(order[:place])) / 2
    values = shapley_values(network, embeddings, means, actions)
    torch.testing.assert_close(values, expected)
    torch.testing.assert_close(values.sum(1), network(states, actions).detach() - worth(()))


@pytest.mark.parametrize(("ignored", "columns"), [(0, slice(0, 16)), (1, slice(16, 20))])
def test_an_ignored_branch_gets_nothing(ignored, columns):
    network, states, actions = small("F:SA-UNI")
    network.head[0][0].weight.data[:, columns] = 0
    embeddings = network.embed(states, actions)
    values = shapley_values(network, embeddings, [e.mean(0) for e in embeddings], actions)
    assert values[:, ignored].abs().max() == 0 < values[:, 1 - ignored].abs().min()


def test_roughness_of_a_wave_and_of_noise():
    angle, ends = torch.arange(4001.0)[:, None] * torch.pi / 10, np.zeros((4001, 1), bool)
    rank, roughness = rank_and_roughness(torch.stack([angle.sin(), 0.1 * angle.cos()], 2), ends)
    assert roughness == pytest.approx(1 - np.cos(np.pi / 10), rel=0.01)
    assert rank == pytest.approx(1.057, abs=0.005)  # exp of the entropy of (100, 1)/101
    noise = torch.randn(4001, 1, 5, generator=torch.Generator().manual_seed(0))
    assert rank_and_roughness(noise, ends) == pytest.approx((5, 1), abs=0.03)
