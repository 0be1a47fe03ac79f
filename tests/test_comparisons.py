"""Planned comparisons: their intervals, their pairing, and their labels."""

import numpy as np
import pytest
from report_studies import make_study, run
from scipy.stats import ttest_ind, ttest_rel

from laprl.report.atari_data import load_results
from laprl.report.comparisons import GAP, MEAN, differences, shown_differences
from laprl.report.intervals import stratified_t_interval, t_interval
from laprl.settings.errors import UserError
from laprl.studies.params import Study
from laprl.studies.plan import plan


@pytest.fixture
def compare(tmp_path):
    """Scores on the games a and b are normalised already. Other games have no references."""

    def compare(runs, **comparisons):
        (references := tmp_path / "own.csv").write_text("game,random,human\na,0,1\nb,0,1")
        folder = make_study(tmp_path, {"comparisons": comparisons}, runs=runs)
        return differences(load_results(study=folder, references=references))

    return compare


def test_two_strata_give_half_of_welchs_interval_and_one_gives_students():
    first, second = np.array([1.0, 3.0]), np.array([0.0, 1.0, 8.0])
    welch = ttest_ind(first, -second, equal_var=False).confidence_interval()
    assert stratified_t_interval([first, second]) == pytest.approx([2.5, *np.divide(welch, 2)])
    assert stratified_t_interval([second]) == pytest.approx(t_interval(second))
    assert np.isnan(stratified_t_interval([first, [1.0]])[1:]).all()
    assert stratified_t_interval([[1, 1], [3, 3]]) == (2, 2, 2)


def test_sides_are_averaged_and_paired_and_games_count_equally(compare):
    scores = {
        ("a", 0): (1.5, 0.5, 1.5),
        ("a", 1): (0.5, 0.25, 0.25),
        ("a", 2): (9.0, None, 0.0),
        ("b", 0): (0.0, 1.0, 1.0),
    }
    runs = [run(m, *k, s) for k, three in scores.items() for m, s in zip("xyz", three, strict=True)]
    asked = {"gain": {"of": ["x"], "minus": ["y", "z"]}, "unrun": {"of": ["x"], "minus": ["w"]}}
    table, (note,) = compare(runs, **asked)
    table = table.set_index("quantity")
    assert table["value"].to_dict() == {MEAN: -0.3125, GAP: 0.375, "a": 0.375, "b": -1}
    assert table["pairs"].tolist() == [3, 3, 2, 1]
    assert table.loc["a", "high"] == pytest.approx(0.375 + 12.706205 * 0.125)
    assert "unrun is left out" in note


def test_with_nothing_to_subtract_a_method_is_compared_with_random_play(compare):
    runs = [run("x", "a", 0, 0.5), run("x", "a", 1, 1.5), run("x", "Own-v0", 0, 7)]
    table, (note,) = compare(runs, learns={"of": ["x"], "minus": []})
    assert table.set_index("quantity")["value"].to_dict() == {MEAN: 1, GAP: -0.75, "a": 1}
    assert table["high"][0] == pytest.approx(1 + 12.706205 * 0.5)
    assert "needs random play's score" in note


def test_a_game_without_references_is_compared_in_raw_points_and_enters_no_mean(compare):
    scores = {"x": [500, 320, 410], "y": [480, 250, 400]}
    runs = [run(m, "Own-v0", seed, s) for m in scores for seed, s in enumerate(scores[m])]
    runs += [run("x", "a", 0, 0.75), run("y", "a", 0, 0.5)]
    table, _ = compare(runs, gain={"of": ["x"], "minus": ["y"]})
    assert list(shown_differences(table))[2:] == [MEAN, GAP, "a", "Own-v0 (raw points)"]
    assert list(table["value"]) == pytest.approx([0.25, -0.25, 0.25, 100 / 3])
    expected = ttest_rel(scores["x"], scores["y"]).confidence_interval()
    assert list(table[["low", "high"]].iloc[-1]) == pytest.approx(expected)


def test_one_run_under_two_labels_gives_no_difference_of_zero(compare):
    ids = {"x": "same", "y": "same", "z": "other"}
    runs = [run(m, "a", seed, seed, id=f"{id}{seed}") for m, id in ids.items() for seed in (0, 1)]
    sides = {"twins": ["y"], "equal": ["z"], "partly": ["y", "z"]}
    table, _ = compare(runs, **{name: {"of": ["x"], "minus": m} for name, m in sides.items()})
    assert table.query("comparison == 'twins'")[["value", "low", "high"]].isna().all(axis=None)
    assert shown_differences(table)[[MEAN, "note"]].fillna("").to_numpy().tolist() == [
        ["", "both sides are one run"],
        ["+0.000 ± 0.000", ""],
        ["+0.000 ± 0.000", "a run is on both sides"],
    ]


def test_labels_are_respelt_and_checked_before_any_work():
    def study(label):
        pqn = {"envs": "pong", "seeds": 0, "methods": "PQN:S", "variants": {"Slow": {"lr": 1e-5}}}
        named = {"comparisons": {"gain": {"of": label, "minus": "pqn:s"}}}
        return Study.parse({"pqn": pqn | named})

    sides = {"of": ["F:SA-UNI (Slow)"], "minus": ["PQN:S"]}
    assert study("f:sa-uni (slow)").pqn.compared() == {"gain": sides}
    with pytest.raises(UserError, match=r"did you mean 'F:SA-UNI \(Slow\)'"):
        plan("test", study("F:SA-UNI"))
