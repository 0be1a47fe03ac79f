"""The manual's links lead somewhere, and its studies and commands are valid."""

import json
import re
import shlex
from pathlib import Path

import pytest
from commands import laprl

from laprl import cli
from laprl.settings.yaml import read_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "results/README.md")]
PAGES += sorted(ROOT.glob("docs/*.md"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert not broken


def test_every_page_that_the_code_names_exists():
    files = [*ROOT.glob("lib/**/*.py"), *ROOT.glob("notebooks/*.ipynb"), ROOT / "params.yaml"]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named and not {name for name in named if not (ROOT / name).exists()}


@pytest.mark.usefixtures("elsewhere")
@pytest.mark.parametrize("name", ["studies.md", "own-ideas.md"])
def test_a_pages_study_can_be_planned(name):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / name).read_text("utf-8"), re.DOTALL)[1]
    Path("params.yaml").write_text(json.dumps(read_yaml(text, name)))
    for folder in ("maps", "notebooks"):
        Path(folder).mkdir()
    Path("maps/mine.txt").write_text("....\n" * 4)
    Path("notebooks/mine.ipynb").write_bytes((ROOT / "notebooks/auxiliary_loss.ipynb").read_bytes())
    assert "to train: PQN:S on" in laprl("study", "mine", "--dry-run")


@pytest.mark.usefixtures("elsewhere")
def test_every_training_command_has_valid_settings(monkeypatch):
    def launch(jobs, *_):
        raise cli.IncompleteError(f"would train {jobs[0].label}", 1)

    monkeypatch.setattr(cli, "launch", launch)
    text = "".join(page.read_text("utf-8") for page in PAGES)
    commands = re.findall(r"(?m)^laprl (train .*)", text)
    assert len(commands) > 4
    for command in commands:
        assert "would train" in laprl(*shlex.split(command, comments=True), status=1)
