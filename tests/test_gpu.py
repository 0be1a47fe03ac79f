"""The CUDA path against the CPU's. `make gpu` runs these with the benchmark."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from commands import sets, start, summary

from laprl import temporal_pairs
from laprl.agents.graphs import Replayed
from laprl.agents.optimizer import FusedRAdam
from laprl.agents.rollout import Rollout
from laprl.build.parts import make_objective
from laprl.build.pqn import make_device, make_envs, make_learner, make_network
from laprl.runs import store
from laprl.runs.clock import Phases
from laprl.settings.resolve import resolve_pqn


def collected(device, **overrides):
    settings = resolve_pqn({"device": device, "network.width": 64, "laplacian.dim": 8}, overrides)
    envs, place = make_envs(settings, 4), make_device(settings)
    torch.manual_seed(0)
    network, rng = make_network(settings, envs).to(place), np.random.default_rng(0)
    rollout, every = Rollout([envs], 4, (6, 8), place), slice(0, 4)
    rollout.start_games(rng)
    rollout.begin()
    for t in range(4):
        values, features = network.act(rollout.observations[t])
        actions = rng.integers(6, size=4)
        rollout.record_choice(t, every, values.cpu().numpy(), features, actions, 1 / 6)
        rollout.record_outcome(t, every, envs.step(actions))
    return network, make_learner(settings, network, make_objective(settings.laplacian, 8)), rollout


def td_update(network, rollout, optimizer):
    for *inputs, returns in rollout.minibatches(np.ones((4, 4), "f"), 1, np.random.default_rng(0)):
        optimizer.zero_grad()
        (network(*inputs) - returns).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.td_parameters(), 10, foreach=True)
        optimizer.step()


def update(network, learner, rollout, optimizer):
    td_update(network, rollout, optimizer)
    choices = {"actions": rollout.actions, "action_probs": rollout.probs, "num_actions": 6}
    pairs = temporal_pairs(rollout.observations[:-1], rollout.reset, policy="uniform", **choices)
    learner.update(pairs, encoded=rollout.features.flatten(0, 1))


def gradient(parts):
    update(*parts, FusedRAdam(parts[0].td_parameters(), 1e-4))
    return torch.cat([parameter.grad.flatten().cpu() for parameter in parts[0].parameters()])


@pytest.mark.parametrize(
    ("device", "precision", "error"),
    [
        ("cpu", "bfloat16", 0.3),  # The one case that differs from the plain one without a GPU.
        *(
            pytest.param("cuda", *case, marks=pytest.mark.gpu)
            for case in [("float32", 0.01), ("tf32", 0.1), ("bfloat16", 0.3)]
        ),
    ],
)
def test_each_precision_gives_the_plain_gradient(device, precision, error):
    plain, fast = collected("cpu"), collected(device, precision=precision)
    assert torch.equal(fast[2].observations.cpu(), plain[2].observations)
    assert (fast[2].observations.dtype, fast[2].observations.device.type) == (torch.uint8, device)
    expected = gradient(plain)
    assert 0 < (gradient(fast) - expected).norm() < error * expected.norm()
    assert fast[2].features.dtype == fast[1].objective.duals.dtype == torch.float32


@pytest.mark.gpu
def test_a_td_update_never_synchronises():
    network, _, rollout = collected("cuda")
    optimizer = FusedRAdam(network.td_parameters(), 1e-4)
    before = deepcopy(network.head[-1].weight)
    torch.cuda.set_sync_debug_mode("error")
    try:
        td_update(network, rollout, optimizer)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(network.head[-1].weight, before)


@pytest.mark.gpu
def test_a_phase_is_charged_with_the_work_that_it_queued():
    phases, matrix = Phases(), torch.randn(4096, 4096, device="cuda")
    with phases.timing("products"):
        for _ in range(50):
            product = matrix @ matrix
    with phases.timing("reading"):
        product[0, 0].item()
    assert phases.seconds()["products"] > phases.seconds()["reading"]


@pytest.mark.gpu
def test_a_replayed_gradient_follows_its_inputs_and_the_weights():
    layer = torch.nn.Linear(3, 1, bias=False, device="cuda")

    def gradient(rows):
        layer.zero_grad()
        loss = layer(rows).square().sum() / 2
        loss.backward()
        return loss.detach()

    replayed = Replayed(gradient)
    for rows in torch.randn(8, 5, 3, device="cuda"):
        outputs = rows @ torch.nn.init.normal_(layer.weight).detach().T
        torch.testing.assert_close(replayed(rows), outputs.square().sum() / 2)
        torch.testing.assert_close(layer.weight.grad, outputs.T @ rows)
    with pytest.raises(ValueError, match="recorded for the shape"):
        replayed(rows[:1])


@pytest.mark.gpu
def test_the_notebook_learns_the_same_with_graphs_and_compiled(tmp_path):
    settings = {"steps": 1024, "num_envs": 8, "minibatches": 2, "epsilon_final": 1, "overlap": True}
    settings["evaluation"] = {"episodes": 1, "max_steps": 25, "fresh_rollouts": 1}
    ways = {"plain": {}, "graphs": {"cuda_graphs": True}}
    ways["compiled"] = ways["graphs"] | {"compile": True}
    launched = [
        start("laprl", "train", "pqn", "--out", tmp_path / name, *sets(settings | way))
        for name, way in ways.items()
    ]
    for process in launched:
        output = process.communicate(timeout=600)[0]
        assert process.returncode == 0, output

    def outcome(name):
        assert summary(tmp_path / name)["device"] == "cuda"
        losses = [row["td_loss"] for row in store.read_metrics(tmp_path / name)]
        return [*losses, summary(tmp_path / name)["fresh_rank"]]

    assert outcome("graphs") == pytest.approx(outcome("plain"), rel=0.01)
    assert outcome("compiled") == pytest.approx(outcome("plain"), rel=0.05)
