"""The training notebooks in one real kernel, edited and run again as in JupyterLab."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import TINY_GRID, summary, wait_for
from jupyter_client import KernelManager
from safetensors.torch import load_file

import laprl
from laprl.runs import store
from laprl.studies import project

TINY_PQN = {"env": "CartPole-v1", "method": "F:S-BP", "steps": 2048, "network.width": 16}
TINY_PQN |= {"evaluation": {"episodes": 1, "fresh_rollouts": 1}, "device": "cpu"}


class Reader:
    """Somebody with a notebook open."""

    def __init__(self, root, manager, client):
        self.root, self.manager, self.client = root, manager, client

    def open(self, name, **job):
        cells = json.loads(project.notebook(name).read_text())["cells"]
        self.cells = ["".join(c["source"]) for c in cells if c["cell_type"] == "code"]
        self.cells[0] = f"job = {job!r}"

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(120)

    def place(self, text):
        (index,) = [i for i, source in enumerate(self.cells) if text in source]
        return index

    def edit(self, old, new):
        index = self.place(old)
        self.cells[index] = self.cells[index].replace(old, new)
        return index

    def run(self, *sources, hook=lambda: None):
        """What the cells print, up to the first error's message."""
        self.printed, self.kinds, self.error = "", set(), None

        def note(message):
            self.printed += message["content"].get("text", "")
            self.kinds |= {(message["msg_type"], k) for k in message["content"].get("data", ())}
            hook()

        for source in sources:
            reply = self.client.execute_interactive(source, output_hook=note, timeout=300)
            if reply["content"]["status"] != "ok":
                self.error = reply["content"]["traceback"]
                break
        return self.printed

    def train_from(self, index):
        self.run(*self.cells[index:])
        assert not self.error, "\n".join(self.error)
        return Path(re.search("saved in (.*)", self.printed)[1])


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "notebooks").mkdir()
    manager, environment = KernelManager(), os.environ | {"OMP_NUM_THREADS": "1"}
    environment.pop("OMP_WAIT_POLICY", None)
    manager.start_kernel(cwd=root / "notebooks", env=environment)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)
    yield Reader(root, manager, client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def same_weights(first, second):
    a, b = (load_file(folder / store.WEIGHTS) for folder in (first, second))
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def seed_of(folder):
    return store.read_record(folder / store.CONFIG)["settings"]["seed"]


def test_pqn_trains_what_its_cells_now_say(reader):
    reader.open("train_pqn", settings=TINY_PQN | {"seed": 0}, folder="mine")
    (reader.root / "helper.py").touch()
    reader.edit("import numpy as np", "import helper, numpy as np")
    folders = [reader.train_from(0)]
    assert folders[0] == reader.root / "mine"  # From the project's root, and not notebooks/.
    assert ("update_display_data", "image/png") in reader.kinds
    assert same_weights(folders[0], reader.train_from(reader.place("run = Run(")))

    folders.append(reader.train_from(reader.edit(".square().mean() / 2", ".abs().mean()")))
    edit = "network.head[0][2] = torch.nn.Tanh()\n    return network"
    folders.append(reader.train_from(reader.edit("return network", edit)))
    reader.run(
        "raw = np.linspace(-0.1, 0.1, 20).reshape(5, 4)",
        "seen = torch.from_numpy(np.stack([judges.read(row) for row in raw]))",
        "torch.save([raw.tolist(), network(seen).detach()], 'end.pt')",
    )
    raw, values = torch.load(reader.root / "end.pt")
    loaded = laprl.load_run(folders[-1], trust=True)
    assert loaded.act(raw).tolist() == values.argmax(1).tolist()
    source = (folders[-1] / store.NOTEBOOK).read_text()
    assert "nn.Tanh()" in source and ".abs().mean()" in source and ".square()" not in source
    assert loaded.play(max_steps=5).shapley.shape == (5, 2)

    folders.append(reader.train_from(reader.edit("'seed': 0", "'seed': 1")))
    assert [seed_of(folder) for folder in folders] == [0, 0, 0, 1]
    assert len({summary(folder)["id"] for folder in folders}) == 4
    assert not any(map(same_weights, folders, folders[1:]))


def test_the_grid_notebook_trains_what_its_cells_now_say(reader):
    reader.open("train_grid", settings=TINY_GRID | {"seed": 0})
    folders = [reader.train_from(0)]
    assert folders[0].parent == reader.root / "runs"
    assert same_weights(folders[0], reader.train_from(reader.place("run = Run(")))

    own = "import laprl\nclass Own(laprl.GDO):\n    def forward(self, graph, a, b):\n"
    own += (
        "        return graph.sum() + (a * b).abs().sum()\nbuild_objective = lambda: Own(cfg.dim)"
    )
    folders.append(
        reader.train_from(
            reader.edit("def build_objective():\n    return lib.make_objective(cfg, cfg.dim)", own)
        )
    )
    edit = "network[2] = torch.nn.Tanh()\n    return agent, network"
    folders.append(reader.train_from(reader.edit("return agent, network", edit)))
    reader.run("torch.save([observations, learner.features(observations)], 'end.pt')")
    raw, features = torch.load(reader.root / "end.pt")
    torch.testing.assert_close(laprl.load_run(folders[-1], trust=True).features(raw), features)

    folders.append(reader.train_from(reader.edit("'seed': 0", "'seed': 1")))
    assert [seed_of(folder) for folder in folders] == [0, 0, 0, 1]
    assert not any(map(same_weights, folders, folders[1:]))


def test_an_edit_before_the_last_cell_is_a_new_run_with_its_own_source(reader):
    reader.open("train_pqn", settings=TINY_PQN, folder="late")
    own = "from torch.nn.functional import *\ncriterion = mse_loss\ndef td_loss("
    loss = reader.edit("def td_loss(", own)
    reader.edit(
        "(network(observations, actions, features) - returns).square().mean()",
        "criterion(network(observations, actions, features), returns)",
    )
    reader.run(*reader.cells[:-1])
    reader.edit("= mse_loss", "= l1_loss")
    folder = reader.train_from(loss)
    assert (folder.name, summary(folder)["resumes"]) == ("late-2", 0)
    assert "= l1_loss" in (folder / store.NOTEBOOK).read_text()
    assert "= l1_loss" not in (reader.root / "late" / store.NOTEBOOK).read_text()


def test_a_cell_that_was_skipped_is_named_in_one_line(reader):
    reader.open("train_grid", settings=TINY_GRID | {"seed": 0})
    (reader.root / "constants.py").write_text("X = 1")
    reader.edit("import numpy as np", "import constants, numpy as np")
    folder, loop = reader.train_from(0), reader.cells[reader.place("run = Run(")]
    before = summary(folder)
    assert reader.run("import os; print(os.environ['OMP_WAIT_POLICY'])") == "PASSIVE\n"
    for sources, words in [
        ([reader.cells[-1]], "“Train”"),
        (
            ["open('constants.py', 'w').write('X = 2')", loop],
            "constants.py has changed since it was imported",
        ),
        (
            ["open('constants.py', 'w').write('X = 1'); job['settings']['seed'] = 1", loop],
            "“Settings”",
        ),
        (["job['setings'] = {}", reader.cells[1]], "did you mean 'settings'"),
    ]:
        reader.run(*sources)
        (line,) = reader.error
        assert words in line
    assert summary(folder) == before


@pytest.mark.parametrize(
    ("name", "settings", "size"),
    [
        ("train_pqn", TINY_PQN | {"steps": 40_960, "log_points": 40}, 1024),
        ("train_grid", TINY_GRID | {"steps": 20_000, "log_points": 40}, 500),
    ],
)
def test_an_interrupted_agent_can_be_looked_at_and_continued(reader, name, settings, size):
    reader.restart()
    reader.open(name, settings=settings, folder=name)
    loop, folder = reader.place("run = Run("), reader.root / name

    def interrupt():
        if "A new run" in reader.printed and not sent:
            wait_for(lambda: store.read_progress(folder) > 0)
            for _ in range(2):  # An impatient reader loses nothing.
                sent.append(reader.manager.interrupt_kernel())

    sent = []
    reader.run(*reader.cells[: loop + 1], hook=interrupt)
    (line,) = reader.error
    assert "running this cell again goes on" in line
    assert "Stopping as soon as" in reader.printed
    steps = size * len(store.read_metrics(folder))
    assert f"{steps:,} steps" in reader.run(*reader.cells[loop + 1 :])
    assert "not fully trained: run again from the cell under “Train”" in reader.error[0]
    assert not (folder / store.SUMMARY).exists()

    if name == "train_grid":
        reader.restart()
    assert reader.train_from(0 if name == "train_grid" else loop) == folder
    assert (summary(folder)["resumes"], summary(folder)["steps"]) == (1, settings["steps"])
    logged = [row["step"] for row in store.read_metrics(folder)]
    assert logged == list(size * np.arange(1, 41))
