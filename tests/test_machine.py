"""Cores, GPUs, file systems and paths as users really have them."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import pytest
from commands import TINY_GRID, refusal, run, sets, summary

from laprl import __main__
from laprl.runs.run import Run
from laprl.settings.resolve import resolve_grid

pytestmark = pytest.mark.usefixtures("elsewhere")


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
