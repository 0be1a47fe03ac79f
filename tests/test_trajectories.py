"""Short seeded runs give the numbers that commit b511465 gave, so no arithmetic has changed.

Renew an entry of trajectories.json only with a change that is meant to move it.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from commands import laprl, sets, summary
from safetensors.torch import load_file

PINNED = json.loads(Path(__file__).with_name("trajectories.json").read_text())
ROUND_OFF = {"rel": 1e-3, "abs": 1e-5}  # Another CPU sums in another order.


@pytest.mark.parametrize("name", PINNED)
def test_a_seeded_run_is_unchanged(name, tmp_path):
    pinned = PINNED[name]
    laprl("train", pinned["kind"], "--out", tmp_path, *sets(pinned["settings"]))
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    for column, values in pinned["metrics"].items():
        logged, expected = np.array([[row[column] for row in rows], values], float)
        assert logged == pytest.approx(expected, nan_ok=True, **ROUND_OFF), column
    weights = load_file(tmp_path / "weights.safetensors")
    sizes = {key: float(values.double().abs().sum()) for key, values in weights.items()}
    assert sizes == pytest.approx(pinned["weights"], **ROUND_OFF)
    results = {key: summary(tmp_path)[key] for key in pinned["results"]}
    assert results == pytest.approx(pinned["results"], **ROUND_OFF)
