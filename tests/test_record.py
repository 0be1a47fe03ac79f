"""What made a result is recorded, so a study never keeps a number that its code would not give."""

import json
import os
import random
import signal
from contextlib import chdir
from pathlib import Path

import pandas as pd
import psutil
import pytest
from commands import TINY_GRID, edit_notebook, laprl, refusal, sets, start, summary, wait_for

from laprl.launch.execute import execute
from laprl.runs import digests, sources, store
from laprl.runs.provenance import versions
from laprl.studies.single import single

pytestmark = pytest.mark.usefixtures("elsewhere")
TIMINGS = ["train_seconds", "peak_memory_mb", "steps_per_second"]
TINY_PQN = {"steps": 64, "num_envs": 4, "rollout_steps": 8, "minibatches": 2, "network.width": 8}
TINY_PQN |= {"evaluation": {"episodes": 1, "max_steps": 25}}
PAYING = """
import json, pathlib, gymnasium as gym

def make():
    prize = sum(json.loads(path.read_text()) for path in pathlib.Path("prizes").glob("*.json"))
    return gym.wrappers.TransformReward(gym.make("CartPole-v1").unwrapped, lambda _: prize)

gym.register("Paying-v0", make, max_episode_steps=5)
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def own_notebook(name, *edits):
    """A copy of a shipped notebook in this folder, with pairs of old and new text."""
    path = Path(f"notebooks/{name}.ipynb")
    write({path: (sources.TEMPLATE / path).read_text()})
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        edit_notebook(path, old, new)


def record_of(kind, settings, folder="run"):
    laprl("train", kind, "--out", folder, *sets(settings))
    return store.read_record(Path(folder, store.CONFIG))["code"]


def test_a_run_depends_on_the_files_that_it_used_and_no_others():
    td = record_of("pqn", TINY_PQN | {"env": "minatar:breakout", "method": "PQN:S"}, "td")
    grid = record_of("grid", TINY_GRID | {"objective": "rayleigh", "dim": 4}, "grid")
    assert {"notebooks/train_pqn.ipynb", "laprl/agents/qlambda.py", "laprl/envs/minatar.py"} <= {
        *td
    }
    assert not [name for name in td if "laplacian" in name or "grid" in name or "/atari" in name]
    assert {"laprl/laplacian/rayleigh.py", "laprl/agents/grid_agents.py"} <= {*grid}
    assert "laprl/laplacian/objectives.py" not in grid
    folders = {name.rpartition("/")[0] for name in [*td, *grid]}
    assert folders == {"notebooks", *(f"laprl/{folder}" for folder in sources.SCIENCE)}
    assert sources.changed(td) == sources.changed(grid) == []


def test_prose_comments_plots_and_the_default_job_are_no_part_of_the_code():
    def after(*edits):
        own_notebook("train_pqn", *edits)
        return sources.on_disk("notebooks/train_pqn.ipynb")

    before = after()
    assert after("## Collect", "## Gather", "figsize=(4, 1.6)", "figsize=(5, 2)") == before
    assert after("8192", "4096", "# From here on", "#From now on") == before
    assert after("8192}}", "8192}}; SCALE = 2") != before
    assert after(".square().mean() / 2", ".abs().mean()") != before
    write({"a.py": "def f(x):\n    return x + 1", "c.py": "def f(x): return x + 2"})
    write({"b.py": '"""Prose."""\ndef f( x ):\n    "More."\n    return (x + 1)  # why'})
    assert sources.on_disk("a.py") == sources.on_disk("b.py") != sources.on_disk("c.py")


def test_data_that_an_environment_reads_or_lists_retrains():
    def score():
        laprl("study", "s")
        return pd.read_csv("results/s/scores.csv").score.item()

    pqn = {"envs": "paying:Paying-v0", "methods": "PQN:S", "seeds": 0, "settings": TINY_PQN}
    write({"params.yaml": json.dumps({"studies": {"s": {"pqn": pqn}}}), "paying.py": PAYING})
    write({"prizes/a.json": "1"})
    assert score() == 5
    write({"prizes/a.json": "2"})
    assert "stale (prizes/a.json changed)" in laprl("study", "s", "--dry-run")
    assert score() == 10
    write({"prizes/b.json": "1"})
    assert score() == 15
    Path("prizes/b.json").unlink()
    assert "0 to train" in laprl("study", "s", "--dry-run")  # That run is still in the store.
    assert score() == 10


def test_a_module_anywhere_is_recorded_and_what_a_run_writes_is_not(tmp_path_factory):
    outside = tmp_path_factory.mktemp("far")
    write({outside / "far.py": "import scipy", "src/near.py": "", "unused.py": ""})
    lines = f"import sys; sys.path += ['src', '{outside}']; import near, far; "
    lines += "open('log.txt', 'w').write('x'); open('log.txt').read(); "
    lines += "import tempfile as t; t.tempdir = None; t.TemporaryDirectory().cleanup(); "
    lines += "t.TemporaryFile(); t.mkstemp(); import numpy as np"
    own_notebook("train_grid", "import numpy as np", lines)
    own = {name for name in record_of("grid", TINY_GRID) if not name.startswith("laprl/")}
    assert own == {"notebooks/train_grid.ipynb", "src/near.py", os.path.relpath(outside / "far.py")}


@pytest.mark.parametrize("project", ["project", ".", "conda/share/project"])
def test_the_data_of_a_conda_environment_are_no_input(project, elsewhere, monkeypatch):
    shared = [elsewhere / "conda" / path.name for path in sources.PYTHON_DATA]
    monkeypatch.setattr(sources, "PYTHON_DATA", shared)
    recorder = sources.Recorder()
    recorder.root = elsewhere / project
    zone, own = elsewhere / "conda/share/zoneinfo/UTC", recorder.root / "prizes.json"
    recorder.note(own)
    if not project.startswith("conda"):  # A project that lies there keeps its own files.
        recorder.note(zone)
    assert list(recorder.seen) == [own]


def test_an_edit_in_the_middle_of_a_study_is_never_passed_off_as_complete():
    rewrite = "open('n.txt').read(); os.system('echo x >> n.txt'); import numpy as np"
    own_notebook("train_grid", "import numpy as np", f"import os; {rewrite}")
    write_study(seeds=[0])
    write({"n.txt": ""})
    assert "1 run is stale: n.txt changed after the launch" in laprl("study", "s", status=1)
    assert pd.read_csv("results/s/grid_runs.csv").stale.tolist() == [1]


def test_a_checkpoint_of_other_code_is_named_and_once_resumed_is_never_fresh():
    write({"helper.py": "X = 1"})
    own_notebook("train_grid", "import numpy as np", "import helper, time, numpy as np")
    edit_notebook(
        Path("notebooks/train_grid.ipynb"),
        "buffer.add(steps)",
        "buffer.add(steps); number or ((run.folder / 'stop').touch(), time.sleep(0.3))",
    )
    planned = single("grid", TINY_GRID)
    assert execute(planned, 1).state == "stopped"
    write({"helper.py": "X = 2"})
    assert execute(planned, 1).cause.startswith("helper.py changed after the launch")
    command = "train", "grid", "--out", planned.folder, *sets(TINY_GRID)
    assert "(helper.py changed); give --keep-stale" in refusal(*command)

    laprl(*command, "--keep-stale")
    assert summary(planned.folder)["resumes"] == 1
    for text in ("X = 1", "X = 2"):
        write({"helper.py": text})
        assert single("grid", TINY_GRID).folder != planned.folder
        assert single("grid", TINY_GRID, keep_stale=True).folder == planned.folder


def test_a_run_that_was_resumed_under_another_version_names_both():
    now = versions({})
    assert versions(now) == now
    assert versions(now | {"numpy": "0.1"})["numpy"] == f"0.1→{now['numpy']}"


def write_study(seeds, slip=0.3):
    settings = {name: value for name, value in TINY_GRID.items() if name != "map"}
    settings |= {"slip": slip, "checkpoint_seconds": 0, "steps": 4000, "min_updates": 30}
    grid = {"seeds": seeds, "settings": settings}
    grid["experiments"] = {"e": {"maps": "GridMaze-9", "variants": {"v": {}}}}
    write({"params.yaml": json.dumps({"studies": {"s": {"grid": grid}}})})


def write_project(state):
    """Each part of the state scales the step size, or is a setting, and so changes the result."""
    write_study(state["seeds"], state["slip"])
    write({"src/scale.py": f"FACTOR = {state['module']}", "gain.json": str(state["data"])})
    own_notebook(
        "train_grid",
        *('0}}"', f'0}}}}; SCALE = {state["constant"]}"'),
        *(
            "import numpy as np",
            "import json, sys; sys.path.append('src'); import scale, numpy as np",
        ),
        *(
            "lr = enc.lr *",
            f"lr = {state['cell']} * SCALE * scale.FACTOR"
            " * json.load(open('gain.json')) * enc.lr *",
        ),
    )


def tables():
    frames = {path.name: pd.read_csv(path, dtype=str) for path in Path("results/s").glob("*.csv")}
    texts = {name: f.drop(columns=TIMINGS, errors="ignore").to_csv() for name, f in frames.items()}
    return texts | {"study.json": Path("results/s/study.json").read_text()}


def kill_a_launch():
    def saved():
        return {path: digests.of_path(path) for path in Path().rglob(store.CHECKPOINT)}.items()

    before, launcher = saved(), start("laprl", "study", "s")
    wait_for(lambda: saved() - before or launcher.poll() is not None)
    if launcher.poll() is None:
        kernels = psutil.Process(launcher.pid).children(recursive=True)
        for pid in (launcher.pid, *(kernel.pid for kernel in kernels)):
            os.kill(pid, signal.SIGKILL)
    launcher.communicate(timeout=60)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPRL_HISTORIES", 1))))
def test_any_history_ends_in_the_tables_of_its_final_state(seed, tmp_path_factory):
    """Every kind of edit is made once, in a random order, each followed by a random launch."""
    choices = dict.fromkeys(["module", "data", "constant", "cell"], (1, 2))
    choices |= {"slip": (0.3, 0.1), "seeds": ([0], [1, 0])}
    rng, state = random.Random(seed), {name: values[0] for name, values in choices.items()}
    edits = rng.sample(list(choices), len(choices)) + rng.sample(list(choices), 1)  # and an undo
    launches = rng.sample(
        [(), (), ("--keep-stale",), ("--missing",), ("--only", "seed 0"), "kill"], 6
    )
    write_project(state)
    laprl("study", "s")
    for name, launch in zip(edits, [*launches, "kill"], strict=True):
        state[name] = next(value for value in choices[name] if value != state[name])
        write_project(state)
        assert "0 to train" not in laprl("study", "s", "--dry-run") or name == edits[-1]
        kill_a_launch() if launch == "kill" else laprl("study", "s", *launch)
    laprl("study", "s")
    after_all_that = tables()

    with chdir(tmp_path_factory.mktemp("from nothing")):
        write_project(state)
        laprl("study", "s")
        assert tables() == after_all_that
