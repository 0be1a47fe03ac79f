"""The notebooks that no pipeline test runs, and what all of them have in common."""

from itertools import count

import pytest
from commands import run_cells

from laprl import LaplacianLearner
from laprl.runs import sources
from laprl.studies import project

RUN_ELSEWHERE = {"train_pqn", "train_grid", "shapley", "inspect_run", "theory"}
RUN_ELSEWHERE |= {"report_atari", "report_grid", "report_pixels"}
CHECKS = {
    "tour": lambda scope: scope["history"][2500]["read-out"] > scope["history"][50]["read-out"],
    "your_own_env": lambda scope: scope["summary"]["shaped"][0] > 0,
    "eigenoptions": lambda scope: scope["table"].loc[[(200, "exact options")], "low"].item() > 0,
}


def test_every_notebook_is_run_by_some_test():
    names = {path.stem for path in (sources.TEMPLATE / "notebooks").glob("*.ipynb")}
    assert names == RUN_ELSEWHERE | set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_a_notebook_runs_from_top_to_bottom(name, monkeypatch):
    """Its learners take one update in twenty, which saves minutes."""
    update, calls = LaplacianLearner.update, count()
    monkeypatch.setattr(
        LaplacianLearner, "update", lambda *given: next(calls) % 20 or update(*given)
    )
    assert CHECKS[name](run_cells(project.notebook(name)))
