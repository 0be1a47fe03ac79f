"""Studies on a real Slurm, which `make test-slurm` starts. Its one node has two cores."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from commands import edit_notebook, laprl, refusal, run, start, summary, wait_for

from laprl.runs import store

pytestmark = pytest.mark.slurm
HERE = Path(__file__).absolute().parent
TINY = {"steps": 256, "num_envs": 8, "rollout_steps": 16, "evaluation": {"episodes": 1}}


@pytest.fixture(autouse=True)
def _in_a_project(elsewhere, monkeypatch):
    laprl("init", "my study")
    monkeypatch.chdir("my study")
    yield
    run("scancel", "--name=laprl")
    wait_for(lambda: not queue())


def write_study(slurm, runs_per_gpu=None, grid=None, **runs):
    slurm = {"partition": "low", "cpus": 1, "memory_gb": 2, "minutes": 20} | slurm
    runs = {"envs": "CartPole-v1", "methods": "PQN:S", "seeds": [0, 1, 2]} | runs
    runs = {"settings": TINY | {"device": "cuda"}, "shapley_episodes": 1} | runs
    params = {"study": "s", "studies": {"s": {"pqn": runs, "grid": grid}}}
    params["executor"] = {"kind": "slurm", "runs_per_gpu": runs_per_gpu, "slurm": slurm}
    Path("params.yaml").write_text(json.dumps(params))


def queue():
    return run("squeue", "--noheader", "--array", "--name=laprl", "--format=%i").split()


def trained():
    return list(Path().glob("results/s/runs/pqn/*/*/seed*"))


def test_a_study_with_its_own_method_survives_pre_emption_and_a_new_launcher():
    for name in ("odd_envs", "whitened"):  # They import from the working folder.
        shutil.copy(HERE / f"{name}.py", f"my_{name}.py")
    mine = Path(shutil.copy("notebooks/train_pqn.ipynb", "notebooks/mine.ipynb"))
    edit_notebook(mine, "run.finish(device,", "run.finish(device, echo=cfg.extra['echo'],")
    # No periodic checkpoint falls due, so only Slurm's warning can have made one.
    settings = {"steps": 102_400, "checkpoint_seconds": 1e6, "evaluation": {"episodes": 1}}
    write_study(
        {"array_size": 2, "setup": ["echo $SLURM_JOB_ID >> started"]},
        envs="my_odd_envs:LooseCartPole-v0",
        methods=[],
        variants={
            "v": {"method": "F:S-BP", "label": "Mine", "notebook": str(mine), "extra.echo": 7}
        },
        settings=settings | {"laplacian.objective": "my_whitened:Whitened"},
    )

    first = start("laprl", "study", "s")
    wait_for(lambda: sum(store.read_progress(place) > 0 for place in trained()) == 2, 300)
    jobs = queue()
    run("sbatch", "--partition=high", "--cpus-per-task=2", "--wrap=true")
    first.send_signal(signal.SIGINT)
    assert "stay in Slurm's queue" in first.communicate(timeout=60)[0]
    assert len(jobs) == 3
    assert len({job.split("_")[0] for job in jobs}) == 2  # two arrays

    assert "submitting 0 jobs for 0 runs; 3 runs are queued" in run("dvc", "repro", "train")
    assert sorted(summary(place)["resumes"] for place in trained()) == [0, 1, 1]
    for place in trained():
        steps = [row["step"] for row in store.read_metrics(place)]
        assert steps == list(range(1024, 102_401, 1024))
    rows = pd.read_csv("results/s/runs.csv")
    assert rows[["method", "echo"]].values.tolist() == [["Mine", 7]] * 3
    assert pd.read_csv("results/s/shapley.csv").method.tolist() == ["Mine"] * 6
    started = Path("started").read_text().split()
    assert (len(started), len(set(started))) == (5, 3)


def test_runs_share_a_gpu_under_the_clusters_rules_when_launched_from_an_allocation():
    text = """it's "$(touch ran)"; a\\b # c"""
    slurm = {"cpus": 2, "gpu_type": "pretend", "constraint": "fast", "qos": "normal"}
    slurm["options"] = {"comment": text, "nice": 5, "no-kill": True}
    slurm["setup"] = [
        "scontrol show job $SLURM_JOB_ID > job",
        "env > environment",
        f"export PYTHONPATH={HERE / 'slurm'}:$PYTHONPATH",
    ]
    write_study(slurm, runs_per_gpu=2, methods="F:S-BP", seeds=[0, 1])
    run("sbatch", "--wait", "--cpus-per-task=1", "--mem-per-cpu=7000", "--wrap=srun env > outer")
    leaked = dict(re.findall(r"(?m)^(SLURM_\w+)=(.*)", Path("outer").read_text()))
    assert {"SLURM_CPU_BIND", "SLURM_MEM_PER_CPU", "SLURM_CPUS_PER_TASK"} <= leaked.keys()
    leaked |= {"OMP_NUM_THREADS": "1", "SBATCH_PARTITION": "absent", "SBATCH_ACCOUNT": "lab"}

    assert "submitting 1 jobs for 2 runs" in run("laprl", "study", "s", env=os.environ | leaked)
    job = Path("job").read_text()
    for words in (f"Comment={text}", "Nice=5", "Features=fast", "gpu:pretend:1", "Account=lab"):
        assert words in job
    assert not Path("ran").exists()
    assert "OMP_NUM_THREADS" not in Path("environment").read_text()
    assert Path("cores").read_text() == "2"
    assert [(summary(p)["device"], summary(p)["threads"]) for p in trained()] == [("cuda", 1)] * 2
    assert len(pd.read_csv("results/s/shapley.csv")) == 4
    # Each began before the other had ended.
    began = [(place / store.CLAIM).stat().st_mtime for place in trained()]
    assert max(began) < min((place / store.SUMMARY).stat().st_mtime for place in trained())


def test_the_cap_holds_across_arrays_and_launchers_and_a_useless_gpu_fails_its_job():
    setup = ["echo start >> events", "trap 'echo end >> events' EXIT"]
    slurm = {"max_jobs": 1, "array_size": 2, "setup": setup, "options": {"hold": True}}
    write_study(slurm, envs="pong", seeds=[0, 1, 2, 3], settings={})
    first = start("laprl", "study", "s", "--only=seed 0")
    wait_for(queue)
    second = start("laprl", "study", "s")
    wait_for(lambda: len(queue()) == 4)
    run("scontrol", "release", ",".join(queue()))

    first.communicate(timeout=600)
    output = second.communicate(timeout=600)[0]
    assert Path("events").read_text().split() == ["start", "end"] * 4
    assert (second.returncode, output.count("failed: device auto is not available")) == (1, 4)


def test_a_job_that_is_warned_of_its_time_limit_requeues_and_keeps_its_turn():
    setup = ["echo $SLURM_JOB_ID >> started"]
    steps = {"first": 128, "long": 51_200, "last": 256}
    write_study(
        {"max_jobs": 1, "array_size": 2, "setup": setup},
        methods=[],
        seeds=0,
        settings=TINY | {"checkpoint_seconds": 1e6},
        variants={name: {"method": "PQN:S", "steps": count} for name, count in steps.items()},
    )
    launcher = start("laprl", "study", "s")
    wait_for(lambda: any(0.01 < store.read_progress(place) < 0.5 for place in trained()), 300)
    run("scancel", "--signal=USR2", min(queue()))
    assert "is complete" in launcher.communicate(timeout=600)[0]
    started = Path("started").read_text().split()
    assert [started.count(job) for job in started] == [1, 2, 2, 1]
    assert sorted(summary(place)["resumes"] for place in trained()) == [0, 0, 1]


@pytest.mark.parametrize(
    ("slurm", "words"),
    [
        ({"cpu_partition": "absent"}, "nvalid partition"),
        ({"gpu_type": "absent"}, "--gres=gpu:absent:1"),
        ({"constraint": "absent"}, "Invalid feature"),
        ({"options": {"mial-type": "END"}}, "unrecognized option '--mial-type=END'"),
    ],
)
def test_what_slurm_would_refuse_gets_one_line_and_nothing_is_submitted(slurm, words):
    grid = {"seeds": 0, "experiments": {"e": {"maps": "GridMaze-9", "variants": {"v": {}}}}}
    write_study(slurm, grid=grid)
    for flags in ([], ["--dry-run"]):
        assert words in refusal("study", "s", *flags)
    assert not queue()
    assert not Path("results/s").exists()
