"""The learner inside somebody else's agent: their optimiser, buffers, encoders and objectives."""

import warnings
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from whitened import Empty, Whitened

from laprl import (
    AGDO,
    ALLO,
    LaplacianLearner,
    cosine_score,
    exact_spectrum,
    temporal_pairs,
    transition_pairs,
)
from laprl.laplacian.batch import Batch

STATES = 8
PATH = (np.eye(STATES, k=1) + np.eye(STATES, k=-1) + np.diag([1] + [0] * 6 + [1])) / 2
RING = 1 - np.cos(2 * np.pi * np.array([1, 1, 2, 2]) / 30)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def moves(rng, size):
    states = rng.integers(STATES, size=size)
    return states, (states + rng.choice([-1, 1], size)).clip(0, STATES - 1)


def seen(states, rng):
    return {"place": np.eye(STATES)[states], "noise": rng.normal(size=(len(states), 4))}


class Joined(nn.Sequential):
    def forward(self, parts):
        return super().forward(torch.cat([parts["place"], parts["noise"]], 1))


@pytest.mark.parametrize("objective", [AGDO, ALLO, Whitened])
def test_the_callers_adam_learns_a_chain_from_replayed_dicts_with_noise(objective):
    rng, encoder = np.random.default_rng(0), Joined(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 3))
    replay = [seen(states, rng) for states in moves(rng, 20_000)]
    learner = LaplacianLearner(encoder, objective(3), batch_size=256)
    optimizer = torch.optim.Adam(encoder.parameters(), 3e-3)
    for _ in range(600):
        rows = rng.integers(20_000, size=256)
        batch = ({name: values[rows] for name, values in side.items()} for side in replay)
        optimizer.zero_grad()
        learner.loss(transition_pairs(*batch)).backward()
        optimizer.step()
    features = learner.features(seen(np.arange(STATES), rng))
    assert cosine_score(features, exact_spectrum(PATH)).min() > 0.98


def test_loss_advances_all_that_update_does_and_leaves_the_step_to_the_caller():
    ours = LaplacianLearner(nn.Embedding(STATES, 3), ALLO(3, dual_lr=0.1), lr=0.01)
    theirs, rng = deepcopy(ours), np.random.default_rng(0)
    optimizer = torch.optim.Adam(theirs.encoder.parameters(), 0.01)
    for _ in range(5):
        pairs = transition_pairs(*moves(rng, 64))
        ours.update(pairs)
        optimizer.zero_grad()
        theirs.loss(pairs).backward()
        optimizer.step()
        with torch.no_grad():
            theirs.loss(pairs)
    assert theirs.objective.duals.any()
    torch.testing.assert_close(theirs.objective.state_dict(), ours.objective.state_dict())
    torch.testing.assert_close(*(each.features(np.arange(STATES)) for each in (ours, theirs)))
    expected = {name: v for name, v in ours.diagnostics().items() if name != "grad_norm"}
    assert theirs.diagnostics() == pytest.approx(expected, rel=1e-4)


def test_a_batch_holds_the_two_matrices_worked_by_hand():
    """The pairs (1, 0) → (3, 2) and (0, 1) → (0, 1)."""
    pairs = transition_pairs(np.array([[1.0, 0], [0, 1]]), np.array([[3.0, 2], [0, 1]]))
    batch = Batch(pairs, pairs.observations, [0])
    np.testing.assert_allclose(batch.dirichlet, [[1, 1], [1, 1]])
    np.testing.assert_allclose(batch.gram, [[2.5, 1.5], [1.5, 1.5]])


def test_the_gram_matrix_of_the_ends_takes_every_action_under_the_uniform_policy():
    choice = {"actions": [1], "action_probs": [0.25], "num_actions": 2, "policy": "uniform"}
    pairs = transition_pairs([[[9.0], [2.0]]], [[[1.0], [3.0]]], **choice)
    # The weight is 0.5 / 0.25, and the ends have mean squares 4 and (1 + 9) / 2.
    assert Batch(pairs, pairs.observations, [0]).gram.item() == pytest.approx(2 * (4 + 5) / 2)


def test_continuous_state_actions():
    """x′ = 0.6·x + 0.8·a, with standard normal a."""

    class Nodes(nn.Linear):
        def forward(self, states, actions):
            return super().forward(torch.cat([states, actions], 1))

    x, a, next_a = np.random.default_rng(0).normal(size=(3, 200_000, 1))
    pairs = transition_pairs(x, 0.6 * x + 0.8 * a, actions=a, next_actions=next_a)
    learner = LaplacianLearner(Nodes(2, 3), AGDO(3))
    learner.update(pairs)
    learner.calibrate(pairs)
    # On (x, a), L = I − ½(P + Pᵀ) with P = [[0.6, 0.8], [0, 0]] has eigenvalues 0.2 and 1.2.
    np.testing.assert_allclose(learner.eigenvalues(), [0, 0.2, 1.2], atol=0.01)
    assert learner.features(x[:6].reshape(2, 3, 1), a[:6].reshape(2, 3, 1)).shape == (2, 3, 3)
    with pytest.raises(ValueError, match="need actions"):
        learner.features(x)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_pairs_do_not_change_when_a_buffer_is_reused(kind):
    buffer, actions = np.ones((3, 4, 3)), np.ones((3, 4, 1))
    made = [
        temporal_pairs(kind(buffer), np.zeros((3, 4))).observations,
        temporal_pairs({"a": kind(buffer)}, np.zeros((3, 4))).observations["a"],
        temporal_pairs(buffer, np.zeros((3, 4)), actions=kind(actions)).observations["actions"],
        transition_pairs(*kind(buffer)[:2]).observations,
    ]
    buffer[:] = actions[:] = 0
    assert all(rows.all() for rows in made)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.ones((4, 2)), np.ones((3, 2))), {}, r"expected shape \(4, 2\), got \(3, 2\)"),
        (({"a": [1]}, {"b": [1]}), {}, r"expected keys \['a'\], got keys \['b'\]"),
        (({"a": [1], "b": [1, 2]},) * 2, {}, "start alike"),
        (([1], [1]), {"actions": [0]}, "next_actions"),
        (([1], [1]), {"actions": [[0.5]], "policy": "uniform"}, "no uniform policy"),
        (([], []), {}, "no transition"),
    ],
)
def test_bad_transitions(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        transition_pairs(*arguments, **options)


@pytest.mark.parametrize("method", ["update", "loss", "calibrate"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_batch_that_is_not_finite_changes_nothing(method, value):
    learner, rng = LaplacianLearner(nn.Linear(3, 2), ALLO(2)), np.random.default_rng(0)
    learner.update(transition_pairs(*rng.normal(size=(2, 8, 3))))
    before, batch = learner.state_dict(), rng.normal(size=(2, 8, 3))
    batch[1, 5, 2] = value
    with pytest.raises(ValueError, match=r"NaN or an infinity|not finite"):
        getattr(learner, method)(transition_pairs(*batch))
    torch.testing.assert_close(learner.state_dict() | {"lr": 0}, before | {"lr": 0}, rtol=0, atol=0)


def ring_eigenvalues(encoder, **settings):
    learner, rng = LaplacianLearner(encoder, AGDO(5), **settings), np.random.default_rng(0)
    for _ in range(500):
        states = (rng.integers(30, size=16) + rng.choice([-1, 1], (32, 16)).cumsum(0)) % 30
        learner.update(temporal_pairs(np.eye(30)[states], np.zeros((32, 16), bool)))
    return learner.eigenvalues()[1:]


@pytest.mark.parametrize("kind", ["bfloat16 weights", "autocast", "dropout"])
def test_the_rings_eigenvalues_survive_other_peoples_encoders_without_a_warning(kind):
    encoder = nn.Sequential(
        nn.Linear(30, 32), nn.Dropout(0.3 * (kind == "dropout")), nn.Linear(32, 5)
    )
    encoder.to(torch.bfloat16 if kind == "bfloat16 weights" else torch.float32)
    with warnings.catch_warnings(action="error"), torch.autocast("cpu", enabled=kind == "autocast"):
        np.testing.assert_allclose(ring_eigenvalues(encoder, batch_size=512), RING, rtol=0.1)
    assert encoder[1].training


class Noisy(nn.Linear):
    always = False

    def forward(self, inputs):
        return nn.functional.dropout(super().forward(inputs), 0.5, self.training or self.always)


def test_noise_outside_a_dropout_layer_is_switched_off_too():
    noisy, plain, pairs = Noisy(3, 2), nn.Linear(3, 2), transition_pairs(*torch.randn(2, 8, 3))
    plain.load_state_dict(noisy.state_dict())
    assert LaplacianLearner(noisy, AGDO(2)).loss(pairs) == LaplacianLearner(plain, AGDO(2)).loss(
        pairs
    )
    assert noisy.training


def test_noise_that_cannot_be_switched_off_gets_a_warning():
    encoder = Noisy(3, 2)
    encoder.always = True
    with pytest.warns(UserWarning, match="noise counts in their eigenvalues"):
        LaplacianLearner(encoder, AGDO(2)).update(transition_pairs(*torch.randn(2, 8, 3)))


def test_the_halves_agree_only_when_the_data_settle_the_vectors():
    """The encoder spans every function, so only the data can be wrong."""

    def scores(size, seed):
        encoder = nn.Embedding.from_pretrained(torch.eye(STATES), freeze=False)
        learner = LaplacianLearner(encoder, AGDO(STATES))
        learner.calibrate(transition_pairs(*moves(np.random.default_rng(seed), size)))
        true = cosine_score(learner.features(np.arange(STATES)), exact_spectrum(PATH)).mean()
        return learner.diagnostics()["half_agreement"], true

    scarce, ample = (
        np.mean([scores(size, seed) for seed in range(10)], 0) for size in (60, 20_000)
    )
    assert scarce[0] < scarce[1] < 0.98
    assert min(ample) > 0.995


@pytest.mark.parametrize(("stored_lr", "lr"), [(None, 0.1), (0.01, None)])
def test_a_state_brings_its_own_step_size(stored_lr, lr):
    first, second = (LaplacianLearner(nn.Linear(3, 2), AGDO(2), lr=own) for own in (stored_lr, lr))
    pairs = transition_pairs(*torch.randn(2, 8, 3))
    first.update(pairs)
    second.load_state_dict(first.state_dict())
    for learner in (first, second):
        learner.update(pairs)
    assert first.encoder.weight.equal(second.encoder.weight)


@pytest.mark.parametrize(
    ("encoder", "objective", "message"),
    [
        (nn.Linear(3, 4), AGDO(4), "its dim is 2, and this one's 4"),
        (nn.Linear(5, 2), AGDO(2), r"encoder's weight is \(2, 3\), and this one's \(2, 5\)"),
        (nn.Linear(3, 2), ALLO(2), "objective's duals is absent"),
    ],
)
def test_a_state_of_another_learner_says_what_differs(encoder, objective, message):
    state, weight = LaplacianLearner(nn.Linear(3, 2), AGDO(2)).state_dict(), encoder.weight.clone()
    with pytest.raises(ValueError, match=message):
        LaplacianLearner(encoder, objective).load_state_dict(state)
    assert encoder.weight.equal(weight)


def test_an_objective_is_named_with_what_it_lacks():
    with pytest.raises(TypeError, match=r"Empty lacks the method loss"):
        LaplacianLearner(nn.Linear(3, 2), Empty(2))
