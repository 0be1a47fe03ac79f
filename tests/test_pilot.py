"""A pilot lends its pace to the full study."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import laprl

from laprl.launch import progress
from laprl.settings.stored import differences
from laprl.studies import pace, project
from laprl.studies.params import read_params
from laprl.studies.plan import plan
from laprl.studies.rows import table_text, tables_of

pytestmark = pytest.mark.usefixtures("elsewhere")


def write_rows(study, jobs, seconds_a_step):
    folder = project.results(study)
    folder.mkdir(parents=True)
    for table in ("runs", "grid_runs"):
        rows = [
            {**job.keys, "steps": 1000, "train_seconds": 1000 * seconds_a_step}
            for job in jobs
            if table in tables_of(job)
        ]
        (folder / f"{table}.csv").write_text(table_text(table, rows))


def column(job):
    return tuple(job.keys.get(name) for name in ("method", "experiment", "variant"))


def test_the_papers_pilot_has_its_settings_and_times_every_run_of_it():
    params = read_params(project.params_file())
    paper, pilot = (
        [job for job in plan(*params.find(name)) if job.kind != "shapley"]
        for name in ("paper", "paper-pilot")
    )
    twins = {column(job): job.settings for job in pilot}
    allowed = {"env", "map", "layout", "seed", "steps", "learning_starts"}
    for job in paper:
        assert set(differences(job.settings, twins[column(job)])) <= allowed
    assert 500 * sum(j.settings.steps for j in pilot) < sum(j.settings.steps for j in paper)

    write_rows("paper-pilot", pilot, 0.001)
    expected = {job.label: job.settings.steps / 1000 for job in paper}
    assert pace.seconds("paper", paper) == pytest.approx(expected)
    write_rows("paper", paper[:1], 0.002)  # Its own measurement replaces the pilot's.
    expected |= {job.label: 100_000 for job in paper if column(job) == column(paper[0])}
    assert pace.seconds("paper", paper) == pytest.approx(expected)


def test_a_dry_run_takes_time_and_disk_from_a_trained_pilot():
    settings = {"steps": 256, "num_envs": 8, "rollout_steps": 16, "evaluation.episodes": 1}
    pilot = {"envs": "CartPole-v1", "methods": "PQN:S", "seeds": 9, "settings": settings}
    full = pilot | {"envs": "Acrobot-v1", "seeds": list(range(10))}
    full["settings"] = settings | {"steps": 256 * 10**6, "device": "cuda"}
    params = {"studies": {"s": {"pqn": full}, "s-pilot": {"pqn": pilot}}}
    Path("params.yaml").write_text(json.dumps(params))
    assert "no pace is measured yet for 10 runs" in laprl("study", "s", "--dry-run")

    laprl("study", "s-pilot")
    (summary,) = Path().glob("results/s-pilot/runs/pqn/*/*/*/summary.json")
    each = json.loads(summary.read_text())["train_seconds"] * 10**6
    params["executor"] = {"kind": "slurm", "runs_per_gpu": 2, "slurm": {"max_jobs": 2}}
    Path("params.yaml").write_text(json.dumps(params))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # Without sbatch, a dry run does not ask Slurm.
        output = laprl("study", "s", "--dry-run")
    assert f"time: {pace.duration(10 * each)} of training" in output
    assert f"{pace.duration(2.5 * each)} with 4 at a time" in output
    assert "GB for 10 runs" in output
    assert "no pace" not in output


def test_the_time_left_allows_for_runs_of_other_lengths(monkeypatch, capsys):
    """The long run takes 20 minutes, at twice its estimate, so the two short ones will take 4."""
    kinds = {"long": "pqn", "short": "pqn", "shorter": "pqn", "analysis": "shapley"}
    jobs = [SimpleNamespace(label=name, folder=Path(name), kind=kinds[name]) for name in kinds]
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(progress, "time", clock)
    display = progress.Display(jobs, {"long": 600, "short": 90, "shorter": 30})
    clock.monotonic = lambda: 1200
    display.ended(jobs[0], "done")
    assert "[1/4 runs, about 4 min left]" in capsys.readouterr().err
