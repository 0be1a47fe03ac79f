"""`laprl init`, and bringing a folder from an earlier one up to date."""

import json
import shutil
from pathlib import Path

import pytest
from commands import TINY_GRID, edit_notebook, laprl, refusal, run, sets

from laprl.runs import provenance, sources
from laprl.studies import init

pytestmark = pytest.mark.usefixtures("elsewhere")


def test_init_never_overwrites():
    laprl("init", "mine")
    Path("mine/params.yaml").write_text("mine")
    shutil.rmtree("mine/notebooks")
    assert "params.yaml exists" in refusal("init", "mine")
    assert Path("mine/params.yaml").read_text() == "mine"
    assert not Path("mine/notebooks").exists()


def test_init_commits_only_where_there_is_no_history():
    laprl("init", "a")
    head = run("git", "rev-parse", "HEAD", cwd="a")
    assert run("git", "status", "--short", cwd="a") == ""
    laprl("init", "a/inner")
    assert run("git", "rev-parse", "HEAD", cwd="a/inner") == head

    Path("a/results/.gitignore").write_text("a result")
    assert provenance.commit(Path("a/notebooks")) == head[:12]
    Path("a/params.yaml").write_text("changed")
    assert provenance.commit(Path("a")) == f"{head[:12]}-dirty"


def test_upgrade_renews_what_was_not_edited_and_loses_nothing(monkeypatch):
    earlier = Path(shutil.copytree(sources.TEMPLATE / "notebooks", "earlier/notebooks")).parent
    for name in ("params.yaml", "dvc.yaml"):
        Path(earlier, name).write_text("# earlier\n" + (sources.TEMPLATE / name).read_text())
    for name in ("train_grid", "train_pqn", "shapley"):
        edit_notebook(
            earlier / f"notebooks/{name}.ipynb", "from laprl.training", "from laprl.study.job"
        )
    (earlier / "notebooks/train_features.ipynb").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(init, "TEMPLATE", earlier.absolute())
        laprl("init", "mine")
    monkeypatch.chdir("mine")
    assert "run `laprl init --upgrade`" in refusal("train", "grid", *sets(TINY_GRID))

    edit_notebook(Path("notebooks/train_pqn.ipynb"), "## Collect", "## My notes")
    notebook = json.loads(Path("notebooks/shapley.ipynb").read_text())
    notebook["cells"][1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "1"}]
    Path("notebooks/shapley.ipynb").write_text(json.dumps(notebook))
    before = {
        path: path.read_text() for path in [*Path("notebooks").iterdir(), Path("params.yaml")]
    }
    assert "kept notebooks/train_pqn.ipynb, which you edited" in laprl("init", "--upgrade")

    for name in ("notebooks/train_pqn.ipynb", "params.yaml"):
        assert Path(name).read_text() == before[Path(name)]
    assert (
        Path("notebooks/shapley.old.ipynb").read_text() == before[Path("notebooks/shapley.ipynb")]
    )
    for name in ("train_grid", "train_features", "shapley", "train_pqn.new"):
        today = sources.TEMPLATE / f"notebooks/{name.removesuffix('.new')}.ipynb"
        assert Path(f"notebooks/{name}.ipynb").read_text() == today.read_text()
    assert "earlier" not in Path("dvc.yaml").read_text()
    listing = sorted(Path("notebooks").iterdir())
    laprl("init", "--upgrade")
    assert sorted(Path("notebooks").iterdir()) == listing
