"""What a run's identity covers, and the check that it runs that very code."""

import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from commands import TINY_GRID, edit_notebook, refusal, sets

from laprl.launch import execute
from laprl.runs import store
from laprl.settings.resolve import resolve_grid, resolve_pqn
from laprl.studies import project
from laprl.studies.identity import changed_files, code_of
from laprl.studies.jobs import code_for
from laprl.studies.single import single

pytestmark = pytest.mark.usefixtures("elsewhere")
RUNS = {
    "grid": resolve_grid(),
    "td": resolve_pqn({"env": "pong", "method": "PQN:S"}),
    "fusion": resolve_pqn({"env": "CartPole-v1"}),
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def own_notebook(name, first_line):
    shutil.copytree(project.template() / "notebooks", "notebooks")
    edit_notebook(project.notebook(name), "import numpy as np", f"{first_line}; import numpy as np")
    return project.notebook(name)


@pytest.mark.parametrize(
    ("file", "old", "new", "retrained"),
    [
        ("laplacian/objectives.py", '"""', '"""So: ', ""),
        ("agents/qlambda.py", "import numpy as np\n", "import numpy as np  # note\n\n", ""),
        ("report/maps.py", '"0.55"', '"0.5"', ""),
        ("study/presets.py", '"steps": 512_000', '"steps": 1', ""),
        ("study/settings.py", "slip: Fraction = 0.3", "slip: Fraction = 0.2", ""),
        ("study/settings.py", "num_envs * self.rollout_steps", "num_envs", "grid td fusion"),
        ("laplacian/objectives.py", "graph.sum() + linear", "linear", "grid fusion"),
        ("agents/grid_agents.py", "value_loss / 2", "value_loss", "grid"),
        ("agents/qlambda.py", "lam * later", "later", "td fusion"),
        ("envs/atari.py", "FRAME_SKIP = 4", "FRAME_SKIP = 3", "td"),
        ("study/build_pqn.py", "batch_size=None", "batch_size=64", "td fusion"),
        ("study/checkpoint.py", "value.item()", "value", "grid td fusion"),
        ("notebooks/train_pqn.ipynb", ".square().mean() / 2", ".abs().mean()", "td fusion"),
    ],
)
def test_identities_follow_the_code_that_trains(file, old, new, retrained):
    package = Path(shutil.copytree(project.PACKAGE, "lib/laprl")).absolute()
    notebooks = shutil.copytree(project.template() / "notebooks", package / "notebooks")

    def codes():
        read = partial(code_of, package=package)
        return {
            name: code_for(notebooks / f"train_{name if name == 'grid' else 'pqn'}.ipynb", s, read)
            for name, s in RUNS.items()
        }

    before = codes()
    edit_notebook(package / file, old, new)
    assert [name for name, after in codes().items() if after != before[name]] == retrained.split()


def test_it_follows_every_way_into_the_users_modules(tmp_path_factory):
    outside = tmp_path_factory.mktemp("on the path")
    sys.path.append(str(outside))
    covered = {
        "mine/__init__.py": "import gymnasium; gymnasium.register('Mine-v0', 'mine.envs.own:make')",
        "mine/envs/own.py": (
            "import gymnasium, importlib, far\nfrom . import near\nfrom ..up import X\n"
            "from laprl import AGDO\nimportlib.import_module('by_name')\n"
            "def make():\n    import late\n    return gymnasium.make('CartPole-v1').unwrapped"
        ),
        "mine/envs/near.py": "",
        "mine/up.py": "X = 1",
        **dict.fromkeys(["by_name.py", "late.py", "helper.py"], ""),
    }
    write(covered | {"mine/unused.py": "", "unused.py": "", outside / "far.py": ""})
    settings = resolve_pqn({"env": "mine:Mine-v0", "method": "PQN:S"})
    code = code_for(own_notebook("train_pqn", "import helper"), settings)
    assert {f for f in code if not f.startswith("laprl/")} == {
        *covered,
        "far.py",
        "train_pqn.ipynb",
    }
    assert "laprl/laplacian/objectives.py" in code

    write({"mine/up.py": "X = 2", "late.py": "# a comment"})
    assert changed_files(code, code_for(project.notebook("train_pqn"), settings)) == ["mine/up.py"]


@pytest.mark.parametrize("after_the_launchers_check", [False, True])
def test_an_edit_after_the_launch_is_never_filed_under_the_old_identity(
    after_the_launchers_check, monkeypatch
):
    write({"helper.py": "X = 1"})
    own_notebook("train_grid", "import helper")
    job = single(resolve_grid(TINY_GRID), Path("run"))
    write({"helper.py": "X = 2"})
    if after_the_launchers_check:
        monkeypatch.setattr(execute, "code_for", lambda *_: job.code)
    state, cause = execute.execute(job, 1)
    assert (state, job.done) == ("failed", False)
    assert cause.startswith("helper.py changed after the launch")


def test_a_checkpoint_of_other_code_is_named_and_once_resumed_is_never_fresh():
    def filed(job):
        config = {
            "id": job.id,
            "settings": job.settings.model_dump(),
            "code": job.filed or job.code,
        }
        job.folder.mkdir(parents=True, exist_ok=True)
        store.write_record(job.folder / store.CONFIG, config)
        (job.folder / store.CHECKPOINT).touch()
        return job

    write({"helper.py": "X = 1"})
    own_notebook("train_grid", "import helper")
    settings = resolve_grid(TINY_GRID)
    first = filed(single(settings, None))
    write({"helper.py": "X = 2"})
    line = refusal("train", "grid", "--out", first.folder, *sets(TINY_GRID))
    assert "(helper.py changed); give --keep-stale" in line

    resumed = filed(single(settings, None, keep_stale=True))
    assert resumed.folder == first.folder
    assert resumed.id not in (first.id, single(settings, None).id)
    assert single(settings, None, keep_stale=True).id == resumed.id
    write({"helper.py": "X = 1"})
    undone = single(settings, None)
    assert undone.id == first.id
    assert undone.folder != first.folder
