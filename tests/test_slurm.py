"""A study on a real Slurm. `make test-slurm` starts one for it."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from commands import run, start, summary, wait_for

from laprl.runs import store

pytestmark = pytest.mark.slurm


def queue(*options):
    return run("squeue", "--noheader", "--array", "--name=laprl", "--format=%i", *options).split()


def test_a_study_survives_pre_emption_and_a_new_launcher(tmp_path):
    folder = tmp_path / "my study"
    run("laprl", "init", folder)
    slurm = {"partition": "low", "gpus": 0, "cpus": 1, "memory_gb": None, "array_size": 2}
    slurm |= {"minutes": 20, "setup": [f"echo $SLURM_JOB_ID >> {tmp_path}/started"]}
    # No periodic checkpoint falls due, so only Slurm's warning can have made one.
    settings = {"steps": 102_400, "checkpoint_seconds": 1e6, "evaluation": {"episodes": 1}}
    for name in ("odd_envs", "whitened"):  # They import from the working folder.
        shutil.copy(Path(__file__).with_name(f"{name}.py"), folder / f"my_{name}.py")
    settings["laplacian.objective"] = "my_whitened:Whitened"
    runs = {
        "envs": "my_odd_envs:LooseCartPole-v0",
        "methods": "F:S-BP",
        "seeds": [0, 1, 2],
        "shapley_episodes": 1,
    }
    params = {"study": "s", "executor": {"kind": "slurm", "slurm": slurm}}
    params["studies"] = {"s": {"pqn": runs | {"settings": settings}}}
    (folder / "params.yaml").write_text(json.dumps(params))

    first = start("laprl", "study", "s", cwd=folder)
    wait_for(lambda: sum(store.read_progress(p) > 0 for p in folder.glob("**/seed*")) == 2)
    jobs = queue()
    run("sbatch", "--partition=high", "--cpus-per-task=2", "--wrap=true", cwd=tmp_path)
    first.send_signal(signal.SIGINT)
    assert "stay in Slurm's queue" in first.communicate(timeout=60)[0]
    assert len(jobs) == 3
    assert len({job.split("_")[0] for job in jobs}) == 2  # two chunks

    assert "submitting 0 jobs; 3 are queued already" in run("dvc", "repro", "train", cwd=folder)
    trained = list(folder.glob("results/s/runs/pqn/*/*/seed*"))
    assert sorted(summary(place)["resumes"] for place in trained) == [0, 1, 1]
    for place in trained:
        assert [row["step"] for row in store.read_metrics(place)] == list(
            range(1024, 102_401, 1024)
        )
    assert len((folder / "results/s/shapley.csv").read_text().splitlines()) == 1 + 3 * 2
    started = (tmp_path / "started").read_text().split()
    assert (len(started), len(set(started))) == (5, 3)
    wait_for(lambda: not queue())
