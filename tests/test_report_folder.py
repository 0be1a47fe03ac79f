"""Where a report reads and writes: it replaces its own files, and never another study's."""

import json
from pathlib import Path

import pandas as pd
import pytest
from commands import laprl, refusal
from report_studies import make_study, report, run, text

from laprl.report.output import Output
from laprl.settings.errors import UserError

pytestmark = pytest.mark.usefixtures("elsewhere")


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def studies():
    """The notebooks' default studies, and one of the user's."""
    names = "minatar", "fast", "pixels", "mine"
    study = {"pqn": {"envs": "pong", "seeds": 0, "methods": "PQN:S"}}
    params = {"study": "mine", "studies": dict.fromkeys(names, study)}
    Path("params.yaml").write_text(json.dumps(params))
    return {n: make_study(Path("results", n), runs=[run("A", "pong", 0, 1)]) for n in names}


@pytest.mark.parametrize("part", ["atari", "grid", "pixels"])
def test_a_notebook_refuses_another_studys_folder_and_a_study_without_results(studies, part):
    before = files("results")
    with pytest.raises(UserError, match="results/mine holds the results of the study mine"):
        report(part, out="results/mine")
    with pytest.raises(
        UserError, match=r"^results/new has no results; run `laprl study new` first$"
    ):
        report(part, study="new")
    assert files("results") == before


def test_the_command_refuses_another_studys_folder(studies):
    before = files("results")
    for source in (["--study", "minatar"], ["--scores", "results/mine/scores.csv"]):
        assert "of the study mine" in refusal("report", *source, "--out", "results/mine")
    assert files("results") == before


def test_a_studys_report_is_kept_anywhere_but_in_the_default_folder(studies):
    for out in ("paper", "runs/report"):
        Output(out, "atari", studies["mine"]).file("first.txt", "1")
        Output(out, "atari", studies["mine"]).file("second.txt", "2")
    for other in (studies["minatar"], None):
        with pytest.raises(UserError, match="of the study mine"):
            Output("paper", "atari", other)
    assert len(list(Path("paper").glob("*.txt"))) == 2

    Path("runs/report/own.txt").write_text("the user's")
    output = Output("runs/report", "atari", studies["minatar"])
    with pytest.raises(UserError, match="is from no report"):
        output.file("own.txt", "the report's")
    assert [path.name for path in Path("runs/report").glob("*.txt")] == ["own.txt"]


def test_the_command_replaces_only_a_reports_files_and_only_if_it_succeeds(studies):
    def notebook(*lines):
        source = "\n".join(["from pathlib import Path", "out = Path(job['out'])", *lines])
        cell = {"cell_type": "code", "id": "a", "source": source, "outputs": []}
        cells = [
            cell | {"id": "p", "source": "job = {}", "metadata": {"tags": ["parameters"]}},
            cell | {"metadata": {}},
        ]
        about = {"metadata": {"language_info": {"name": "python"}}, "nbformat": 4}
        cells = [cell | {"execution_count": None} for cell in cells]
        source = json.dumps({"cells": cells, "nbformat_minor": 5, **about})
        Path("notebooks/report_grid.ipynb").write_text(source)

    # A report of an earlier release, which kept no list of its files.
    folder, command = studies["mine"], ("report", "--study", "mine", "--part", "grid")
    (folder / "tables/grid").mkdir(parents=True)
    Path("notebooks").mkdir()
    for name in ("first.txt", "own.txt"):
        (folder / name).write_text("old")
    before = files(folder)

    notebook("(out / 'first.txt').write_text('new')", "1 / 0")
    assert "ZeroDivisionError" in refusal(*command)
    after = files(folder)
    assert after.pop(folder / "failed.report_grid.executed.ipynb")
    assert after == before

    notebook("(out / 'first.txt').write_text('new')")
    laprl(*command)
    assert (folder / "first.txt").read_text() == "new"
    notebook("(out / 'scores.csv').touch()")
    assert "scores.csv is from no report" in refusal(*command)
    notebook("(out / 'second.txt').touch()")
    laprl(*command)
    assert {path.name for path in folder.glob("*.txt")} == {"own.txt", "second.txt"}


def test_names_stay_text_in_every_format():
    frame = pd.DataFrame({"=x": ["a_b&c%$|", "1.10"], "y": [-0.5, 2]})
    Output(".", "atari").table(frame, "t.1", "100%")
    csv, markdown, latex = (Path(f"tables/atari/t.1.{kind}") for kind in ("csv", "md", "tex"))
    assert csv.read_text() == "'=x,y\na_b&c%$|,-0.5\n1.10,2\n"
    assert r"| a\_b\&c%\$\| |" in markdown.read_text()
    assert "| 1.10 | 2 |" in text(markdown)
    assert r"a\_b\&c\%\$\textbar{} & -0.5 \\" in latex.read_text()
    assert r"\caption{100\%}" in latex.read_text()
