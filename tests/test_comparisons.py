"""Planned comparisons: their intervals, their pairing, and their labels."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from laprl.report.comparisons import GAP, MEAN, differences
from laprl.report.intervals import stratified_t_interval, t_interval
from laprl.settings.errors import UserError
from laprl.studies.params import Study
from laprl.studies.plan import plan


def test_two_strata_give_half_of_welchs_interval_and_one_gives_students():
    first, second = np.array([1.0, 3.0]), np.array([0.0, 1.0, 8.0])
    welch = ttest_ind(first, -second, equal_var=False).confidence_interval()
    assert stratified_t_interval([first, second]) == pytest.approx([2.5, *np.divide(welch, 2)])
    assert stratified_t_interval([second]) == pytest.approx(t_interval(second))
    assert np.isnan(stratified_t_interval([first, [1.0]])[1:]).all()
    assert stratified_t_interval([[1, 1], [3, 3]]) == (2, 2, 2)


def test_sides_are_averaged_and_paired_and_games_count_equally():
    runs = {
        ("a", 0): (1.5, 0.5, 1.5),
        ("a", 1): (0.5, 0.25, 0.25),
        ("a", 2): (9.0, None, 0.0),
        ("b", 0): (0.0, 1.0, 1.0),
    }
    rows = [(m, *run, s) for run, three in runs.items() for m, s in zip("xyz", three, strict=True)]
    scores = pd.DataFrame(rows, columns=["method", "game", "seed", "score"]).dropna()
    asked = {"gain": {"of": ["x"], "minus": ["y", "z"]}, "unrun": {"of": ["x"], "minus": ["w"]}}
    table = differences(scores, asked).set_index("quantity")
    assert table["value"].to_dict() == {MEAN: -0.3125, GAP: 0.375, "a": 0.375, "b": -1}
    assert table["pairs"].tolist() == [3, 3, 2, 1]
    assert table.loc["a", "high"] == pytest.approx(0.375 + 12.706205 * 0.125)


def test_with_nothing_to_subtract_a_method_is_compared_with_random_play():
    pqn = {"envs": "pong", "seeds": 0, "comparisons": {"learns": {"of": "PQN:S"}}}
    scores = pd.DataFrame({"method": "PQN:S", "game": "a", "seed": [0, 1], "score": [0.5, 1.5]})
    table = differences(scores, Study.parse({"pqn": pqn}).pqn.compared()).set_index("quantity")
    assert table["value"].to_dict() == {MEAN: 1, GAP: -0.75, "a": 1}
    assert table.loc[MEAN, "high"] == pytest.approx(1 + 12.706205 * 0.5)


def test_labels_are_respelt_and_checked_before_any_work():
    def study(label):
        pqn = {"envs": "pong", "seeds": 0, "methods": "PQN:S", "variants": {"Slow": {"lr": 1e-5}}}
        named = {"comparisons": {"gain": {"of": label, "minus": "pqn:s"}}}
        return Study.parse({"pqn": pqn | named})

    sides = {"of": ["F:SA-UNI (Slow)"], "minus": ["PQN:S"]}
    assert study("f:sa-uni (slow)").pqn.compared() == {"gain": sides}
    with pytest.raises(UserError, match=r"did you mean 'F:SA-UNI \(Slow\)'"):
        plan("test", study("F:SA-UNI"))
