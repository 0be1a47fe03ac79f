"""Under a biased policy, each learner reaches the eigenvectors of its own form."""

import numpy as np
import pytest
import torch
from torch import nn

from laprl import AGDO, LaplacianLearner, Rayleigh, cosine_score, temporal_pairs
from laprl.envs.grid import GridWorld
from laprl.laplacian.forms import pair_spectrum

DYNAMICS = GridWorld("....\n....\n....", slip=0.3).dynamics()
STATES, DIM = 12, 3
POLICY = np.tile([0.1, 0.1, 0.4, 0.4], (STATES, 1))
BP, UNI = {"state_action": True}, {"state_action": True, "uniform": True}
FORMS = {
    "S-BP": {},
    "S-UNI": {"uniform": True},
    "SA-BP": BP,
    "SA-UNI, Eq. 8": UNI,
    "SA-UNI, D.2": UNI | {"form": "mean_distance"},
}


def walk(times=500, envs=100):
    rng, cumulative = np.random.default_rng(0), DYNAMICS.toarray().cumsum(1)
    actions = rng.choice(4, (times + 100, envs), p=POLICY[0])
    states = np.zeros_like(actions)
    for t in range(len(states) - 1):
        states[t + 1] = (cumulative[4 * states[t] + actions[t]] > rng.random((envs, 1))).argmax(1)
    return states[100:], actions[100:]


def pairs_for(state_action=False, uniform=False, **options):
    states, actions = walk()
    if uniform:
        options |= {"policy": "uniform", "action_probs": POLICY[states, actions], "num_actions": 4}
    return temporal_pairs(states, states < 0, actions=actions if state_action else None, **options)


@pytest.mark.parametrize("name", FORMS)
def test_exact_targets_diagonalise_the_sampled_multi_hop_form(name):
    options = FORMS[name] | {"hops": 2, "hop_discount": 0.5}
    spectrum, pairs = pair_spectrum(DYNAMICS, POLICY, DIM, **options), pairs_for(**options)
    table = torch.tensor(spectrum.eigenvectors).view(STATES, -1, DIM).squeeze(1)
    edges, anchors = (f(table[pairs.observations]) for f in (pairs.differences, pairs.anchor_rows))
    np.testing.assert_allclose(edges.T @ edges, np.diag(spectrum.eigenvalues), atol=0.025)
    np.testing.assert_allclose(anchors.T @ anchors, np.eye(DIM), atol=0.1)


@pytest.mark.parametrize("name", ["SA-BP", "SA-UNI, Eq. 8", "SA-UNI, D.2"])
def test_each_learner_reaches_its_own_eigenvectors(name):
    torch.manual_seed(0)
    pairs = pairs_for(**FORMS[name])
    encoder = nn.Sequential(nn.Embedding(STATES, 4 * DIM), nn.Unflatten(1, (4, DIM)))
    learner = LaplacianLearner(encoder, AGDO(DIM))
    for _ in range(500):
        learner.update(pairs)
    learner.calibrate(pairs)
    exact = pair_spectrum(DYNAMICS, POLICY, DIM, **FORMS[name])
    cosines = cosine_score(learner.features(np.arange(STATES)).flatten(0, 1), exact)
    assert cosines.min() > 0.95


@pytest.mark.parametrize("name", FORMS)
def test_the_whitened_objective_reaches_each_forms_eigenvectors_over_two_hops(name):
    torch.manual_seed(0)
    options = FORMS[name] | {"hops": 2, "hop_discount": 0.5}
    pairs, nodes = pairs_for(**options), (4, DIM) if "SA" in name else (DIM,)
    encoder = nn.Sequential(nn.Embedding(STATES, int(np.prod(nodes))), nn.Unflatten(1, nodes))
    learner = LaplacianLearner(encoder, Rayleigh(DIM))
    for _ in range(400):
        learner.update(pairs)
    learner.calibrate(pairs)
    exact = pair_spectrum(DYNAMICS, POLICY, DIM, on_ends=True, **options)
    assert cosine_score(learner.features(np.arange(STATES)).flatten(0, -2), exact).min() > 0.95
    np.testing.assert_allclose(learner.eigenvalues(), exact.eigenvalues[:DIM], atol=0.02)


def test_the_behaviour_and_uniform_targets_differ():
    behaviour, uniform = (pair_spectrum(DYNAMICS, POLICY, DIM, **form) for form in (BP, UNI))
    assert cosine_score(behaviour.eigenvectors, uniform).min() < 0.5
    assert cosine_score(uniform.eigenvectors, behaviour).min() < 0.5
