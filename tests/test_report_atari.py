"""The Atari report's notebook, run on small studies whose answers are known."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import seaborn as sns
import seaborn.objects as so
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image
from report_studies import make_study, report, run, text

from laprl.report.atari_data import load_results
from laprl.report.style import COLUMN, METHODS, PAGE, by_family, method_colours, sweep_axis
from laprl.settings.errors import UserError

ODD = r"=_a & 5% $\b$|c"
FEATURES = {"untrained_rank": 5, "untrained_roughness": 0.9, "fresh_roughness": 0.25}
REWARD_FREE = {"method": "L:S-BP (Rayleigh)", "game": "pong", "seed": 0}


def count(path, colour, columns=slice(None)):
    """How many pixels of a picture have exactly this colour."""
    pixels = np.array(Image.open(path))[:, columns, :3]
    return (pixels == np.round(255 * np.array(to_rgb(colour)))).all(2).sum()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Pong's random and human scores are -20.7 and 14.6. Only one method has Breakout."""
    runs = [
        run("PQN:S", "pong", 0, -20.7),
        run("PQN:S", "pong", 1, 14.6),
        run("PQN:S", "breakout", 0, 30.5, capped=1, stale=1),
        run("PQN:S", "Own-v0", 0, 10),
        run("PQN:S", "Own-v0", 1, 20, capped=2),
    ]
    runs += [
        run(ODD, "pong", seed, score, **FEATURES, fresh_rank=10 + seed)
        for seed, score in enumerate([14.6, 14.6, 49.9])
    ]
    curves = [
        {name: row[name] for name in ("method", "game", "seed")}
        | {"step": step, "game_score": score, "td_loss": 10 ** (-step / 1000)}
        | ({"cosine": 0.5, "subspace": 0.5} if row["method"] == ODD else {})
        for row in runs
        for step, score in ((4096, None), (8192, row["score"]))
    ]
    shapley = [
        {"method": ODD, "game": "pong", "seed": seed, "branch": branch, "episodes": 4}
        | {"mean": sign * seed, "mean_abs": seed + 1}
        for seed in range(3)
        for branch, sign in (("td", 1), ("laplacian", -1))
    ]
    sweeps = [
        {"method": name, "line": "x", "setting": "lr", "at": at}
        for name, at in (("PQN:S", 0.1), (ODD, 10))
    ]
    about = {"note": "Too short.", "missing": ["odd breakout 0"], "sweeps": sweeps}
    about["comparisons"] = {ODD: {"of": [ODD], "minus": ["PQN:S"]}}
    runs.append(REWARD_FREE | FEATURES | {"steps": 64, "fresh_rank": 7, "stale": 0})
    curves.append(REWARD_FREE | {"step": 64, "cosine": 0.9, "subspace": 0.9})
    folder = tmp_path_factory.mktemp("study")
    report(
        "atari",
        study=make_study(folder, about, runs=runs, curves=curves, shapley=shapley),
        out=folder,
    )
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
        text(study / f"tables/atari/{name}.md") for name in ("notes", "table1", "aggregates")
    )
    for words in ("odd breakout 0", "breakout is left out", "Own-v0 has no reference", "1 of 10 "):
        assert words in notes
    assert "| breakout | 1.00†‡ | missing |" in table1
    assert "widened for methods with fewer than 5 seeds" in aggregates
    for words in ("8,192 steps", "2 to 3 seeds", "Too short.", "Own-v0, breakout", "Incomplete"):
        assert words in aggregates


def test_tables_of_raw_scores_shapley_values_comparisons_and_sweeps(study):
    def table(name):
        return pd.read_csv(study / f"tables/atari/{name}.csv")

    raw = table("raw_scores").iloc[0]
    assert list(raw[["value", "high", "capped_runs"]]) == pytest.approx([15, 15 + 63.531025, 1])
    shapley = table("shapley").set_index(["branch", "kind"])["value"]
    assert (shapley["laplacian", "signed"], shapley["laplacian", "absolute"]) == (-1, 2)
    assert table("comparisons")["value"].tolist() == pytest.approx([0.5, -0.5, 0.5])
    swept = table("sweeps").query("game == 'pong'")
    assert swept[["at", "value"]].to_numpy().ravel() == pytest.approx([0.1, -3.05, 10, 79.1 / 3])


def test_every_figure_has_a_papers_width_a_pdf_and_a_caption(study):
    names = {path.stem for path in (study / "figures/atari").iterdir()}
    assert names >= {"figure1_aggregates", "figure8_shapley", "bridge", "sweep_lr", "logged"}
    assert names >= {"comparisons", "raw_scores", "learning_curves", "published_table1"}
    for name in names:
        png, pdf, txt = (study / f"figures/atari/{name}.{kind}" for kind in ("png", "pdf", "txt"))
        assert round(Image.open(png).width / 150, 2) in (COLUMN, PAGE)
        assert pdf.read_bytes().startswith(b"%PDF")
        assert "seed" in txt.read_text("utf-8")


def test_features_are_tabled_for_the_runs_that_have_them_with_or_without_a_score(study):
    shown = text(study / "tables/atari/features.md")
    assert "| 3 | 5.0 ± 0.0 | 11.0 ± 2.5 | 0.900 ± 0.000 | 0.250 ± 0.000 |" in shown
    assert "(Rayleigh) | 1 | 5.0 | 7.0 | 0.900 | 0.250 |" in shown


def test_a_study_without_scores_draws_the_published_results_with_the_same_bytes(tmp_path, study):
    runs, curves = [REWARD_FREE | {"steps": 64}], [REWARD_FREE | {"step": 64, "effective_rank": 3}]
    report("atari", study=make_study(tmp_path, runs=runs, curves=curves), out=tmp_path)
    assert (tmp_path / "aggregate.csv").read_text() == "method,metric,value,low,high\n"
    assert json.loads((tmp_path / "headline_atari.json").read_text()) == {}
    figures = tmp_path / "figures/atari"
    names = {path.stem for path in figures.iterdir()}
    assert names == {"published_table1", "published_aggregates", "diagnostics"}
    for path in figures.glob("published*"):
        assert path.read_bytes() == (study / "figures/atari" / path.name).read_bytes()


def test_a_study_off_atari_gets_raw_differences_and_nothing_of_the_paper(elsewhere):
    """Its environment's module is in the working folder, and is never imported."""
    Path("trap.py").write_text("open('sprung', 'w')")
    sys.path.insert(0, str(elsewhere))
    runs = [run("Aux", "trap:Own-v0", 0, 30), run("PQN:S", "trap:Own-v0", 0, 10)]
    about = {"comparisons": {"gain": {"of": ["Aux"], "minus": ["PQN:S"]}}}
    make_study(Path("results/own"), about, runs=runs)
    report("atari", study="own")
    out = Path("runs/report")
    assert "| gain | 1 | +20.000 |" in text(out / "tables/atari/comparisons.md")
    assert count(out / "figures/atari/comparisons.png", "tab:blue") > 20
    assert {path.stem for path in out.glob("*/atari/[a-z]*")} == {
        "comparisons",
        "raw_scores",
        "notes",
    }
    assert not any("human" in text(path).lower() for path in out.rglob("*.md"))
    load_results("results/own/scores.csv")
    assert not Path("sprung").exists()


def test_a_stall_reaches_no_table_or_headline_as_a_good_score(tmp_path):
    runs = [run("A", "tennis", seed, 0, capped=10, stalled=10, stalled_points=0) for seed in (0, 1)]
    report("atari", "Figure 1", study=make_study(tmp_path, runs=runs), out=tmp_path)
    assert "| tennis | 0.00† |" in text(tmp_path / "tables/atari/table1.md")
    assert "lowers the score from 0 to -23.8" in text(tmp_path / "tables/atari/notes.md")
    no_figures = "if len(estimates):", "if False:"
    report("atari", "Probability", no_figures, scores=tmp_path / "scores.csv", out=tmp_path / "o")
    assert json.loads((tmp_path / "o/headline_atari.json").read_text()) == {"iqm": {"A": 0}}
    assert "A,optimality_gap,1,1,1\n" in (tmp_path / "o/aggregate.csv").read_text()


@pytest.mark.parametrize(
    ("methods", "panels"),
    [
        (["a", "b", "c", "PQN:S"], {"": ["PQN:S", "a", "b", "c"]}),
        ([*"abcde", "PQN:S"], {"TD": ["PQN:S"], "Others": [*"abcde"]}),
        ([*"abcdef"], {"Others 1": [*"abcde"], "Others 2": ["f"]}),
        (
            ["F:S-BP (control)", "mine (small)", "L:S-BP (a)", "F:S-BP", "PQN:S"],
            {
                "TD": ["PQN:S"],
                "Laplacian": ["L:S-BP (a)"],
                "Fusion": ["F:S-BP", "F:S-BP (control)"],
                "Others": ["mine (small)"],
            },
        ),
    ],
)
def test_a_panel_holds_up_to_five_methods_and_every_row_is_kept(methods, panels):
    rows = by_family(pd.DataFrame({"method": methods * 2}))
    assert rows.groupby("family").method.unique().map(list).to_dict() == panels
    assert len(rows) == 2 * len(methods)


def test_a_sweep_over_long_numbers_has_tick_labels_that_do_not_overlap():
    rows, scale = sweep_axis(pd.DataFrame({"at": [256_000, 512_000], "value": [1, 2]}))
    figure = Figure(figsize=(COLUMN, 2))
    so.Plot(rows, x="at", y="value").add(so.Line()).scale(x=scale).on(figure).plot()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert len(boxes) > 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_lone_file_with_one_seed(tmp_path):
    (tmp_path / "mine.csv").write_text("method,game,seed,score\nA,Pong,0,14.6\n")
    report("atari", "Probability", scores=tmp_path / "mine.csv", out=tmp_path)
    for name in ("figure1_aggregates", "figure1_profiles"):  # Drawn, though it has no interval.
        assert count(tmp_path / f"figures/atari/{name}.png", method_colours("BA")["A"]) > 50
    assert "A,iqm,1,,\n" in (tmp_path / "aggregate.csv").read_text()
    assert "budget is not given" in text(tmp_path / "tables/atari/aggregates.md")


def test_what_a_reader_adds_to_a_plot_takes_effect_in_its_key_too(tmp_path):
    runs = [run(method, "pong", 0, score) for method, score in (("PQN:S", 0), ("F:S-BP", 9))]
    save = 'output.figure(plot, "figure1_profiles"'
    added = 'plot.scale(color="colorblind").theme({"axes.facecolor": "yellow"}).layout(size=(5, 2))'
    edit = save, save.replace("plot,", f"{added},")
    report("atari", "Probability", edit, study=make_study(tmp_path, runs=runs), out=tmp_path)
    path = tmp_path / "figures/atari/figure1_profiles.png"
    assert Image.open(path).size == (750, 300)
    assert count(path, "yellow") > 50_000
    yellow = (np.array(Image.open(path))[..., :3] == (255, 255, 0)).all(2)
    key = slice(np.flatnonzero(yellow.any(0)).max() + 5, None)
    for colour in sns.color_palette("colorblind", 2):
        assert 10 < count(path, colour, key) < count(path, colour)
    assert count(path, METHODS["F:S-BP"]) == 0


def test_bad_jobs_are_refused_in_one_line(tmp_path, study):
    for job, words in [
        ({"study": make_study(tmp_path, {"format": 99})}, "format 99"),
        ({"study": study, "baseline": "DQN"}, "baseline 'DQN'"),
        ({"study": study, "scores": study / "scores.csv"}, "not both"),
        ({"resample": 5}, "did you mean 'resamples'"),
    ]:
        with pytest.raises(UserError, match=words):
            report("atari", **job, out=tmp_path / "out")
