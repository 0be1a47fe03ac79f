"""The grid report: its tables' statistics, and its notebook on a small study."""

import pandas as pd
import pytest
from report_studies import make_study, report, text

from laprl.report.grid_data import CONFIGURATION, GridResults, difference_table, resolved_table
from laprl.report.summaries import bridge_table, interval_table, over_runs, shown_intervals

SCORES = ["cosine", "raw_cosine", "buffer_cosine", "subspace", "eigenvalue_error", "reward"]


def runs(**columns):
    keys = {"experiment": "online", "map": "m", "variant": "_a$b$", "seed": [0, 1, 2], "id": ""}
    about = {"preset": "fast", "agent": "uniform", "steps": 9, "updates": 3, "total_drift": 1}
    return pd.DataFrame(keys | about | dict.fromkeys(SCORES, (0.7, 0.8, 0.9)) | columns)


def test_intervals_use_students_t():
    table = interval_table(runs(), CONFIGURATION, SCORES)
    # The standard error is 0.1/√3, and t at 97.5% with two degrees of freedom is 4.303.
    assert table.cosine_high[0] == pytest.approx(0.8 + 4.303 * 0.1 / 3**0.5, abs=1e-4)
    assert shown_intervals(table).cosine[0] == "0.800 ± 0.248"


def test_differences_pair_the_seeds_that_both_variants_have():
    first, second = runs(variant="a"), runs(variant="b", seed=[2, 7, 0], cosine=[1.0, 0.0, 0.9])
    finals = pd.concat([first, second, runs(variant="alone", map="other")], ignore_index=True)
    table = difference_table(finals, pd.concat([finals, finals.assign(cosine=0.5)]))
    assert table[["variant", "minus", "seeds"]].to_numpy().tolist() == [["b", "a", 2]]
    # The differences are 0.2 and 0.1, with a standard error of 0.05; t is 12.706.
    assert shown_intervals(table).cosine[0] == "0.150 ± 0.635"
    assert table.cosine_over_training[0] == pytest.approx(0.075)


def test_the_notebook_says_which_runs_are_shared_or_of_other_versions(tmp_path):
    ids = ["i0", "i1", "i2"]
    finals = pd.concat(
        [
            runs(id=ids, versions="torch 2.12.0"),
            runs(id=ids, versions="torch 2.12.0", variant="twin"),
            runs(id=ids, versions="torch 2.13.0", variant="shared", experiment="more"),
        ]
    )
    logs = finals[[*CONFIGURATION, "seed", "cosine", "reward"]].assign(step=9)
    logs = logs.assign(drift=None, rho_min=None, grad_norm=None, effective_rank=2, mine=-1)
    sweeps = [{"experiment": "more", "variant": "shared", "line": "l", "setting": "s", "at": "x"}]
    make_study(tmp_path, {"grid_sweeps": sweeps}, grid_runs=finals, grid_curves=logs)
    report("grid", study=tmp_path, out=tmp_path)

    notes, differences = (text(tmp_path / f"tables/grid/{n}.md") for n in ("notes", "differences"))
    for words in ("torch 2.12.0 and 2.13.0", "_a$b$ and twin are one run"):
        assert words in notes
        assert words in differences
    assert "and shared" not in notes
    assert "| 3 | | | | both sides are one run |" in differences
    assert "versions" not in GridResults.read(tmp_path).caption(["online"])
    drawn = {path.stem for path in tmp_path.glob("figures/grid/*.png")}
    assert drawn >= {"figure3_online", "figure_others", "figure6_rewards", "logged_mine", "sweep_s"}


def test_resolved_vectors_are_pooled_and_not_averaged_by_run():
    # Of four vectors a run: 1, 1, 1 | 0.2, then 0.8 | 0.4, 0.4, 0.4, then | 0.5 four times.
    three = runs(cosine=[0.8, 0.5, 0.5], resolved_share=[0.75, 0.25, 0])
    (row,) = resolved_table(three.assign(resolved_cosine=[1, 0.8, None])).to_numpy()
    assert list(row[2:]) == pytest.approx([3, 4 / 12, 3.8 / 4, 3.4 / 8, 0.6])
    assert resolved_table(runs()).empty


def test_curves_are_over_the_steps_that_every_run_has():
    steps = [
        runs(step=5, cosine=[None, 1, 1]),
        runs(step=10),
        runs(step=20, cosine=[0.9, 0.9, 0.6]),
    ]
    rows = over_runs(pd.concat([*steps, runs(step=30)[:1]]), ["variant"], ["cosine"])
    expected = [10, 0.8, 0.8, 0.7, 20, 0.8, 0.9, 0.6]
    assert rows[["step", "mean", "median", "min"]].to_numpy().ravel() == pytest.approx(expected)
    assert rows.high.iloc[0] == pytest.approx(0.8 + 4.303 * 0.1 / 3**0.5, abs=1e-4)


def test_the_bridge_table_pairs_each_runs_last_cosine_with_its_score():
    keys = {"method": "L:S-BP", "game": "grid:m"}
    curves = pd.DataFrame(keys | {"seed": [0, 0, 1, 1], "step": [1, 2, 1, 2], "subspace": 1.0})
    curves["cosine"] = [0.9, 0.4, 0.1, 0.6]
    scores = pd.DataFrame(keys | {"seed": [1, 0], "score": [30, 10]})
    assert bridge_table(curves, scores)[["cosine", "score"]].to_numpy().tolist() == [[0.5, 20]]
