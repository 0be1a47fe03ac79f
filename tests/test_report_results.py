"""What a report makes of a study's rows: stalls, versions, shared runs and references."""

from pathlib import Path

import pytest
from report_studies import make_study, run

from laprl.report.atari_data import load_results
from laprl.report.grid_data import GridResults

ROOT = Path(__file__).parents[1]
STUDIES = [*ROOT.glob("results/*/study.json"), *ROOT.glob("tests/released/*/*/*/old/study.json")]
OLD, NEW = (f"python 3.11.7; torch {version}" for version in ("2.12.0", "2.13.0"))


@pytest.mark.parametrize(
    ("game", "games", "stalled", "counted"),
    [
        ("tennis", [0, 0], [0, 0], [-23.8, -23.8]),
        ("tennis", [20, -10, 1, -2], [1, -2], [20, -10, -23.8, -23.8]),
        ("tennis", [0, 0], [], [0, 0]),  # Long games that were level when they were cut.
        ("skiing", [-30_000, -9000], [-30_000], [-30_000, -9000]),  # It is below random already.
        ("breakout", [400, 300], [], [400, 300]),
        ("breakout", [400, 300], [300], [400, 1.7]),
        ("breakout", [0, 0], [0, 0], [0, 0]),
        ("minatar:seaquest", [9, 5], [5], [9, 0.1]),
        ("Own-v0", [0, 0], [0, 0], [0, 0]),
    ],
)
def test_a_stall_earns_no_more_than_random_play(tmp_path, game, games, stalled, counted):
    counts = {"episodes": len(games), "capped": len(stalled) or 2, "stalled": len(stalled)}
    row = run("A", game, 0, sum(games) / len(games), **counts, stalled_points=sum(stalled))
    results = load_results(study=make_study(tmp_path, runs=[run("A", "pong", 0, 3), row]))
    assert list(results.scores.score) == pytest.approx([3, sum(counted) / len(counted)])
    notes = " ".join(results.notes())
    assert ("count as random play" in notes) == (counted != games)
    assert ("with the points they had then" in notes) == (counted == games)
    assert ("Stalled" in results.caption(results.scores)) == (counted != games)


@pytest.mark.parametrize("later", [[], [run("B", "pong", 0, 1, stalled=0, stalled_points=0)]])
def test_a_row_of_an_earlier_release_stalled_if_every_game_was_cut_at_no_points(tmp_path, later):
    runs = [(10, 0), (9, 0), (10, 5)]
    rows = [run("'=A", "tennis", i, score, capped=capped) for i, (capped, score) in enumerate(runs)]
    make_study(tmp_path, runs=rows + later)
    for results in (load_results(study=tmp_path), load_results(tmp_path / "scores.csv")):
        assert list(results.scores.score[:3]) == pytest.approx([-23.8, 0, 5])


def test_runs_of_different_hardware_are_counted_where_they_are_shown_together(tmp_path):
    machines = ["AMD EPYC", "Xeon", "Xeon", ""]
    runs = [run("A", "pong", seed, 1, hardware=name) for seed, name in enumerate(machines)]
    results = load_results(study=make_study(tmp_path, runs=runs))
    said = "Runs differ in hardware: Xeon (2), AMD EPYC (1)."
    assert said in results.notes()
    assert said in results.aggregate_caption()
    assert "hardware" not in results.caption(results.scores[1:])


def test_runs_of_different_versions_are_said_to_differ_in_those_packages_only(tmp_path):
    runs = [run("A", "pong", 0, 1, versions=OLD), run("A", "pong", 1, 1, versions=NEW)]
    runs += [run("B", "pong", 0, 1, versions=f"{NEW}; ale-py 0.12.1"), run("C", "pong", 0, 1)]
    shapley = [{"method": "B", "game": "pong", "seed": 0, "branch": "td", "versions": OLD}]
    results = load_results(study=make_study(tmp_path, runs=runs, shapley=shapley))
    said = "Runs differ in versions: torch 2.12.0 and 2.13.0."
    assert said in results.notes()
    assert sum("not recorded" in note for note in results.notes()) == 1
    assert f"{said} Versions are not recorded for 1 of 4 runs." in results.aggregate_caption()
    assert said in results.caption(results.shapley)
    for alike in (results.scores[1:3], results.scores[3:]):
        assert "ersions" not in results.caption(alike)


def test_labels_of_one_run_are_said_to_be_one_run(tmp_path):
    ids = {"A": "1e10", "B": "1e10", "C": "10000000000", "D": "", "E": ""}
    runs = [run(method, "pong", 0, 1, id=id) for method, id in ids.items()]
    results = load_results(study=make_study(tmp_path, runs=runs))
    (said,) = results.notes()
    assert said.startswith("A and B are one run")
    assert said in results.aggregate_caption()


def test_stale_runs_are_named_by_seed_unless_all_are_stale(tmp_path):
    for marks, said in {(0, 1): "A on pong, seed 1", (1, 1): "every run of A"}.items():
        runs = [run("A", "pong", seed, 1, stale=mark) for seed, mark in enumerate(marks)]
        results = load_results(study=make_study(tmp_path, runs=runs))
        assert results.notes() == [f"Stale: {said}."]
        assert f"Stale: {sum(marks)} of 2 runs" in results.aggregate_caption()


def test_a_studys_own_references_are_used_and_never_called_human(elsewhere):
    folder = make_study(Path("results/s"), runs=[run("A", "Own-v0", 0, 30), run("A", "pong", 0, 0)])
    assert load_results(study=folder).scale == "Human-normalised score"
    Path("mine.csv").write_text("game,random,human\nOwn-v0,10,50\nPnog,0,1\n")
    Path("params.yaml").write_text("studies: {s: {report: {references: mine.csv}}}")
    results = load_results(study=folder)
    assert results.normalised.score[0] == 0.5
    words = " ".join([results.scale, results.aggregate_caption(), *results.notes()])
    assert "10 points count as 0, and 50 as 1" in words
    assert "References are given for Pnog, with no scores" in words
    assert "human" not in words.lower()


@pytest.mark.parametrize("record", STUDIES, ids=lambda path: path.parent.name)
def test_stored_tables_open_whole(record):
    def rows(name):
        return len(record.with_name(f"{name}.csv").read_text("utf-8").splitlines()) - 1

    results, grid = load_results(study=record.parent), GridResults.read(record.parent)
    tables = {name: getattr(results, name) for name in ("scores", "runs", "curves", "shapley")}
    tables |= {f"grid_{name}": getattr(grid, name) for name in ("runs", "curves", "vectors")}
    assert {name: len(table) for name, table in tables.items()} == {n: rows(n) for n in tables}
    unmarked = "stale" not in record.with_name("runs.csv").read_text("utf-8").partition("\n")[0]
    if unmarked and len(results.runs):
        assert any(note.startswith("Stale") for note in results.notes())
