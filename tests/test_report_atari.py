"""The report notebook's code, run on small studies whose answers are known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_cells
from matplotlib.colors import to_rgb
from PIL import Image

from laprl.report.atari_data import load_results
from laprl.report.style import COLUMN, PAGE, looks
from laprl.report.tables import write_table

NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "report_atari.ipynb"
ODD = r"=_a & 5% $\b$|c"
SWEEPS = [
    {"method": name, "line": "x", "setting": "lr", "at": at}
    for name, at in (("PQN:S", 0.1), (ODD, 10))
]
HEADERS = {
    "scores": "method,game,seed,score",
    "runs": "method,game,seed,steps,score,episodes,capped,"
    "untrained_rank,fresh_rank,untrained_roughness,fresh_roughness",
    "curves": "method,game,seed,step,game_score,td_loss,effective_rank,cosine,subspace",
    "shapley": "method,game,seed,branch,mean,mean_abs,std,episodes,steps",
}


def report(**job):
    return run_cells(NOTEBOOK, {"resamples": 20, "improvement_resamples": 20, **job})


def make_study(folder, about, **tables):
    for name, header in HEADERS.items():
        frame = pd.DataFrame(tables.get(name, []), columns=header.split(","))
        frame.to_csv(folder / f"{name}.csv", index=False)
    (folder / "study.json").write_text(json.dumps({"format": 1, "study": "test", **about}))
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Pong's random and human scores are -20.7 and 14.6; only one method has Breakout."""
    scores = [
        ("PQN:S", "pong", 0, -20.7),
        ("PQN:S", "pong", 1, 14.6),
        ("PQN:S", "breakout", 0, 30.5),
        ("PQN:S", "Own-v0", 0, 10),
        ("PQN:S", "Own-v0", 1, 20),
        (ODD, "pong", 0, 14.6),
        (ODD, "pong", 1, 14.6),
        (ODD, "pong", 2, 49.9),
    ]
    folder = make_study(
        tmp_path_factory.mktemp("study"),
        {"note": "Too short.", "missing": ["odd breakout 0"], "sweeps": SWEEPS}
        | {"comparisons": {ODD: {"of": [ODD], "minus": ["PQN:S"]}}},
        scores=scores,
        runs=[
            (*row[:3], 8192, row[3], 4, int(row[1] == "breakout"))
            + ((5, 10 + row[2], 0.9, 0.25) if row[0] == ODD else (None,) * 4)
            for row in scores
        ],
        curves=[
            (*row[:3], step, score, 0.1, None, *[0.5 if row[0] == ODD else None] * 2)
            for row in scores
            for step, score in ((4096, None), (8192, row[3]))
        ],
        shapley=[
            (ODD, "pong", seed, branch, sign * seed, seed + 1, 1, 4, 100)
            for seed in range(3)
            for branch, sign in (("td", 1), ("laplacian", -1))
        ],
    )
    report(study=folder, out=folder)
    return folder


def test_aggregates_use_common_games_and_every_seed(study):
    estimates = pd.read_csv(study / "aggregate.csv")
    assert list(estimates) == ["method", "metric", "value", "low", "high"]
    means = estimates.query("metric == 'mean'").set_index("method")["value"]
    assert means.to_dict() == pytest.approx({"PQN:S": 0.5, "'" + ODD: 4 / 3})
    headline = json.loads((study / "headline_atari.json").read_text())
    assert headline == {"iqm": {"PQN:S": 0.5, ODD: 1.3333}}
    improvement = pd.read_csv(study / "tables/atari/improvement.csv")
    assert improvement["value"].item() == pytest.approx(5 / 6)


def test_what_is_left_out_is_said(study):
    notes, table1, aggregates = (
        (study / f"tables/atari/{name}.md").read_text(encoding="utf-8")
        for name in ("notes", "table1", "aggregates")
    )
    for words in ("odd breakout 0", "breakout is left out", "Own-v0 has no random", "1 of 4"):
        assert words in notes
    assert "| breakout | 1.00†‡ | missing |" in table1
    for words in ("8,192 steps", "2 to 3 seeds", "Too short.", "Own-v0, breakout", "Incomplete"):
        assert words in aggregates
    assert "training and Shapley runs missing: 1 " in aggregates


def test_raw_and_shapley_tables_and_every_figure(study):
    raw = pd.read_csv(study / "tables/atari/raw_scores.csv").iloc[0]
    assert (raw["value"], raw["high"]) == pytest.approx((15, 15 + 12.706205 * 5))
    shapley = pd.read_csv(study / "tables/atari/shapley.csv").set_index(["branch", "kind"])["value"]
    assert (shapley["laplacian", "signed"], shapley["laplacian", "absolute"]) == (-1, 2)
    names = {path.stem for path in (study / "figures/atari").iterdir()}
    assert names >= {"figure1_aggregates", "figure8_shapley", "bridge", "sweep_lr", "logged"}
    for name in names:
        png, pdf, caption = (
            study / f"figures/atari/{name}.{kind}" for kind in ("png", "pdf", "txt")
        )
        assert round(Image.open(png).width / 150, 2) in (COLUMN, PAGE)
        assert pdf.read_bytes().startswith(b"%PDF")
        assert "seed" in caption.read_text()
    compared = pd.read_csv(study / "tables/atari/comparisons.csv")
    assert "comparisons" in names
    assert compared["value"].tolist() == pytest.approx([0.5, -0.5, 0.5])
    swept = pd.read_csv(study / "tables/atari/sweeps.csv").query("game == 'pong'")
    assert swept[["at", "value"]].to_numpy().ravel() == pytest.approx([0.1, -3.05, 10, 79.1 / 3])


def test_features_are_tabled_for_the_methods_that_have_them(study):
    (row,) = pd.read_csv(study / "tables/atari/features.csv").itertuples()
    assert row.fresh_rank_high == pytest.approx(11 + 4.302653 / 3**0.5)
    shown = (study / "tables/atari/features.md").read_text(encoding="utf-8")
    assert "| 3 | 5.0 ± 0.0 | 11.0 ± 2.5 | 0.900 ± 0.000 | 0.250 ± 0.000 |" in shown


def test_an_empty_study_draws_the_published_results_with_the_same_bytes(tmp_path, study):
    figures = tmp_path / "figures/atari"
    report(study=make_study(tmp_path, {}), out=tmp_path)
    assert (tmp_path / "aggregate.csv").read_text() == "method,metric,value,low,high\n"
    assert json.loads((tmp_path / "headline_atari.json").read_text()) == {}
    names = {path.stem for path in figures.iterdir()}
    assert names == {"published_table1", "published_aggregates"}
    for path in figures.iterdir():
        assert path.read_bytes() == (study / "figures/atari" / path.name).read_bytes()


def test_a_comparison_without_an_interval_keeps_its_point(tmp_path):
    about = {"comparisons": {"gain": {"of": ["F:S-BP"], "minus": ["PQN:S"]}}}
    scores = [("F:S-BP", "pong", 0, 14.6), ("PQN:S", "pong", 0, 0.0)]
    report(study=make_study(tmp_path, about, scores=scores), out=tmp_path)
    pixels = np.array(Image.open(tmp_path / "figures/atari/comparisons.png"))[..., :3]
    assert (pixels == np.round(255 * np.array(to_rgb("tab:blue")))).all(2).sum() > 20


def test_a_lone_file_with_one_seed(tmp_path):
    (tmp_path / "mine.csv").write_text("method,game,seed,score\nA,Pong,0,14.6\n")
    report(scores=tmp_path / "mine.csv", out=tmp_path)
    colour = np.round(255 * np.array(to_rgb(looks(["B", "A", "PQN:S"]).color["A"])))
    for name in ("figure1_aggregates", "figure1_profiles"):  # Drawn, though it has no interval.
        pixels = np.array(Image.open(tmp_path / f"figures/atari/{name}.png"))[..., :3]
        assert (pixels == colour).all(2).sum() > 100
    assert "A,iqm,1,,\n" in (tmp_path / "aggregate.csv").read_text()
    assert "budget is not given" in (tmp_path / "tables/atari/aggregates.md").read_text()


def test_a_newer_format_and_an_unknown_baseline_are_refused(tmp_path, study):
    with pytest.raises(ValueError, match="format 2"):
        load_results(study=make_study(tmp_path, {"format": 2}))
    with pytest.raises(ValueError, match="baseline 'DQN'"):
        load_results(study=study).baseline("DQN")


def test_an_unknown_key_is_refused_with_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'resamples'"):
        report(resample=5)


def test_names_stay_text_in_every_format(tmp_path):
    write_table(pd.DataFrame({"=x": ["a_b&c%$|"], "y": [-0.5]}), tmp_path / "t.1", "100%")
    assert (tmp_path / "t.1.csv").read_text() == "'=x,y\na_b&c%$|,-0.5\n"
    assert r"| a\_b\&c%\$\| | -0.5 |" in (tmp_path / "t.1.md").read_text()
    latex = (tmp_path / "t.1.tex").read_text()
    assert r"a\_b\&c\%\$\textbar{} & -0.5 \\" in latex
    assert r"\caption{100\%}" in latex
