"""A study's tables change row by row, and reports replace only their own files."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from commands import TINY_GRID, edit_notebook, laprl, refusal, start, wait_for

from laprl.runs import sources
from laprl.studies import project
from laprl.studies.params import read_params
from laprl.studies.plan import matching, plan
from laprl.studies.tables import Tables

pytestmark = pytest.mark.usefixtures("elsewhere")
ROOT, RESULTS = Path(__file__).parents[1], Path("results/s")
TIMINGS = ["train_seconds", "peak_memory_mb", "steps_per_second"]


def write_params(folder=Path(), seeds=(0, 1), **more):
    settings = {name: value for name, value in TINY_GRID.items() if name != "map"} | more
    grid = {"seeds": seeds, "settings": settings}
    grid["experiments"] = {"e": {"maps": "GridMaze-9", "variants": {"v": {}}}}
    pqn = {"envs": "CartPole-v1", "methods": "F:S-BP", "seeds": 0, "shapley_episodes": 1}
    pqn["settings"] = {"steps": 2048, "evaluation": {"episodes": 1}}
    (folder / "params.yaml").write_text(json.dumps({"studies": {"s": {"grid": grid, "pqn": pqn}}}))


def contents(folder=RESULTS):
    frames = {path.name: pd.read_csv(path, dtype=str) for path in folder.glob("*.csv")}
    texts = {name: f.drop(columns=TIMINGS, errors="ignore").to_csv() for name, f in frames.items()}
    return texts | {"study.json": (folder / "study.json").read_text()}


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "runs" not in path.parts)
    return {path: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    write_params(folder)
    with chdir(folder):
        laprl("study", "s")
    return folder / RESULTS


@pytest.fixture
def clone(whole, elsewhere):
    """The tables without the run store."""
    write_params()
    shutil.copytree(whole, RESULTS, ignore=shutil.ignore_patterns("runs"))


def test_three_partial_launches_give_the_tables_of_one(whole):
    write_params()
    launches = {"--only=e:*seed 1": "lacks 3 runs, counting 1 for Shapley values; see"}
    launches |= {"--only=f:s-bp": "lacks 1 run; see", "--missing": "complete"}
    for (flag, outcome), trained in zip(launches.items(), (1, 2, 1), strict=True):
        assert outcome in laprl("study", "s", flag)
        assert len(list(RESULTS.rglob("summary.json"))) == trained
        shutil.rmtree(RESULTS / "runs")
    assert contents() == contents(whole)
    assert (
        "grid: 2 planned; 2 in the tables, 0 of them stale; 0 in the run store; 0 to train"
        in laprl("study", "s", "--missing", "--dry-run")
    )
    assert "of training at the pace that the tables record" in laprl("study", "s", "--dry-run")


def test_a_killed_study_leaves_every_committed_row_and_figure():
    shutil.copytree(ROOT / "results/pong", "results/pong")
    folder = Path("results/pong")
    before, launcher = files(folder), start("laprl", "study", "pong")
    wait_for(lambda: list(folder.rglob("config.json")))
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.communicate(timeout=120)
    for path, content in before.items():
        if path.parent == folder and path.suffix == ".csv" and path.stem != "aggregate":
            rows = pd.read_csv(ROOT / path, dtype=str)
            rows = rows.drop(columns="stale", errors="ignore")
            pd.testing.assert_frame_equal(pd.read_csv(path, dtype=str)[list(rows)], rows)
        elif path.name != "study.json":
            assert path.read_bytes() == content


def test_a_kill_between_two_tables_loses_no_row(whole, monkeypatch):
    write_params()
    shutil.copytree(whole, RESULTS)
    name, study = read_params(Path("params.yaml")).find("s")
    jobs, move = plan(name, study), Path.replace
    for survivors in range(8):
        left = iter(range(survivors))
        monkeypatch.setattr(Path, "replace", lambda *p, left=left: (next(left), move(*p)))
        with pytest.raises(StopIteration):
            Tables(name, study, jobs, RESULTS).update(jobs)
        assert contents() == contents(whole)


def test_launches_that_end_together_all_get_their_rows_in(whole):
    write_params()
    shutil.copytree(whole / "runs", RESULTS / "runs")
    name, study = read_params(Path("params.yaml")).find("s")
    jobs = plan(name, study)
    launchers = [Tables(name, study, jobs, RESULTS) for _ in jobs]
    with ThreadPoolExecutor(len(jobs)) as threads:
        list(threads.map(lambda tables, job: tables.update([job]), launchers, jobs))
    assert contents() == contents(whole)


@pytest.mark.usefixtures("clone")
def test_rows_of_other_code_are_kept_and_marked_and_those_of_other_settings_are_not():
    shutil.copytree(sources.TEMPLATE / "notebooks", "notebooks")
    edit_notebook(project.notebook("train_grid"), "world.reset()", "world.reset(); pass")
    assert "stale (notebooks/train_grid.ipynb changed)" in laprl("study", "s", "--dry-run")
    assert "complete; 2 runs are marked stale" in laprl("study", "s", "--keep-stale")
    assert pd.read_csv(RESULTS / "grid_runs.csv").stale.tolist() == [1, 1]
    assert pd.read_csv(RESULTS / "runs.csv").stale.tolist() == [0]
    write_params(slip=0.1)
    assert "2 of them stale; 0 in the run store; 2 to train" in laprl(
        "study", "s", "--keep-stale", "--dry-run"
    )


@pytest.mark.usefixtures("clone")
def test_rows_that_leave_the_study_are_put_aside():
    write_params(seeds=[0])
    laprl("study", "s", "--missing")
    assert pd.read_csv(RESULTS / "grid_runs.csv").stale.tolist() == [0, 1]
    laprl("study", "s", "--keep-stale")
    assert pd.read_csv(RESULTS / "grid_runs.csv").seed.tolist() == [0]
    assert pd.read_csv(next(RESULTS.glob("runs/dropped/*/grid_runs.csv"))).seed.tolist() == [1]


@pytest.mark.usefixtures("clone")
def test_a_damaged_table_is_named_before_any_work():
    with (RESULTS / "scores.csv").open("a") as table:
        table.write(">>>>>>> theirs\n")
    assert "scores.csv, line 3" in refusal("study", "s")


def test_a_pattern_takes_whole_words_where_it_can():
    jobs = plan(*read_params(project.params_file()).find("quick"))
    assert {job.keys["method"] for job in matching(jobs, "pqn:s")} == {"PQN:S"}
    assert {job.keys["method"] for job in matching(jobs, "F:*-BP")} == {"F:S-BP", "F:SA-BP"}
    assert {job.keys["game"] for job in matching(jobs, "break")} == {"breakout"}
    swept = [replace(jobs[0], label=f"e: encoder.hidden={h} on a?, seed 0") for h in ([32], [3])]
    assert [matching(swept, job.label) for job in swept] == [swept[:1], swept[1:]]
