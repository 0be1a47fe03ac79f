"""Programs and stored data from commit d202048 keep working. See released/README.md."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import laprl, refusal, run, summary

from laprl import AGDO, ALLO, LaplacianLearner, temporal_pairs
from laprl.report.atari_data import load_results
from laprl.report.grid_data import GridResults
from laprl.runs import store
from laprl.runs.finished import load_run
from laprl.settings.resolve import resolve_pqn
from laprl.settings.stored import as_run, same_settings
from laprl.studies import project

RELEASED = Path(__file__).parent / "released" / "d202048"
OLD = RELEASED / "project" / "results" / "old"
(FINISHED,) = OLD.glob("runs/pqn/*/*/seed0-*")


def test_finished_runs_open_whole():
    finished = load_run(FINISHED)
    assert (finished.summary, len(finished.metrics)) == (summary(FINISHED), 20)
    assert finished.play(seed=3).score == 11  # As under that release.
    pictures = load_run(RELEASED / "picture")
    assert pictures.network.laplacian.encoder[0][0].in_features == 8 * 8 * 3


def test_a_setting_that_a_run_lacks_behaves_as_it_did():
    values = store.read_record(RELEASED / "atari_config.json")["settings"]
    assert not as_run(values).atari.fire
    command = {"env": "breakout", "steps": 512, "evaluation.max_steps": 25}
    assert same_settings(values, resolve_pqn(command))
    assert not same_settings(values, resolve_pqn(command, {"atari.sticky": 0.25}))


def test_tables_open_whole_and_as_stale():
    results, grids = load_results(study=OLD), GridResults.read(OLD)
    assert (len(results.scores), len(results.curves), len(results.shapley)) == (1, 20, 2)
    assert (len(grids.runs), len(grids.curves), len(grids.vectors)) == (1, 20, 13)
    assert "Stale: 1 of 1" in results.caption(results.scores)
    assert "Stale: 1 of 1" in grids.caption()


def test_a_released_folder_resumes_its_checkpoints_with_its_own_notebooks(tmp_path):
    folder = Path(shutil.copytree(RELEASED / "project", tmp_path / "project"))
    for name, text in project.DVC_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    params = (folder / "params.yaml").read_text()
    (folder / "params.yaml").write_text(params + "    keep_stale: true\n")
    run("dvc", "repro", "report_atari", "report_grid", cwd=folder)

    results = folder / "results" / "old"
    for kind, table in {"pqn": "runs", "grid": "grid_runs"}.items():
        kept, resumed = sorted(results.glob(f"runs/{kind}/*/*/seed*"))
        assert (summary(kept)["resumes"], summary(resumed)["resumes"]) == (0, 1)
        assert len(store.read_metrics(resumed)) == 20
        now, before = (pd.read_csv(place / f"{table}.csv") for place in (results, OLD))
        pd.testing.assert_frame_equal(now[list(before)][:1], before, check_dtype=False)
        assert now.stale.tolist() == [1, 1]
    assert json.loads((resumed / "config.json").read_text())["settings"]["dual_lr"] == 1e-4
    assert pd.read_csv(results / "shapley.csv").stale.tolist() == [1] * 4
    assert "Stale: 2 of 2" in (results / "tables/atari/raw_scores.md").read_text()
    assert "Stale: 2 of 2" in (results / "tables/grid/scores.md").read_text()


def test_a_checkpoint_resumes_under_todays_notebook_only_if_asked(elsewhere):
    shutil.copytree(next(OLD.glob("runs/pqn/*/*/seed1-*")), "run")
    shutil.copy(RELEASED / "project" / "params.yaml", ".")
    command = "train", "pqn", "--env", "CartPole-v1", "--study", "old", "--out", "run", "--seed"
    assert "--keep-stale" in refusal(*command, 1)
    assert "other settings (seed)" in refusal(*command, 2, "--keep-stale")
    assert "resumed under its own settings" in laprl(*command, 1, "--keep-stale")
    assert summary(Path("run"))["resumes"] == 1
    assert "is kept" in laprl(*command, 1, "--keep-stale")


def test_rows_without_their_runs_match_by_label(elsewhere):
    shutil.copytree(OLD, "results/old", ignore=shutil.ignore_patterns("runs"))
    shutil.copy(RELEASED / "project" / "params.yaml", ".")
    output = laprl("study", "old", "--keep-stale", "--only", "seed 0")
    assert "lacks 3 runs, counting 1 for Shapley values; 3 runs are marked stale" in output
    for path in OLD.glob("*.csv"):
        before, now = (pd.read_csv(file, dtype=str) for file in (path, f"results/old/{path.name}"))
        pd.testing.assert_frame_equal(now[list(before)], before)


@pytest.mark.parametrize(
    ("name", "objective", "lr"), [("automatic", AGDO, None), ("fixed", ALLO, 1e-2)]
)
def test_a_learner_goes_on_from_its_state(name, objective, lr):
    stored = torch.load(RELEASED / "learners.pt", weights_only=True)[name]
    learner = LaplacianLearner(torch.nn.Embedding(10, 3), objective(3), lr=lr)
    learner.load_state_dict(stored["state"])
    torch.testing.assert_close(learner.features(np.arange(10)), stored["features"])
    torch.testing.assert_close(learner.eigenvalues(), stored["eigenvalues"])
    walks = np.random.default_rng(0).choice([-1, 1], (32, 8)).cumsum(0) % 10
    for _ in range(5):
        learner.update(temporal_pairs(walks, np.zeros((32, 8), bool)))
    later = learner.encode(np.arange(10))
    torch.testing.assert_close(later, stored["five updates later"], rtol=1e-4, atol=1e-4)
