"""The examples of docs/library.md run, and do what the page says."""

import re
from pathlib import Path

import numpy as np

from laprl import cosine_score

PAGE = Path(__file__).parents[1] / "docs" / "library.md"


def test_the_examples_run_and_recover_the_ring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert names["features"].shape == (16, 5)
    assert names["cosines"].min() > 0.99
    exact = 1 - np.cos(2 * np.pi * np.array([1, 1, 2, 2]) / 30)
    np.testing.assert_allclose(names["eigenvalues"][1:], exact, rtol=0.1)
    assert cosine_score(names["whitened"].features(np.eye(30)), names["exact"]).min() > 0.99
    assert names["by_action"].features(np.arange(30)).shape == (30, 2, 5)
    assert names["whitening"].diagnostics()["captured"] > 0.9
    assert names["auxiliary"].eigenvalues()[2] < 0.05
    assert names["restored"].eigenvalues().equal(names["eigenvalues"])
