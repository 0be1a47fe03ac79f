"""The README's figures, the list of studies and the gallery agree with what is committed."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from scipy.stats import ttest_rel

from laprl import load_run
from laprl.build.pqn import make_envs

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
STUDIES = sorted({path.parent.name for path in RESULTS.glob("*/study.json")} - {"quick"})


def table(study, name="runs"):
    return pd.read_csv(RESULTS / study / f"{name}.csv")


def shares_of_pqn(column, distractors):
    """In the room, and then in the maze."""
    means = table("distractors").groupby(["method", "game"]).score.mean()
    ours, pqn = (means[f"{name} (world.distractors={distractors})"] for name in (column, "PQN"))
    return "{:.0%} and {:.0%}".format(*(ours / pqn).sort_index(ascending=False))


def new_mazes():
    """The mean scores in the two mazes, and their shares of PQN's, by agent and budget."""
    runs = table("distractors-mazes")
    runs["agent"] = runs.method.str.partition(" (")[0]
    means = runs.pivot_table("score", ["agent", "steps"], "game")
    return means, means.div(means.loc["PQN"], level="steps")


def coverage(walker):
    cells = json.loads((RESULTS / "tutorials/eigenoptions.ipynb").read_text())["cells"]
    outputs = json.dumps([cell.get("outputs") for cell in cells])
    return float(re.search(rf"\(200, {walker}\) +([\d.]+)", outputs)[1])


def test_every_figure_in_the_readmes_findings_comes_from_the_tables():
    online, pictures = table("generated", "grid_runs"), table("pixels", "grid_runs")
    pictures = pictures.query("experiment == 'generated' and variant == 'Rayleigh'")
    pong = table("pong-long").set_index("method").score
    _, shares = new_mazes()
    assert online.train_seconds.max() < 90
    phrases = [
        f"reaches {shares_of_pqn('L, Rayleigh', 'fast')} of the usual agent's score",
        "reaches only {:.0%} and {:.0%},".format(*shares.loc["L, Rayleigh", 256_000]),
        "but {:.0%} and {:.0%} if".format(*shares.loc["L, Rayleigh, settled", 256_000]),
        f"is {online.cosine.mean():.2f} while the policy changes, in under 90 s a run",
        f"under a random policy, it is {pictures.cosine.mean():.3f}",
        f"with a score of {pong['L:S-BP (ALLO)']:.1f}",
        f"one on untrained features scores {pong['L:S-BP (control)']:.1f}",
        f"covers {coverage('learned options'):.0%} of a four-room map in 200 steps",
        f"against {coverage('random walk'):.0%} without them",
        "runs of 50M steps",
    ]
    text = (ROOT / "README.md").read_text("utf-8").split("\n## ")[1]
    for phrase in phrases:
        assert phrase in text
        text = text.replace(phrase, "")
    assert not re.findall(r".{0,20}\d.{0,20}", text)


def test_the_manuals_account_of_the_new_mazes_comes_from_the_table():
    page = (ROOT / "docs/when.md").read_text("utf-8")
    means, shares = new_mazes()
    assert len(means) == 8
    for agent, steps in means.index:
        pairs = zip(means.loc[agent, steps], shares.loc[agent, steps], strict=True)
        cells = " | ".join(f"{mean:.1f} ({share:.0%})" for mean, share in pairs)
        assert f"| {agent} | {steps:,} | {cells} |" in page
    scores = table("distractors-mazes").set_index(["steps", "game", "seed"]).sort_index()
    settled = scores.score[scores.method.str.startswith("L, Rayleigh, settled (")]
    online = scores.score[scores.method.str.startswith("L, Rayleigh (")]
    assert (settled > online).all()
    assert f"beats the online one in all {len(settled)} pairs" in page


@pytest.mark.parametrize(
    ("method", "row"),
    [
        ("PQN:S", "PQN:S"),
        ("L:S-BP (ALLO, online)", "ALLO, online"),
        ("L:S-BP (ALLO, settled)", "ALLO, settled"),
        ("L:S-BP (Rayleigh, settled)", "Rayleigh, settled"),
        ("L:S-BP (Band, settled)", "Band, settled"),
        ("L:S-BP (control)", "The control"),
    ],
)
def test_the_manual_shows_every_seeds_score_on_atari(method, row):
    page = (ROOT / "docs/when.md").read_text("utf-8").split("\n## On Atari")[1]
    cells = re.search(rf"^\| {row}[^|]*\|(.*)\|$", page, re.MULTILINE)[1].split("|")
    runs = table("atari").sort_values("seed")
    for game, cell in zip(("pong", "breakout", "kung_fu_master"), cells, strict=True):
        shown = [float(score) for score in cell.replace("−", "-").replace(",", "").split(";")]
        assert shown == list(runs[(runs.method == method) & (runs.game == game)].score)


def test_the_manuals_table_of_step_sizes_on_atari_comes_from_the_results():
    page = (ROOT / "docs/when.md").read_text("utf-8")
    runs = table("atari-tuning")
    named = runs.method.str.extract(r"^(?:L:S-BP \()?(?P<agent>.+?)(?:, | \()lr=(?P<lr>.+)\)$")
    agents = runs.join(named.astype({"lr": float})).sort_values("lr").groupby("agent")
    assert len(agents) == 6
    for agent, rows in agents:
        cells = " | ".join(f"{r.score:,.0f} ({r.train_score:,.0f})" for r in rows.itertuples())
        assert f" {agent} | {cells} |" in page


def test_the_manuals_table_of_tuned_agents_on_atari_comes_from_the_results():
    page = (ROOT / "docs/when.md").read_text("utf-8").replace("−", "-")
    scores = table("atari-tuned").pivot(index="seed", columns="method", values="score")
    control = scores.pop("L:S-BP (control)")
    assert scores.shape == (5, 4) and f"| The control | {control.mean():,.0f} |" in page
    for method, own in scores.items():
        low, high = ttest_rel(own, control).confidence_interval()
        difference = f"{(high + low) / 2:+.0f} ± {(high - low) / 2:.0f}"
        agent, leads = method.removeprefix("L:S-BP (").removesuffix(")"), (own > control).sum()
        assert f"| {agent} | {own.mean():,.0f} | {difference} | {leads} of 5 |" in page
        assert low < 0 < high
    tuning = table("atari-tuning")
    assert control.min() > tuning[tuning.method.str.contains("control")].score.max()


def test_the_stated_shares_of_pqns_score_on_atari_come_from_the_table():
    means = table("atari").pivot_table("score", "method", "game")[["breakout", "kung_fu_master"]]
    shares = means / means.loc["PQN:S"]
    verdict = "has {:.0%} of PQN:S's score in Breakout and {:.0%} in KungFuMaster"
    page = (ROOT / "docs/results.md").read_text("utf-8")
    assert verdict.format(*shares.loc["L:S-BP (ALLO, online)"]) in page
    assert "both average under half" in (ROOT / "README.md").read_text("utf-8")
    assert shares.loc[["L:S-BP (ALLO, online)", "L:S-BP (control)"]].max(axis=None) < 0.5


@pytest.mark.parametrize(
    ("method", "branch"), [("F:SA-UNI", "ALLO"), ("F:SA-UNI (with control)", "Untrained")]
)
def test_the_manuals_tables_of_fusion_in_pong_come_from_the_results(method, branch):
    row = table("pong").set_index("method").loc[method]
    shapley = table("pong", "shapley").set_index(["method", "branch"]).mean_abs[method]
    curve = table("pong", "curves").query("method == @method and game_score > 0")
    page = (ROOT / "docs/results.md").read_text("utf-8")
    starts = round(curve.step.min(), -4)
    assert f"| {method} | {starts:,} | {row.train_score:.1f} | {row.score:.1f} |" in page
    ranks = f"{row.untrained_rank:.0f}, {row.fresh_rank:.0f}"
    roughness = f"{row.untrained_roughness:.2f}, {row.fresh_roughness:.2f}"
    assert (
        f"| {branch} | {ranks} | {roughness} | {shapley.td:.2g} | {shapley.laplacian:.2g} |" in page
    )


@pytest.mark.parametrize("study", STUDIES)
def test_the_list_of_studies_has_each_ones_cost_and_marks_the_stale(study):
    rows = pd.concat(t for name in ("runs", "grid_runs") if len(t := table(study, name)))
    mark = " †" if "stale" not in rows or rows.stale.any() else ""
    seconds = rows.train_seconds.drop_duplicates()  # Two experiments may share a run.
    line = rf"^\| `{study}`{mark} \|.* \| {len(seconds)} \| {seconds.sum() / 60:.0f} \|$"
    assert re.search(line, (RESULTS / "README.md").read_text("utf-8"), re.MULTILINE)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git repository")
def test_git_tracks_the_drawn_files_that_a_page_shows_and_no_others():
    pages = [ROOT / "README.md", RESULTS / "README.md", *ROOT.glob("docs/*.md")]
    shown = {
        (page.parent / name).resolve().relative_to(ROOT.resolve()).as_posix()
        for page in pages
        for name in re.findall(r"\]\(([^)]*/(?:figures|tables)/[^)]*)\)", page.read_text("utf-8"))
    }
    drawn = run("git", "ls-files", "--cached", "--ignored", "--exclude-standard", cwd=ROOT)
    assert set(drawn.splitlines()) == shown


def test_the_gallerys_maze_features_open_without_trust_and_change_slowly():
    finished = load_run(RESULTS / "gallery/maze-11x13-0-features")
    envs = make_envs(finished.settings, 512)
    before = finished.features(envs.reset(np.arange(512)))
    after = finished.features(envs.step(np.arange(512) % 4).observation)
    assert (after - before).square().mean() / (2 * before.square().mean()) < 0.15  # Noise gives 1.


def test_the_gallerys_pong_agent_opens_without_trust_and_is_the_one_in_the_table():
    finished = load_run(RESULTS / "gallery/pong")
    row = table("pong-long").set_index("method").loc["L:S-BP (ALLO)"]
    assert (finished.summary["id"], finished.summary["score"]) == (row["id"], row["score"])
    assert finished.play(seed=0, max_steps=700).score > 0  # Random play is 15 behind by then.
