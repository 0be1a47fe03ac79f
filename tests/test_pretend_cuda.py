"""The notebooks on a pretend CUDA device. This checks their logic, and measures no GPU."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pretend_cuda
import pytest
import torch
from commands import summary

from laprl import load_run
from laprl.runs.run import Run
from laprl.studies import project

pytestmark = pytest.mark.usefixtures("elsewhere")
TINY = {"device": "cuda", "steps": 96, "num_envs": 8, "rollout_steps": 4, "log_points": 1}
TINY |= {"network.width": 16}
AGENT = TINY | {"epochs": 1, "minibatches": 2, "evaluation": {"episodes": 1, "max_steps": 25}}
BRANCH = {"laplacian": {"dim": 4, "hops": 2, "minibatches": 1}, "evaluation.fresh_rollouts": 1}
FUSION = AGENT | BRANCH | {"env": "grid:GridMaze-9", "method": "F:SA-UNI"}
MINATAR = {"env": "minatar:breakout", "method": "L:S-BP"}
FROZEN = {"laplacian.pretrain_steps": 32, "laplacian.freeze": True}
CASES = {
    "overlap": ("train_pqn", AGENT | MINATAR | {"method": "PQN:S", "overlap": True}, 18),
    "Atari": ("train_pqn", FUSION | {"env": "breakout", "num_envs": 2, "steps": 24}, 11),
    "control": ("train_pqn", AGENT | BRANCH | MINATAR | {"laplacian.control": "whitened"}, 24),
    "frozen": ("train_pqn", FUSION | FROZEN, 10),
    "features": (
        "train_features",
        TINY | BRANCH | MINATAR | {"laplacian.objective": "rayleigh"},
        19,
    ),
}
"""Each has a notebook, its settings, and the most waits for the device in a rollout of four steps.

A step waits twice for each part of the environments: to send observations, and to read Q-values.
"""


@pytest.fixture
def cuda(monkeypatch):
    # Runs this short would save no read-out, so they are given a short one.
    monkeypatch.setattr("laprl.build.readout.is_worth_saving", lambda settings: True)
    monkeypatch.setattr("laprl.build.readout._steps", lambda settings: 128)
    return pretend_cuda.install(monkeypatch.setattr)


def execute(notebook, job):
    """Run the cells that the pipeline runs, in this process."""
    scope = {"__name__": "__main__", "job": job}
    for cell in json.loads(project.notebook(notebook).read_text())["cells"]:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "code" and not {"live", "parameters"} & set(tags):
            exec("".join(cell["source"]), scope)
    return summary(Path(job["folder"]))


def analyse(run, folder):
    job = {"settings": {"episodes": 1}, "run": run, "folder": folder, "trust": True}
    return execute("shapley", job)


def test_the_pretence_refuses_and_counts_what_cuda_would(cuda):
    with cuda:
        there, here = torch.ones(2, device="cuda"), torch.ones(2)
        with pytest.raises(RuntimeError, match="same device"):
            there + here
        with pytest.raises(TypeError, match="numpy"):
            (2 * there).numpy()
        assert (there + here.to("cuda", non_blocking=True)).is_cuda
        assert cuda.waits.total() == 0
        assert (there.sum().item(), there.cpu().is_cuda, len(there[there > 0])) == (2, False, 2)
        assert cuda.waits.total() == 3


@pytest.mark.parametrize("case", CASES)
def test_training_keeps_to_the_device_and_waits_for_it_no_more_often(case, cuda, monkeypatch):
    notebook, settings, most = CASES[case]
    loop, rounds = Run.loop, []

    def counted(*arguments, **options):
        for number in loop(*arguments, **options):
            before = Counter(cuda.waits)
            yield number
            rounds.append(cuda.waits - before)

    monkeypatch.setattr(Run, "loop", counted)
    with cuda:
        assert execute(notebook, {"settings": settings, "folder": "run"})["device"] == "cuda"
    usual = rounds[-2]  # The first round prepares, and the last one logs.
    assert 0 < usual.total() <= most, usual


def test_a_shapley_analysis_takes_the_device_that_there_is(monkeypatch):
    settings = FUSION | {"world.pictures": True}
    with monkeypatch.context() as patch, pretend_cuda.install(patch.setattr) as cuda:
        execute("train_pqn", {"settings": settings, "folder": "run"})
        before = Counter(cuda.waits)
        there = analyse("run", "there")
    waits = cuda.waits - before
    assert waits.total() <= 7 * there["steps"] + 40, waits  # Moving the network takes the rest.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    here = analyse("run", "here")
    assert (there["device"], here["device"]) == ("cuda", "cpu")
    for branch, values in there["branches"].items():
        assert here["branches"][branch] == pytest.approx(values, rel=1e-3, abs=1e-6)


def test_an_exported_network_is_analysed_on_the_cpu_that_its_graphs_are_tied_to(monkeypatch):
    shutil.copytree(Path(__file__).parent / "released/b511465/edited", "run")
    with pretend_cuda.install(monkeypatch.setattr):
        run = load_run("run", trust=True)
        large = run.settings.model_copy(update={"cuda_graphs": True})
        assert replace(run, settings=large).best_device().type == "cpu"
        assert replace(run, settings=large, network=None).best_device().type == "cuda"
