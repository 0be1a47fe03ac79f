"""A learner that is told nothing gives the right numbers, or says what is wrong."""

import warnings
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import laprl
from laprl import AGDO, LaplacianLearner, Rayleigh, temporal_pairs, transition_pairs
from laprl.laplacian.graph import NoPairsError

EYE = np.eye(30, dtype="f4")
ANGLES = np.arange(30) * 2 * np.pi / 30
CIRCLE = np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)
RING = 1 - np.cos(ANGLES[[0, 1, 1, 2, 2]])
OBJECTIVES = [laprl.Rayleigh, laprl.AGDO, laprl.ALLO, laprl.GDO, laprl.GGDO]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def walk(rng, times=32, envs=16):
    return (rng.integers(30, size=envs) + rng.choice([-1, 1], (times, envs)).cumsum(0)) % 30


def paired(observations):
    return temporal_pairs(observations, np.zeros(observations.shape[:2]), autoreset="same_step")


def trained(encoder, objective, seen, updates, **settings):
    learner, rng = LaplacianLearner(encoder, objective, **settings), np.random.default_rng(0)
    for _ in range(updates):
        learner.update(paired(seen[walk(rng)]))
    return learner


def mlp(inputs, dim):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, dim))


def full_basis(states, objective):
    """Its features span every function, so its eigenvalues are those of the pairs."""
    table = nn.Embedding.from_pretrained(torch.eye(states), freeze=False)
    return LaplacianLearner(table, objective(states))


class Corridor(gym.Env):
    """An observation is the cell, and the number of the episode."""

    observation_space = gym.spaces.MultiDiscrete([20, 10_000])
    action_space, episode = gym.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.episode = int(self.np_random.integers(20)), self.episode + 1
        return np.array([self.cell, self.episode]), {}

    def step(self, action):
        self.cell = min(max(self.cell + 2 * int(action) - 1, 0), 19)
        return np.array([self.cell, self.episode]), 0.0, False, False, {}


@pytest.fixture(scope="module", params=["next_step", "same_step"])
def corridor(request):
    mode = gym.vector.AutoresetMode[request.param.upper()]
    makers = [lambda: gym.wrappers.TimeLimit(Corridor(), 12)] * 16
    envs, rng = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode), np.random.default_rng(0)
    observations, seen, ends = envs.reset(seed=0)[0], [], []
    for _ in range(2000):
        seen.append(observations)
        observations, _, terminated, truncated, _ = envs.step(rng.integers(2, size=16))
        ends.append(terminated | truncated)
    return request.param, np.array(seen), np.array(ends)


def crossings(pairs):
    episode = pairs.observations[:, 1]
    return int((episode[pairs.source] != episode[pairs.target]).sum())


def test_a_corridor_has_its_eigenvalues_whenever_its_environment_resets(corridor):
    _, seen, ends = corridor
    learner = full_basis(20, Rayleigh)
    learner.calibrate(temporal_pairs(seen[..., 0], ends))
    exact = 1 - np.cos(np.pi * np.arange(1, 4) / 20)
    np.testing.assert_allclose(learner.eigenvalues()[1:4], exact, rtol=0.07)


def test_no_pair_crosses_a_reset_wherever_a_rollout_starts(corridor):
    _, seen, ends = corridor
    for start in range(14):
        window = slice(start, start + 30)
        assert crossings(temporal_pairs(seen[window], ends[window], hops=3)) == 0


def test_told_how_it_resets_every_true_pair_is_kept(corridor):
    mode, seen, ends = corridor
    for start in range(1, 15):
        rollout, episode = slice(start, start + 30), seen[start : start + 30, :, 1]
        told = {"autoreset": mode, "previous_ends": ends[start - 1]}
        pairs = temporal_pairs(seen[rollout], ends[rollout], **told)
        assert (len(pairs), crossings(pairs)) == ((episode[1:] == episode[:-1]).sum(), 0)


def test_a_rollout_too_short_to_skip_its_first_time_keeps_every_hop_and_warns():
    with pytest.warns(UserWarning, match="a reset may pass for a step"):
        pairs = temporal_pairs(np.arange(4)[:, None], np.zeros((4, 1)), hops=3, sources="first")
    assert pairs.target.tolist() == [1, 2, 3]


@pytest.mark.parametrize("objective", [Rayleigh, AGDO])
def test_unequal_parts_calibrate_as_if_they_were_joined(objective):
    games = [walk(np.random.default_rng(t), t, 1) for t in (20_000, 3, 2, 5, 4)]
    learner = full_basis(30, objective)
    learner.calibrate(map(paired, games))
    in_parts = learner.eigenvalues()
    learner.calibrate(laprl.episode_pairs([game[:, 0] for game in games]))
    np.testing.assert_allclose(in_parts, learner.eigenvalues(), atol=1e-4)
    np.testing.assert_allclose(in_parts[:5], RING, atol=0.008)


@pytest.mark.parametrize("few", [[], transition_pairs(EYE[[2, 11, 23]], EYE[[3, 12, 24]])])
def test_too_few_pairs_do_not_calibrate(few):
    learner = trained(nn.Linear(30, 5), Rayleigh(5), EYE, 2)
    before = learner.eigenvalues()
    with pytest.raises(NoPairsError, match="at least 10 pairs"):
        learner.calibrate(few)
    assert learner.eigenvalues().equal(before)


@pytest.mark.parametrize("objective", [Rayleigh, AGDO, laprl.ALLO])
@pytest.mark.parametrize("updates", [10, 60])
def test_features_are_orthonormal_without_calibrating(objective, updates):
    features = trained(mlp(30, 5), objective(5), EYE, updates, lr=0.01).features(EYE)
    np.testing.assert_allclose(np.linalg.eigvalsh(features.T @ features / 30), 1, atol=0.2)


def test_features_follow_an_encoder_that_something_else_has_changed():
    learner = trained(nn.Linear(30, 5), Rayleigh(5), EYE, 70)
    learner.calibrate(paired(EYE[walk(np.random.default_rng(1), envs=200)]))
    learner.features(EYE)
    learner.encoder.reset_parameters()
    features = learner.features(EYE)
    np.testing.assert_allclose(np.linalg.eigvalsh(features.T @ features / 30), 1, atol=0.2)


def test_diagnostics_of_a_whitened_learner_describe_its_features():
    with warnings.catch_warnings(action="error"):
        learner = trained(nn.Linear(30, 5), Rayleigh(5), EYE, 200)
        health, features = learner.diagnostics(), learner.features(EYE)
    roughness = (features - features.roll(1, 0)).square().mean().item() / 2
    assert health["graph_term"] == pytest.approx(roughness, rel=0.1)
    assert health["orthogonality_error"] < 0.1 and health["effective_rank"] > 4.9
    assert "barrier" not in health


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.filterwarnings("ignore:the features")
def test_inputs_far_from_zero_are_named_as_the_cause_of_collapse(objective):
    learner = trained(mlp(2, 5), objective(5), CIRCLE + 100, 20)
    for ask in (deepcopy(learner).diagnostics, lambda: learner.features(CIRCLE + 100)):
        with pytest.warns(UserWarning, match="collapse, because its inputs are far from zero"):
            ask()


def test_a_faint_input_is_named_unless_the_encoder_scales_it():
    class Scaled(nn.Module):
        def forward(self, inputs):
            return inputs * torch.tensor([1, 1000])

    seen = CIRCLE / [1, 1000]
    with pytest.warns(UserWarning, match="input 1 varies far less"):
        trained(mlp(2, 3), AGDO(3), seen, 5).eigenvalues()
    with warnings.catch_warnings(action="error"):
        trained(nn.Sequential(Scaled(), mlp(2, 3)), AGDO(3), seen, 5).eigenvalues()


def test_features_that_an_encoder_cannot_span_are_zero_with_a_warning():
    learner = trained(nn.Linear(2, 5), AGDO(5), CIRCLE, 5)
    with pytest.warns(UserWarning, match="collapsed to fewer than their 5"):
        assert learner.eigenvalues().isnan().tolist() == [False] * 3 + [True] * 2
    assert not learner.features(CIRCLE)[:, 3:].any()
    assert learner.diagnostics()["half_agreement"] <= 3 / 5


def test_a_barrier_that_would_erase_rough_features_is_named():
    """On a graph of two states that alternate, the second eigenvalue is 2."""
    low, usual = full_basis(2, partial(AGDO, barrier=1)), full_basis(2, AGDO)
    for learner in (low, usual):
        learner.calibrate(transition_pairs([0, 0, 1, 1], [1, 1, 0, 0]))
    with pytest.warns(UserWarning, match="reaches the barrier of 1"):
        low.features([0, 1])
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(usual.eigenvalues(), [0, 2], atol=1e-6)


def test_an_objective_cannot_overwrite_the_learners_diagnostics():
    class Boastful(AGDO):
        def advance(self, batch):
            self.log(loss=-7.0, effective_rank=123.0, mine=1.0)

    health = trained(nn.Linear(30, 3), Boastful(3), EYE, 1).diagnostics()
    assert health["loss"] > 0 and health["effective_rank"] <= 3
    assert [health[k] for k in ("objective_loss", "objective_effective_rank", "mine")] == [
        -7,
        123,
        1,
    ]


def test_the_automatic_step_follows_a_graph_that_changes_late():
    learner = trained(nn.Embedding(30, 3), Rayleigh(3), np.arange(30), 200)
    learner.updates, rng = 1_000_000, np.random.default_rng(1)
    rewired = rng.permutation(30)
    for _ in range(400):
        learner.update(paired(rewired[walk(rng)]))
    features, step = learner.features(rewired), np.roll(np.eye(30), 1, 1)
    assert laprl.cosine_score(features, laprl.exact_spectrum((step + step.T) / 2)).min() > 0.95


@pytest.mark.parametrize("lr", [None, 0.01])
def test_an_encoder_with_a_frozen_and_an_unused_parameter_trains_and_is_restored(lr):
    def build():
        encoder = mlp(30, 3)
        encoder[0].bias.requires_grad_(False)
        encoder.unused = nn.Parameter(torch.ones(2))
        return encoder

    frozen = (encoder := build())[0].bias.clone()
    state = trained(encoder, Rayleigh(3), EYE, 300, lr=lr, max_grad_norm=10).state_dict()
    (learner := LaplacianLearner(build(), Rayleigh(3))).load_state_dict(state)
    learner.update(paired(EYE[walk(np.random.default_rng(1))]))
    np.testing.assert_allclose(learner.eigenvalues(), RING[:3], atol=0.008)
    assert learner.encoder[0].bias.equal(frozen) and learner.encoder.unused.tolist() == [1, 1]
