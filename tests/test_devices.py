"""How runs are given cores and GPUs, and what is asked of Slurm for them."""

import json
import os
from collections import Counter
from pathlib import Path
from threading import Barrier, Event

import pretend_cuda
import pytest
from commands import refusal

from laprl.build.devices import Gpu, choose_device
from laprl.launch import forks, pool
from laprl.launch.execute import Outcome
from laprl.launch.progress import Display
from laprl.launch.slurm import options_for
from laprl.settings.errors import UserError
from laprl.settings.kinds import ShapleySettings
from laprl.settings.resolve import resolve_pqn
from laprl.studies.jobs import Job
from laprl.studies.params import Executor, Slurm
from laprl.studies.single import single

pytestmark = pytest.mark.usefixtures("elsewhere")
ONE, TWO = [Gpu(0, "4", 20 * 2**30)], [Gpu(0, "4", 20 * 2**30), Gpu(1, "5", 2**30)]


def slots(gpus, cores=8, executor=None, **devices):
    counted = Counter({name.replace("_", ":"): count for name, count in devices.items()})
    return [slot[:2] for slot in pool.slots(Executor.parse(executor), counted, gpus, cores)]


@pytest.fixture
def cards(monkeypatch):
    """A function that puts pretend cards in this process, where the launcher then looks."""
    monkeypatch.setattr(forks, "call", lambda function: function())
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda *names: pretend_cuda.install(monkeypatch.setattr, names)


@pytest.mark.parametrize("gpus", [ONE, TWO])
@pytest.mark.parametrize("cores", [1, 2, 8, 64])
@pytest.mark.parametrize(("auto", "cpu"), [(1, 0), (3, 0), (40, 0), (0, 40), (1, 40), (40, 3)])
def test_by_default_a_gpu_costs_no_worker_and_no_thread(gpus, cores, auto, cpu):
    plain, helped = (slots(given, cores, auto=auto, cpu=cpu) for given in ([], gpus))
    assert len(helped) == len(plain) == min(cores, auto + cpu)
    assert min(threads for threads, _ in helped) >= max(threads for threads, _ in plain)
    assert any(gpu for _, gpu in helped) == bool(auto)


def test_a_gpu_takes_the_runs_that_its_memory_or_the_settings_allow():
    assert slots(TWO, auto=40) == [(1, "4"), (1, "5"), (1, "4")] + [(1, "")] * 5
    assert slots(ONE, cuda=40) == [(4, "4")] * 2
    assert slots(TWO, 16, {"runs_per_gpu": 2}, auto=40) == [(4, "4"), (4, "5")] * 2
    assert slots(TWO, 8, {"runs_per_gpu": 2}, cuda_1=40) == [(4, "5")] * 2
    assert slots(ONE, 8, {"runs_per_gpu": 2}, auto=40, cpu=40) == [(4, "4")] * 2 + [(1, "")] * 6
    assert slots(ONE, 8, {"workers": 4}, auto=40) == [(2, "4")] * 4
    assert slots(TWO, 8, {"workers": 1}, cuda_0=1, cuda_1=1, cpu=1) == [(4, "4"), (4, "5")]


@pytest.mark.parametrize(
    ("given", "device"),
    [
        ({"env": "CartPole-v1"}, "cpu"),
        ({"env": "minatar:breakout"}, "cpu"),
        ({"env": "grid:GridRoom-4"}, "cpu"),
        ({"env": "CartPole-v1", "device": "cuda"}, "cuda"),
        ({"env": "minatar:breakout", "cuda_graphs": True}, "cuda"),
        ({"env": "pong"}, "cuda"),
        ({"env": "pong", "device": "cpu"}, "cpu"),
    ],
)
def test_small_runs_keep_to_the_cpu_unless_told_otherwise(cards, given, device):
    with cards("A100"):
        assert choose_device(resolve_pqn(given)) == device


@pytest.mark.parametrize(
    ("env", "runs_per_gpu", "shown"),
    [
        ("CartPole-v1", None, [""] * 4),
        ("CartPole-v1", 1, [""] * 4),
        ("pong", None, [*"00", "", ""]),
    ],
)
def test_with_one_gpu_every_core_has_a_run(cards, monkeypatch, env, runs_per_gpu, shown):
    together, seen = Barrier(4, timeout=30), []

    def execute(job, threads, gpu):
        seen.append(gpu)
        together.wait()
        return Outcome("done")

    monkeypatch.setattr(pool, "execute", execute)
    jobs = [single("pqn", {"env": env, "seed": seed}) for seed in range(4)]
    chains = [[job] for job in jobs]
    with cards("A100"):
        free = pool.local_slots(chains, Executor(runs_per_gpu=runs_per_gpu), cores=4)
    assert pool.run_locally(chains, free, Display(jobs), Event()) == {}
    assert sorted(seen) == sorted(shown)


def test_the_analysis_of_a_run_from_a_gpu_needs_none(cards):
    run = single("pqn", {"device": "cuda:1"})
    analysis = Job("analysis", ShapleySettings(episodes=1), Path("analysis"), parent=run)
    with cards():
        assert [slot.gpu for slot in pool.local_slots([[analysis]], Executor(), 2)] == [""]
    with cards("A100"):
        assert [slot.gpu for slot in pool.local_slots([[analysis]], Executor(), 2)] == ["0"]


def test_a_card_without_kernels_is_named_before_training(cards, caplog, monkeypatch):
    chains, named = [[single("pqn", {})]], "Tesla V100; CUDA error: no kernel image is available)"
    with cards("Tesla V100", "A100"):
        assert [slot.gpu for slot in pool.local_slots(chains, Executor(), 2)] == ["1"]
    assert f"(GPU 0: {named}, so no run takes it" in caplog.messages.pop()
    with cards("Tesla V100"):
        assert choose_device(resolve_pqn({})) == "cpu"
        assert f"{named}, so this runs ON THE CPU" in caplog.messages.pop()
        assert named in refusal("train", "pqn", "--set", "device=cuda")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
        with pytest.raises(UserError, match="Tesla V100"):
            choose_device(resolve_pqn({}))
    assert not Path("runs").exists()


def test_a_gpu_that_torch_does_not_find_is_named(monkeypatch, caplog):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla V100 (UUID: GPU-1)'")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "999")  # This hides any real one.
    for job in (single("grid", {}), single("pqn", {"device": "cpu"}), single("pqn", {})):
        pool.local_slots([[job]], Executor(), 2)
    (line,) = caplog.messages
    assert "(GPU 0: Tesla V100), so this trains ON THE CPU" in line
    assert "Tesla V100" in refusal("train", "pqn", "--set", "device=cuda")


def test_slurm_is_asked_for_what_each_run_can_use():
    given = {"partition": "gpu", "cpu_partition": "plain", "gpu_type": "a100", "qos": "long"}
    given |= {"constraint": "big", "cpu_options": {"constraint": None, "qos": "short"}}
    given["options"] = {
        "--gres": "scratch:9",
        "gpu-bind": "closest",
        "mem_per_cpu": "2G",
        "nice": 0,
    }
    runs = single("pqn", {}), single("pqn", {"device": "cpu"}), single("grid", {})
    asked = [options_for(job, Slurm.parse(given)) for job in runs]
    names = ["partition", "qos", "constraint", "gres", "gpu-bind", "cpus-per-task", "mem", "nice"]
    assert [[options.get(name) for name in names] for options in asked] == [
        ["gpu", "long", "big", "gpu:a100:1,scratch:9", "closest", "8", None, "0"],
        ["plain", "short", None, "scratch:9", None, "8", None, "0"],
        ["plain", "short", None, "scratch:9", None, "1", None, "0"],
    ]
    assert "gres" not in options_for(runs[0], Slurm.parse({"options": {"gpus-per-node": "a100:1"}}))


@pytest.mark.parametrize(
    ("slurm", "words"),
    [
        ({"max_jobs": 0}, "executor.slurm.max_jobs: input should be greater than or equal to 1"),
        ({"gpu_type": "a100", "gpus": 0}, "gpu_type is a100, but gpus is 0"),
        ({"qos": "a\necho b"}, "executor.slurm.qos: expected one line of text"),
        ({"options": {"comment": "a\necho b"}}, "expected one line of text"),
        ({"options": {"time": "1:00:00"}}, "set slurm.minutes instead"),
        ({"cpu_options": {"job": "x"}}, "--job-name cannot be passed to sbatch"),
        ({"options": {"-p": "x"}}, "'-p' is not the long name of an sbatch option"),
        ({"options": {"exclude": ["a", "b"]}}, "exclude takes one value"),
        ({"options": ["--exclusive"]}, "executor.slurm.options: input should be a valid dict"),
        ({"options": {"gpus": 2}}, "options.gpus must ask for as many GPUs as gpus, 1"),
        ({"gpus": 0}, "device cuda needs more GPUs than slurm.gpus, 0"),
    ],
)
def test_bad_slurm_settings_get_one_line_before_any_work(slurm, words):
    runs = {"envs": "CartPole-v1", "methods": "PQN:S", "seeds": 0, "settings": {"device": "cuda"}}
    params = {"executor": {"kind": "slurm", "slurm": slurm}, "studies": {"s": {"pqn": runs}}}
    Path("params.yaml").write_text(json.dumps(params))
    assert words in refusal("study", "s")
    assert not Path("results").exists()
