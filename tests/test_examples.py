"""The uses of the library that ship with it."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_auxiliary_loss_learns_inside_stable_baselines3():
    learner = runpy.run_path(ROOT / "examples/sb3_auxiliary_loss.py")["main"](2500).learner
    assert learner.updates == 600
    assert learner.diagnostics()["effective_rank"] > 3
    assert learner.eigenvalues().max() < 0.3
