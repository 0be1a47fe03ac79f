"""Each fast path gives the outputs and gradients of the plain one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from laprl import ALLO, LaplacianLearner, Rayleigh, temporal_pairs
from laprl import training as lib
from laprl.agents import kernels
from laprl.envs.grid import GridWorld
from laprl.envs.grid_batch import GridBatch
from laprl.envs.pictures import Camera

LAYERS = {
    "rows": (lambda kind: kind.Linear(300, 70), (200, 300), "_Product"),
    "state-actions": (lambda kind: kind.Linear(300, 70), (50, 4, 300), "Clone"),
    "no bias": (lambda kind: kind.Linear(300, 70, bias=False), (200, 300), "_Product"),
    "maps": (lambda kind: kind.LayerNorm(16), (40, 8, 8, 16), "_Normalise"),
}


def twins(name):
    """A fast layer, and PyTorch's own in float64 with the same weights."""
    make, shape, _ = LAYERS[name]
    torch.manual_seed(0)
    fast, plain = make(kernels), make(nn).double()
    for parameter in fast.parameters():
        nn.init.normal_(parameter, std=0.3)
    plain.load_state_dict(fast.state_dict())
    return fast, plain, 3 + torch.randn(shape)


def assert_near(ours, exact):
    for one, other in zip(ours, exact, strict=True):
        assert (one - other).norm() <= 1e-5 * other.norm()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="there is no oneDNN")
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("strided", [False, True])
def test_a_layer_gives_the_outputs_and_the_first_and_second_gradients(name, strided):
    fast, plain, inputs = twins(name)
    inputs = inputs.repeat_interleave(2, -1)[..., ::2] if strided else inputs
    assert LAYERS[name][2] in fast(inputs).grad_fn.name()

    def measure(layer, x):
        wrt = [x.requires_grad_(), *layer.parameters()]
        output = layer(x).tanh_()
        first = torch.autograd.grad(output.sin().sum(), wrt, create_graph=True)
        return output, *first, *torch.autograd.grad(first[0].square().sum(), wrt)

    torch.manual_seed(1)
    assert_near(measure(fast, inputs / 10), measure(plain, inputs.double() / 10))


@pytest.mark.parametrize("name", ["rows", "maps"])
def test_a_layer_is_pytorchs_own_in_an_exported_graph_and_under_vmap(name):
    fast, plain, inputs = twins(name)
    program = torch.export.export(fast, (inputs,), strict=False)
    assert "mkldnn" not in str(program.graph)
    outputs = program.module()(inputs), torch.vmap(fast)(inputs[None])[0]
    assert_near(outputs, [plain(inputs.double())] * 2)


def test_a_batch_of_worlds_follows_the_exact_dynamics_and_cuts_its_games():
    world = GridWorld("...\n.X.", goal=(1, 2), slip=0.4, episode_steps=50)
    envs, rng, counts = GridBatch(world, 500), np.random.default_rng(0), 0

    def states(seen):
        return (seen[:, None] == 2 * world.coordinates).all(2).argmax(1)

    now, points = states(envs.reset(np.arange(500))), 0
    for t in range(1, 201):
        step = envs.step(actions := rng.integers(4, size=500))
        reached = step.last_observation if t % 50 == 0 else step.observation
        counts += np.bincount((now * 4 + actions) * 5 + states(reached), minlength=100)
        points += step.reward
        assert (step.reward == (now == 4)).all() and (step.score == points).all()
        assert (step.reset == (t % 50 == 0)).all() and not (step.terminal | step.capped).any()
        now, points = states(step.observation), points * ~step.reset
    counts = counts.reshape(20, 5)
    expected = counts.sum(1, keepdims=True) * world.dynamics().toarray()
    assert (abs(counts - expected) <= 4 * np.sqrt(expected)).all()  # Four standard deviations.

    short = GridBatch(world, 2, max_steps=2, camera=Camera(world))
    assert short.reset(np.arange(2)).shape == (2, 2, 3, 3)
    assert [short.step(np.zeros(2, int)).capped.all() for _ in range(3)] == [False, True, False]


def test_a_whitened_control_seldom_encodes_again_and_stays_as_white():
    settings = {"env": "minatar:breakout", "method": "L:S-BP", "laplacian.control": "whitened"}
    small = {"num_envs": 16, "rollout_steps": 8, "network.width": 64, "laplacian.dim": 32}
    cfg, rng = lib.resolve_pqn(settings, small), np.random.default_rng(0)
    rollout = lib.make_rollout(cfg, lambda count: lib.make_envs(cfg, count), torch.device("cpu"))
    torch.manual_seed(0)
    seldom = lib.make_network(cfg, rollout.parts[0][1]).laplacian
    always, again, frames = deepcopy(seldom), [], []
    seldom.register_forward_hook(lambda _, inputs, output: again.append(len(output)))
    rollout.start_games(rng)
    for number in range(200):
        rollout.play_at_random(rng)
        frames.append(rollout.observations[:-1].flatten(0, 1).clone())
        with torch.no_grad():
            rollout.features = seldom.forward(frames[-1]).unflatten(0, (8, 16))
        if number == 40:
            again.clear()
        for branch in (seldom, always):
            with lib.following(cfg, branch, rollout, 1.0, acted=branch is seldom):
                pass
    assert sum(again) == 160 * 128 / 16

    def error(branch):
        features = branch(torch.cat(frames[-50:])).detach()
        return (features.T @ features / len(features) - torch.eye(32)).norm() / 32**0.5

    assert error(seldom) < min(1.2 * error(always), 0.3)


@pytest.mark.parametrize("objective", [ALLO, Rayleigh])
def test_strided_gradients_go_through_whole_trajectories_and_average_to_the_whole(objective):
    torch.manual_seed(0)
    encoder, frames = nn.Linear(5, 3).double(), torch.randn(9, 6, 5).double()
    pairs = temporal_pairs(frames, np.zeros((9, 6), bool), hops=3)
    pairs = replace(pairs, groups=pairs.groups % 2)  # Every update then splits them alike.
    encoded, passed = encoder(pairs.observations), []
    encoder.register_forward_hook(lambda _, inputs, output: passed.append(inputs[0]))

    def gradient(turn, stride):
        learner = LaplacianLearner(deepcopy(encoder), objective(3), lr=1e-3)
        learner.updates = turn
        learner.update(pairs, encoded=encoded, stride=stride)
        return learner.encoder.weight.grad

    parts = [gradient(turn, 3) for turn in range(3)]
    assert passed[1].equal(frames[:, 1::3].flatten(0, 1))
    assert not parts[0].allclose(parts[1])
    torch.testing.assert_close(sum(parts) / 3, gradient(0, 1))


@pytest.mark.parametrize("max_norm", [1, 100])
def test_the_optimiser_clips_as_pytorch_does(max_norm):
    ours, theirs = ([nn.Parameter(torch.zeros(size)) for size in (3, 50, 2)] for _ in range(2))
    for one, other in zip(ours[:2], theirs, strict=False):
        one.grad = torch.randn_like(one)
        other.grad = one.grad.clone()
    lib.FusedRAdam(ours, 0.1).clip(max_norm)
    nn.utils.clip_grad_norm_(theirs, max_norm)
    torch.testing.assert_close(*([each.grad for each in side] for side in (ours, theirs)))


@pytest.mark.parametrize(("objective", "stride"), [("ALLO", 4), ("rayleigh", 1), ("agdo", 1)])
def test_only_allo_takes_a_stride_by_default(objective, stride):
    cfg = lib.resolve_pqn({"method": "L:S-BP", "laplacian.objective": objective})
    assert cfg.laplacian.stride == stride
