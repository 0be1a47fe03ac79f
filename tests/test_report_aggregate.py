"""Aggregates against hand-worked numbers, rliable's own functions and published scores."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rliable import library, metrics
from scipy import stats

from laprl.report.aggregate import aggregates, improvements, profiles
from laprl.report.atari_data import load_results
from laprl.report.intervals import t_interval
from laprl.report.scores import published_scores


def tidy(**methods):
    """Each method is a list of games, and each game a list of its runs' scores."""
    rows = [
        (method, f"game{game}", seed, float(score))
        for method, games in methods.items()
        for game, runs in enumerate(games)
        for seed, score in enumerate(runs)
    ]
    return pd.DataFrame(rows, columns=["method", "game", "seed", "score"])


def values(estimates):
    return estimates.pivot(index="method", columns="metric", values="value")


def test_five_seeds_in_every_game_give_exactly_what_rliable_gives():
    x, y = np.sort(np.random.default_rng(1).lognormal(size=(2, 5, 7)).round(1), axis=1)
    scores = tidy(X=x.T, Y=y.T)
    functions = (
        metrics.aggregate_median,
        metrics.aggregate_iqm,
        metrics.aggregate_mean,
        metrics.aggregate_optimality_gap,
    )
    np.random.seed(0)
    point, bounds = library.get_interval_estimates(
        {"X": x}, lambda runs: np.array([function(runs) for function in functions]), reps=100
    )
    ours = aggregates(scores, 100).query("method == 'X'")
    np.testing.assert_allclose(ours[["value", "low", "high"]].T, [point["X"], *bounds["X"]])

    ours = profiles(scores, 100).query("method == 'X'")
    np.random.seed(0)
    point, bounds = library.create_performance_profile({"X": x}, ours["threshold"], reps=100)
    np.testing.assert_allclose(ours[["value", "low", "high"]].T, [point["X"], *bounds["X"]])

    np.random.seed(0)
    point, bounds = library.get_interval_estimates(
        {"X": (x, y)}, metrics.probability_of_improvement, reps=20
    )
    ours = improvements(scores, "Y", 20)[["value", "low", "high"]].iloc[0]
    np.testing.assert_allclose(ours, [point["X"], *bounds["X"].ravel()])


def test_unequal_seeds_keep_every_run_and_weigh_games_equally():
    # Weights 1/6, 1/6, 1/6 and 1/2: the middle half holds 1/12 of 1, 1/6 of 2 and 1/4 of 5.
    estimates = aggregates(tidy(A=[[0, 1, 2], [5]]), 0).set_index("metric")
    expected = {"median": 3, "iqm": 10 / 3, "mean": 3, "optimality_gap": 1 / 6}
    assert estimates["value"].to_dict() == pytest.approx(expected)


def test_unequal_seeds_are_resampled_within_their_games():
    # Five draws from the first game hold 3 or more 5s with probability 5.8%, and 4 with 0.7%.
    estimates = aggregates(tidy(A=[[0, 0, 0, 0, 5], [1] * 6]), 1000).set_index("metric")
    assert list(estimates.loc["mean"][1:]) == pytest.approx([1, 0.5, 2])


def test_intervals_from_two_seeds_hold_the_truth_about_95_times_in_100():
    """The plain bootstrap's hold it about 78 times."""
    samples = np.random.default_rng(0).normal(size=(250, 5, 2))
    table = aggregates(tidy(**{f"m{i}": games for i, games in enumerate(samples)}), 250)
    covered = ((table["low"] < 0) & (table["high"] > 0)).groupby(table["metric"]).mean()
    assert covered[["mean", "iqm"]].between(0.9, 0.99).all(), covered
    assert table.query("metric == 'optimality_gap'")["low"].min() >= 0


@pytest.mark.parametrize("seeds", [3, 4])
def test_a_widened_interval_of_the_mean_is_students(seeds):
    """With equal variances, the pooled t interval is the exact one for normal scores."""
    games = stats.zscore(np.random.default_rng(0).normal(size=(8, seeds)), axis=1, ddof=1)
    half = stats.t.ppf(0.975, 8 * (seeds - 1)) / np.sqrt(8 * seeds)
    mean = aggregates(tidy(A=games), 2000).set_index("metric").loc["mean"]
    assert (mean["high"] - mean["low"]) / 2 == pytest.approx(half, rel=0.04)


def test_widened_intervals_of_probabilities_stay_between_0_and_1():
    scores = tidy(A=[[0, 2], [1, 4]], B=[[1, 3], [0, 2]])
    for table in (profiles(scores, 50), improvements(scores, "B", 50)):
        assert (table["low"].min(), table["high"].max()) == (0, 1)


def test_improvement_counts_ties_as_half_with_unequal_seeds():
    scores = tidy(A=[[1, 2, 3], [0, 0]], B=[[2], [0, 1]])
    assert improvements(scores, "B", 20)["value"].item() == pytest.approx((1 / 2 + 1 / 4) / 2)


def test_one_seed_in_any_game_gives_no_intervals():
    scores = tidy(A=[[1], [2, 3]], B=[[0, 3], [1, 4]])
    for table in (aggregates(scores, 20), profiles(scores, 20), improvements(scores, "B", 20)):
        assert list(table["low"].isna()) == list(table["method"] == "A")


def test_intervals_do_not_depend_on_row_order_or_other_methods():
    x, y = np.random.default_rng(0).normal(size=(2, 3, 4))
    alone = aggregates(tidy(X=x)[::-1], 50)
    pd.testing.assert_frame_equal(aggregates(tidy(Y=y, X=x), 50)[4:].reset_index(drop=True), alone)


def test_different_games_are_never_aggregated():
    with pytest.raises(ValueError, match="games that all of them have"):
        aggregates(tidy(A=[[1], [2]], B=[[1]]), 0)


def test_t_interval():
    half = 4.302653 / 3**0.5
    assert t_interval([1, 2, 3]) == pytest.approx((2, 2 - half, 2 + half))
    assert t_interval([7]) == pytest.approx((7, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("PQN:S", [1.937, 1.22, 18.382, 0.207]),
        ("PQN:SA-2x", [2.266, 1.74, 21.233, 0.191]),
        ("F:SA-UNI", [2.091, 1.54, 21.329, 0.145]),
    ],
)
def test_published_table(method, expected):
    found = values(aggregates(published_scores(), 100)).loc[method]
    assert list(found[["iqm", "median", "mean", "optimality_gap"]].round(3)) == expected


@pytest.mark.reference
def test_dopamine_baselines():
    folder = os.environ.get("LAPRL_REFERENCE_DATA")
    if not folder or not (path := Path(folder) / "dopamine_scores.csv").exists():
        pytest.skip("LAPRL_REFERENCE_DATA does not name a folder with dopamine_scores.csv")
    found = values(aggregates(load_results(path).common, 0)).loc[["DQN", "C51", "Rainbow", "IQN"]]
    assert list(found["iqm"].round(4)) == [0.7543, 1.2765, 1.6926, 1.7566]
    assert list(found["median"].round(4)) == [0.6535, 1.0923, 1.4724, 1.2880]
