"""The examples of docs/library.md run, and do what the page says."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from laprl import cosine_score

PAGE = Path(__file__).parents[1] / "docs" / "library.md"


# An earlier test's notebook leaves an event loop, which may be collected during this one.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_the_examples_run_and_recover_the_ring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    angles = 2 * np.pi * np.arange(30) / 30
    squares = sum(4 * (1 - np.cos(k * angles)) / (1 - np.cos(angles[k])) for k in (1, 2))
    np.testing.assert_allclose(names["distances"], np.sqrt(squares), rtol=0.1, atol=1e-3)
    assert names["cosines"].min() > 0.99
    for features in (names["online"].features(np.eye(30)), names["network"](torch.eye(30))):
        assert cosine_score(features, names["exact"]).min() > 0.98
    assert names["by_action"].features(np.arange(30)).shape == (30, 2, 5)
    assert names["whitening"].diagnostics()["captured"] > 0.9
    assert names["auxiliary"].eigenvalues()[2] < 0.05
    assert names["restored"].eigenvalues().equal(names["learner"].eigenvalues())
