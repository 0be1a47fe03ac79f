"""The tutorials, which no pipeline test runs, and their executed copies."""

import json
import re
import shutil
from functools import partialmethod
from itertools import count
from pathlib import Path

import pytest
from commands import edit_notebook, run_cells

from laprl import LaplacianLearner

ROOT = Path(__file__).parents[1]
RUN_ELSEWHERE = {"train_pqn", "train_grid", "train_features", "auxiliary_loss", "shapley"}
RUN_ELSEWHERE |= {"inspect_run", "theory", "report_atari", "report_grid", "report_pixels"}
SHORTER = {
    "tour": {"200_000": "20_000"},
    "your_own_env": {"= 10_000": "= 1500", "range(100, 102), range(6)": "[100], [0, 1]"},
    "eigenoptions": {"range(10)": "range(3)"},
}
CHECKS = {
    "tour": lambda scope: scope["history"][2500]["read-out"] > scope["history"][50]["read-out"],
    "your_own_env": lambda scope: scope["summary"]["learned − no shaping"][0] > 0,
    "eigenoptions": lambda scope: scope["table"].loc[[(200, "exact options")], "low"].item() > 0,
}


def cells(path):
    return json.loads(path.read_text("utf-8"))["cells"]


def test_every_notebook_is_run_by_some_test():
    names = {path.stem for path in (ROOT / "notebooks").glob("*.ipynb")}
    assert names == RUN_ELSEWHERE | set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.filterwarnings("ignore:fit stopped short")
def test_a_tutorial_runs_from_top_to_bottom(name, monkeypatch, tmp_path):
    """It gets less data and fewer updates, which saves minutes."""
    update, calls = LaplacianLearner.update, count()
    monkeypatch.setattr(
        LaplacianLearner, "update", lambda *given: next(calls) % 20 or update(*given)
    )
    monkeypatch.setattr(
        LaplacianLearner, "fit", partialmethod(LaplacianLearner.fit, max_updates=100)
    )
    path = Path(shutil.copy(ROOT / "notebooks" / f"{name}.ipynb", tmp_path))
    for old, new in SHORTER[name].items():
        edit_notebook(path, old, new)
    assert CHECKS[name](run_cells(path))


@pytest.mark.parametrize("name", CHECKS)
def test_an_executed_copy_is_up_to_date_and_has_figures_but_no_paths(name):
    path = ROOT / "results" / "tutorials" / f"{name}.ipynb"
    executed, source = cells(path), cells(ROOT / "notebooks" / path.name)
    assert [cell["source"] for cell in executed] == [cell["source"] for cell in source]
    outputs = [output for cell in executed for output in cell.get("outputs", [])]
    assert [
        output["data"].pop("image/png")
        for output in outputs
        if "image/png" in output.get("data", {})
    ]
    assert not re.search(r"stderr|\.py\b|site-packages", json.dumps(outputs))
