"""Cores, GPUs, file systems and paths as users really have them."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import pytest
import torch
from commands import TINY_GRID, refusal, run, sets, summary

from laprl import __main__
from laprl.launch.pool import fits, lanes, local_slots, slots
from laprl.launch.slurm import requirements
from laprl.runs.run import Run
from laprl.settings.resolve import resolve_grid
from laprl.studies.params import Executor, Slurm
from laprl.studies.single import single

pytestmark = pytest.mark.usefixtures("elsewhere")


def test_workers_share_cores_and_gpus():
    assert slots(Executor(), 40, [], cores=2) == [(1, None), (1, None)]
    assert slots(Executor(), 1, [], cores=2) == [(2, None)]
    shared = slots(Executor(runs_per_gpu=2), 40, ["4", "5"], cores=16)
    assert shared == [(4, "4"), (4, "5"), (4, "4"), (4, "5")]


def test_a_named_device_honours_runs_per_gpu_and_other_runs_do_not_queue_for_it():
    executor, gpus = Executor(runs_per_gpu=2), ["4", "5"]
    assert lanes(executor, ["cuda"] * 40, ["0"], 8) == [(4, "0")] * 2
    assert lanes(executor, ["cuda:1"] * 40, gpus, 8) == [(4, "5")] * 2
    assert lanes(executor, ["cpu"] * 40, gpus, 8) == [(1, None)] * 8
    assert lanes(executor, ["auto", "cpu"] * 40, ["0"], 8) == [(4, "0")] * 2 + [(1, None)] * 6
    fitting = {d: [g for g in (None, *gpus) if fits(d, g, gpus)] for d in ("auto", "cpu", "cuda:1")}
    assert fitting == {"auto": gpus, "cpu": [None], "cuda:1": ["5"]}


def test_slurm_is_asked_for_no_gpu_that_a_run_cannot_use():
    slurm = Slurm(partition="gpu", cpu_partition="plain", gpus=1, cpus=8)
    runs = single("pqn", {}), single("pqn", {"device": "cpu"}), single("grid", {})
    asked = [requirements(job, slurm) for job in runs]
    assert asked == [("gpu", 1, 8), ("plain", 0, 8), ("plain", 0, 1)]


def test_a_gpu_that_torch_cannot_use_is_named(monkeypatch, caplog):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla V100 (UUID: GPU-1)'")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for job in (single("grid", {}), single("pqn", {"device": "cpu"}), single("pqn", {})):
        local_slots([[job]], Executor())
    (line,) = caplog.messages
    assert "(GPU 0: Tesla V100), so this trains ON THE CPU" in line
    assert "Tesla V100" in refusal("train", "pqn", "--set", "device=cuda")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, None])
def test_a_file_system_without_real_locks_is_refused(code, monkeypatch):
    def flock(*_):
        if code:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    line = refusal("train", "grid", "--out", "run")
    assert f"{Path.cwd() / 'run'} is on a file system without real locks" in line
    assert not list(Path("run").iterdir())


def test_braces_a_long_tmpdir_and_omp_num_threads():
    scratch = Path("t" * 120).absolute()
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "OMP_NUM_THREADS": "1"}
    settings = sets(TINY_GRID | {"threads": None})
    environment.pop("OMP_WAIT_POLICY", None)
    shown = environment | {"OMP_DISPLAY_ENV": "verbose"}
    output = run("laprl", "train", "grid", "--out", "a{b}", *settings, env=shown)
    assert "GOMP_SPINCOUNT = '0'" in output  # Threads sleep while they wait.
    assert summary(Path("a{b}"))["threads"] == 1


def test_windows_is_refused_in_one_line(monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="2"):
        patch.setattr(sys, "platform", "win32")
        __main__.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert "WSL" in line


@pytest.mark.parametrize("score", [float("nan"), float("inf")])
def test_a_score_that_is_not_finite_is_a_failed_run(score):
    with pytest.raises(FloatingPointError, match="the score is not finite"):
        Run({"folder": "run"}, resolve_grid()).finish(score=score)
    assert not Path("run/summary.json").exists()
