"""Programs and stored data from commit d202048 keep working. See released/README.md."""

import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import torch

from laprl import AGDO, ALLO, LaplacianLearner, temporal_pairs

RELEASED = Path(__file__).parent / "released"


def test_every_released_name_takes_its_released_arguments():
    for line in (RELEASED / "names.txt").read_text().splitlines():
        name, *parameters = line.split()
        found = pkgutil.resolve_name(name)
        if not parameters:
            continue
        signature = inspect.signature(found)
        every, required = (
            [p.rstrip("=?") for p in parameters],
            [p for p in parameters if "?" not in p],
        )
        positional = [p.rstrip("?") for p in parameters if "=" not in p]
        assert list(signature.parameters)[: len(positional)] == positional, name
        signature.bind(**dict.fromkeys(every))
        signature.bind(**dict.fromkeys(p.rstrip("=") for p in required))


@pytest.mark.parametrize(
    ("name", "objective", "lr"), [("automatic", AGDO, None), ("fixed", ALLO, 1e-2)]
)
def test_a_learner_goes_on_from_its_state(name, objective, lr):
    stored = torch.load(RELEASED / "learners.pt", weights_only=True)[name]
    learner = LaplacianLearner(torch.nn.Embedding(10, 3), objective(3), lr=lr)
    learner.load_state_dict(stored["state"])
    torch.testing.assert_close(learner.features(np.arange(10)), stored["features"])
    torch.testing.assert_close(learner.eigenvalues(), stored["eigenvalues"])
    walks = np.random.default_rng(0).choice([-1, 1], (32, 8)).cumsum(0) % 10
    for _ in range(5):
        learner.update(temporal_pairs(walks, np.zeros((32, 8), bool)))
    later = learner.encode(np.arange(10))
    torch.testing.assert_close(later, stored["five updates later"], rtol=1e-4, atol=1e-4)
