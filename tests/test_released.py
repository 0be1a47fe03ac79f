"""What earlier releases stored (see released/README.md) opens whole, and resumes."""

import json
import shutil
from pathlib import Path

import numpy as np
import odd_envs  # noqa: F401  (A run needs no trust for a module that is imported already.)
import pandas as pd
import pytest
import torch
from commands import laprl, refusal, summary

from laprl import load_run
from laprl.report.atari_data import load_results
from laprl.report.grid_data import GridResults
from laprl.runs import store
from laprl.settings.resolve import resolve_pqn
from laprl.settings.stored import as_run, same_settings
from laprl.studies.params import read_params
from laprl.studies.plan import plan

pytestmark = pytest.mark.usefixtures("elsewhere")
RELEASED = Path(__file__).parent / "released"
FIRST, SECOND = RELEASED / "d202048", RELEASED / "b511465"
each_release = pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda path: path.name)
OLD = Path("project/results/old")


@each_release
def test_finished_runs_open_whole(release):
    for folder in (release / OLD).glob("runs/[pg]*/*/*/seed0-*"):
        finished = load_run(folder)
        assert (finished.summary, len(finished.metrics)) == (summary(folder), 20)
        assert (finished.eigenvalues().diff() > 0).all()


def test_their_networks_give_what_they_gave():
    assert load_run(next((FIRST / OLD).glob("runs/pqn/*/*/seed0-*"))).play(seed=3).score == 11
    assert load_run(FIRST / "picture").network.laplacian.encoder[0][0].in_features == 8 * 8 * 3

    edited, pinned = (
        load_run(SECOND / "edited", trust=True),
        json.loads((SECOND / "edited_values.json").read_text()),
    )
    values = edited.network(torch.tensor(pinned["observations"]))
    np.testing.assert_allclose(values.detach(), pinned["values"], atol=1e-5)
    assert edited.features(pinned["observations"]).shape == (5, 4)

    (folder,) = (SECOND / OLD).glob("runs/grid/*/*/seed0-*")
    stored = pd.read_csv(folder / "eigenvectors.csv").to_numpy()
    output = load_run(folder).network(torch.tensor(stored[:, :2] / 9 - 0.5).float())
    np.testing.assert_allclose(output.detach(), stored[:, 2:], atol=1e-5)


def test_a_setting_that_a_run_lacks_behaves_as_it_did():
    values = store.read_record(FIRST / "atari_config.json")["settings"]
    assert not as_run(values).atari.fire
    command = {"env": "breakout", "steps": 512, "evaluation.max_steps": 25}
    assert same_settings(values, resolve_pqn(command))
    assert not same_settings(values, resolve_pqn(command, {"atari.sticky": 0.25}))


@each_release
def test_tables_open_whole(release):
    results, grids = load_results(study=release / OLD), GridResults.read(release / OLD)
    assert (len(results.scores), len(results.curves), len(results.shapley)) == (1, 20, 2)
    assert (len(grids.runs), len(grids.curves), len(grids.vectors)) == (1, 20, 13)


@each_release
def test_a_study_keeps_its_runs_and_resumes_its_checkpoints(release):
    shutil.copytree(release / "project", ".", dirs_exist_ok=True)
    laprl("study", "old", "--keep-stale")
    results = Path("results/old")
    for kind, table in {"pqn": "runs", "grid": "grid_runs"}.items():
        kept, resumed = sorted(results.glob(f"runs/{kind}/*/*/seed*"))
        assert (summary(kept)["resumes"], summary(resumed)["resumes"]) == (0, 1)
        assert len(store.read_metrics(resumed)) == 20
        now, before = (pd.read_csv(place / f"{table}.csv") for place in (results, release / OLD))
        before = before.drop(columns="stale", errors="ignore")
        pd.testing.assert_frame_equal(now[list(before)][:1], before, check_dtype=False)
        assert now.stale.tolist() == [1, 1]
    assert pd.read_csv(results / "shapley.csv").stale.tolist() == [1] * 4
    assert "done: " not in laprl("study", "old", "--keep-stale")
    if release == FIRST:
        assert store.read_record(resumed / store.CONFIG)["settings"]["dual_lr"] == 1e-4
    else:
        whole = pd.read_json(release / "uninterrupted_grid_metrics.jsonl", lines=True)
        cosines = [row["cosine"] for row in store.read_metrics(resumed)]
        np.testing.assert_allclose(cosines[:8], whole.cosine[:8], rtol=1e-3)


def test_a_single_checkpoint_resumes_only_if_asked():
    shutil.copytree(next((SECOND / OLD).glob("runs/pqn/*/*/seed1-*")), "run")
    shutil.copy(SECOND / "project" / "params.yaml", ".")
    command = "train", "pqn", "--env", "CartPole-v1", "--study", "old", "--out", "run", "--seed"
    assert "--keep-stale" in refusal(*command, 1)
    assert "other settings (seed)" in refusal(*command, 2, "--keep-stale")
    assert "resumed under its own settings" in laprl(*command, 1, "--keep-stale")
    assert summary(Path("run"))["resumes"] == 1
    assert "is kept" in laprl(*command, 1, "--keep-stale")


@each_release
def test_rows_without_their_runs_stay_as_they_are(release):
    shutil.copytree(
        release / "project", ".", ignore=shutil.ignore_patterns("runs"), dirs_exist_ok=True
    )
    output = laprl("study", "old", "--keep-stale", "--only", "seed 0")
    assert "lacks 3 runs, counting 1 for Shapley values; 3 runs are marked stale" in output
    for path in (release / OLD).glob("*.csv"):
        before, now = (pd.read_csv(file, dtype=str) for file in (path, f"results/old/{path.name}"))
        before = before.drop(columns="stale", errors="ignore")
        pd.testing.assert_frame_equal(now[list(before)], before)


def test_every_study_of_the_last_release_still_plans():
    params = read_params(SECOND / "params.yaml")
    counts = {name: len(plan(*params.find(name))) for name in params.studies}
    assert (counts["quick"], counts["minatar"], counts["pixels"]) == (72, 475, 216)
