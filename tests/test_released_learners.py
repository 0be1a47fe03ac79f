"""Learners' states that earlier releases saved open whole, and go on as they did then."""

from pathlib import Path

import numpy as np
import pytest
import torch

from laprl import AGDO, ALLO, LaplacianLearner, Rayleigh, temporal_pairs

RELEASED = Path(__file__).with_name("released")
OBJECTIVES = {"automatic": AGDO, "fixed": ALLO, "whitened": Rayleigh}
SAVED = [("d202048", "automatic"), ("d202048", "fixed"), *(("b511465", n) for n in OBJECTIVES)]


@pytest.mark.parametrize(("release", "name"), SAVED)
def test_a_learner_goes_on_from_its_state(release, name):
    stored = torch.load(RELEASED / release / "learners.pt", weights_only=True)[name]
    learner = LaplacianLearner(torch.nn.Embedding(10, 3), OBJECTIVES[name](3))
    learner.load_state_dict(stored["state"])
    torch.testing.assert_close(learner.features(np.arange(10)), stored["features"])
    torch.testing.assert_close(learner.eigenvalues(), stored["eigenvalues"])
    walks = np.random.default_rng(0).choice([-1, 1], (32, 8)).cumsum(0) % 10
    for _ in range(5):
        learner.update(temporal_pairs(walks, np.zeros((32, 8), bool), autoreset="same_step"))
    later = learner.encode(np.arange(10))
    torch.testing.assert_close(later, stored["five updates later"], rtol=1e-4, atol=1e-4)
    assert learner.eigenvalues().isfinite().all()
