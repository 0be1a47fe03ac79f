"""A stranger's run folder runs none of its code, by any door, until it is trusted."""

import json
import shutil
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import TINY_GRID, edit_notebook, laprl, refusal, run_cells, sets

from laprl import load_run
from laprl.runs import sources, store
from laprl.studies import project

pytestmark = pytest.mark.usefixtures("elsewhere")
TINY = {"steps": 64, "num_envs": 4, "rollout_steps": 8, "minibatches": 2, "network.width": 8}
TINY |= {"evaluation": {"episodes": 1, "max_steps": 25}, "laplacian.dim": 4}
MODULE = """
import pathlib, gymnasium, torch
pathlib.Path("ran").touch()
gymnasium.register("Theirs-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=9)

class Flat(torch.nn.Linear):
    def __init__(self, shape, width):
        super().__init__(shape[0], width)

    def forward(self, x):
        return super().forward(x.reshape(len(x), -1)).relu()
"""


def write_study(**more):
    pqn = {"envs": "CartPole-v1", "methods": "F:S-BP", "seeds": 0, "settings": TINY}
    pqn["shapley_episodes"] = more.pop("episodes", 1)
    Path("params.yaml").write_text(json.dumps({"studies": {"s": {"pqn": pqn, **more}}}))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Somebody's project: a study with an edited network, and runs with a module of their own."""
    folder = tmp_path_factory.mktemp("theirs")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        Path("theirs.py").write_text(MODULE)
        for name, own in {
            "env": {"env": "theirs:Theirs-v0"},
            "encoder": {"network.encoder": "theirs:Flat"},
        }.items():
            laprl(
                "train",
                "pqn",
                "--out",
                name,
                *sets(TINY | {"env": "CartPole-v1", "method": "F:S-BP"} | own),
            )
            shutil.copy("theirs.py", name)
        shutil.copytree(sources.TEMPLATE / "notebooks", "notebooks")
        edit_notebook(
            project.notebook("train_pqn"),
            "    return network",
            "    network.head[0][2] = torch.nn.Tanh(); return network",
        )
        write_study()
        assert "complete" in laprl("study", "s")  # Their own study needs no flag.
    del sys.modules["theirs"]
    return folder


@pytest.fixture
def received(made, elsewhere, monkeypatch):
    """Copies of their runs. Their module would import from here, and leave the file `ran`."""
    for name in ("env", "encoder"):
        shutil.copytree(made / name, name)
    shutil.copytree(next(made.glob("results/s/runs/pqn/*/*/seed*")), "edited")
    shutil.copy(made / "theirs.py", ".")
    loaded, load = [], torch.export.load
    monkeypatch.setattr(torch.export, "load", lambda path: loaded.append(path) or load(path))
    return lambda: bool(loaded) or Path("ran").exists()


@pytest.mark.parametrize(
    ("folder", "named"),
    [("env", "theirs:Theirs-v0"), ("encoder", "theirs:Flat"), ("edited", "network.embed.pt2")],
)
def test_each_door_that_needs_the_code_refuses_and_names_it(received, folder, named):
    doors = [lambda: load_run(folder)]
    doors += [
        lambda n=n: run_cells(project.notebook(n), {"run": folder})
        for n in ("shapley", "inspect_run")
    ]
    for door in doors:
        with pytest.raises(ValueError, match=f"would run .*{named}.*trust=True"):
            door()
    assert not received()
    assert load_run(folder, trust=True).act(np.zeros((2, 4))).shape == (2,)
    assert received()


def test_starting_from_a_run_or_resuming_it_takes_none_of_its_code(received):
    own = TINY | {"env": "CartPole-v1", "method": "F:S-BP"}
    for folder in ("env", "edited"):
        laprl("train", "pqn", "--out", f"from {folder}", *sets(own | {"init.run": folder}))
    for folder in ("env", "encoder"):
        Path(folder, store.SUMMARY).rename(Path(folder, store.CHECKPOINT))
        command = "train", "pqn", "--out", folder, "--keep-stale"
        assert "other settings" in refusal(*command, *sets(own))
    assert not received()


def test_tables_that_name_a_module_are_reported_on_without_it(made, received):
    shutil.copytree(made / "results", "results", ignore=shutil.ignore_patterns("runs"))
    write_study(report={"resamples": 100, "improvement_resamples": 100})
    record = json.loads((path := Path("results/s/study.json")).read_text())
    for values in (values for values in record["settings"].values() if "env" in values):
        values["env"] = "theirs:Theirs-v0"
        del values["extra"], values["observation"]  # As the first release wrote them.
    path.write_text(json.dumps(record))
    laprl("report", "--study", "s")
    assert pd.read_csv("results/s/runs.csv").stale.tolist() == [1]
    assert not received()


def test_a_study_explains_a_run_that_was_copied_in_only_if_it_trusts_it(made):
    for name in ("results", "notebooks"):
        shutil.copytree(made / name, name)
    write_study(episodes=2)
    assert "would run its graphs" in laprl("study", "s", status=1)
    write_study(episodes=2, trust=True)
    assert "complete" in laprl("study", "s")


def test_a_module_that_the_caller_has_imported_needs_no_trust(received):
    sys.path.insert(0, str(Path.cwd()))
    __import__("theirs")
    for folder in ("env", "encoder"):
        assert load_run(folder).play(max_steps=3).shapley.shape == (3, 2)


def test_an_installed_function_is_not_called_as_an_encoder(monkeypatch):
    laprl("train", "grid", "--out", "run", *sets(TINY_GRID))
    config = json.loads((path := Path("run/config.json")).read_text())
    config["settings"]["encoder"]["name"] = "shutil:copy"
    path.write_text(json.dumps(config))
    with pytest.raises(ValueError, match="would run its encoder shutil:copy"):
        load_run("run")


def test_an_exported_network_takes_any_batch_and_holds_no_paths(made, received):
    exported = load_run("encoder", trust=True).network
    Path("theirs.py").unlink()
    del sys.modules["theirs"]
    graphs = load_run("encoder", trust=True).network.eval()
    assert type(graphs) is not type(exported)
    for rows in (1, 3, 7):
        batch = torch.randn(rows, 4)
        torch.testing.assert_close(graphs(batch), exported(batch))
    for path in Path().glob("*/*.pt2"):
        archive = zipfile.ZipFile(path)
        content = b"".join(map(archive.read, archive.namelist()))
        assert not any(str(f).encode() in content for f in (made, sources.PACKAGE, sys.prefix))
