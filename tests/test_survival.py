"""Kills, signals, rival launchers, damaged files and full disks."""

import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from commands import TINY_GRID, laprl, sets, start, summary, wait_for
from safetensors.torch import load_file

from laprl.agents.encoders import ImageEncoder
from laprl.agents.optimizer import FusedRAdam
from laprl.runs import store
from laprl.runs.tensors import load_state, save_state

LONG_GRID = TINY_GRID | {"steps": 20_000, "log_points": 40, "objective": "allo", "dim": 4}
OFTEN = {"checkpoint_seconds": 0}


def grid(folder, settings):
    return "laprl", "train", "grid", "--out", folder, *sets(settings)


def rows(folder):
    metrics = folder / store.METRICS
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0


def interrupt(command, folder, number, delay=0.0):
    """Send a signal once the run has logged three more rows. No process may outlive it."""
    before, launcher = rows(folder), start(*command)
    wait_for(lambda: rows(folder) >= before + 3)
    kernels = psutil.Process(launcher.pid).children(recursive=True)
    time.sleep(delay)
    for process in [launcher.pid, *(k.pid for k in kernels if number == signal.SIGKILL)]:
        os.kill(process, number)
    output = launcher.communicate(timeout=60)[0]
    wait_for(lambda: not any(map(alive, kernels)), 10)
    return launcher.returncode, output


def stop_early(command, folder):
    """Leave a checkpoint of three rows or more, without the wait for a launcher of its own."""
    with ThreadPoolExecutor() as threads:
        threads.submit(
            lambda: wait_for(lambda: rows(folder) >= 3) and (folder / store.STOP).touch()
        )
        assert "it was stopped" in laprl(*command[1:], status=1)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_same_run(first, second):
    for name in (store.METRICS, store.EIGENVECTORS, store.POLICY):
        assert (first / name).read_text() == (second / name).read_text()
    weights = [load_file(folder / store.WEIGHTS) for folder in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """Two launchers start at once, and only one of them trains."""
    folder = tmp_path_factory.mktemp("whole")
    launchers = [start(*grid(folder, LONG_GRID)) for _ in range(2)]
    outputs = [launcher.communicate(timeout=300)[0] for launcher in launchers]
    assert [launcher.returncode for launcher in launchers] == [0, 0], outputs
    assert sum("another launcher" in output for output in outputs) == 1
    assert [row["step"] for row in store.read_metrics(folder)] == list(range(500, 20_001, 500))
    return folder


def test_two_kills_and_two_signals_change_no_bit(uninterrupted, tmp_path):
    command, moments = grid(tmp_path, LONG_GRID | OFTEN), random.Random(0)
    for _ in range(2):
        assert interrupt(command, tmp_path, signal.SIGKILL, moments.uniform(0, 0.08))[0] == -9
    for number in (signal.SIGINT, signal.SIGTERM):
        status, output = interrupt(grid(tmp_path, LONG_GRID), tmp_path, number)
        assert status == 130, output
        assert load_state(tmp_path / store.CHECKPOINT)["done"]["train"] == rows(tmp_path)
    assert not (tmp_path / store.SUMMARY).exists()
    laprl(*command[1:])
    assert summary(tmp_path)["resumes"] == 4
    assert_same_run(tmp_path, uninterrupted)


def test_a_truncated_checkpoint_or_a_full_disk_is_named_and_loses_little(uninterrupted, tmp_path):
    command, checkpoint = grid(tmp_path, LONG_GRID | OFTEN), tmp_path / store.CHECKPOINT
    stop_early(command, tmp_path)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert f"{checkpoint} is truncated" in laprl(*command[1:], status=1)
    checkpoint.unlink()
    if os.access("/dev/full", os.W_OK):
        (tmp_path / f"{store.CHECKPOINT}.partial").symlink_to("/dev/full")
        assert f"No space left on device: '{checkpoint}'" in laprl(*command[1:], status=1)
    laprl(*command[1:])
    assert summary(tmp_path)["resumes"] == 1
    assert_same_run(tmp_path, uninterrupted)


def test_dqn_and_the_episode_buffer_resume_bit_for_bit(tmp_path):
    settings = TINY_GRID | {"preset": "paper", "agent": "dqn", "block": 100, "steps": 2500}
    settings |= {
        "updates_per_step": 0.05,
        "buffer_episodes": 2,
        "hop_discount": 0.5,
        "log_points": 25,
    }
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    laprl(*grid(whole, settings)[1:])
    stop_early(grid(broken, settings), broken)
    laprl(*grid(broken, settings)[1:])
    assert summary(broken)["resumes"] == 1
    assert_same_run(whole, broken)


def test_a_pqn_run_whose_launcher_alone_is_killed_resumes(tmp_path):
    """No periodic checkpoint falls due, so its kernel must have saved one on its own."""
    settings = {"steps": 30_720, "evaluation.episodes": 1}
    command = "laprl", "train", "pqn", "--env", "CartPole-v1", "--out", tmp_path, *sets(settings)
    launcher = start(*command)
    wait_for(lambda: rows(tmp_path) >= 3)
    processes = psutil.Process(launcher.pid).children(recursive=True)
    launcher.kill()
    laprl(*command[1:])
    launcher.communicate(timeout=60)
    assert processes
    assert not any(map(alive, processes))
    metrics = store.read_metrics(tmp_path)
    assert [row["step"] for row in metrics] == list(range(1024, 30_721, 1024))
    assert (np.diff([row["games"] for row in metrics]) >= 0).all()
    assert summary(tmp_path)["resumes"] == 1


def test_a_convolutional_networks_optimiser_resumes_exactly(tmp_path):
    def make():
        torch.manual_seed(0)
        network = ImageEncoder((36, 36, 4), 8)
        return network, FusedRAdam(network.parameters(), 0.01)

    def train(network, optimizer):
        for _ in range(7):
            optimizer.zero_grad()
            network(frames).square().mean().backward()
            optimizer.step()

    first, second, frames = make(), make(), torch.randint(256, (4, 36, 36, 4)).byte()
    train(*first)
    save_state(tmp_path / "state", [part.state_dict() for part in first])
    for part, state in zip(second, load_state(tmp_path / "state"), strict=True):
        part.load_state_dict(state)
    for pair in (first, second):
        train(*pair)
    torch.testing.assert_close(first[0].state_dict(), second[0].state_dict(), rtol=0, atol=0)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "record").write_text(json.dumps({"format": 3}))
    with pytest.raises(ValueError, match="format 3"):
        store.read_record(tmp_path / "record")
