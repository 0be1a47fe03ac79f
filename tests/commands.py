"""The real commands, run as a user runs them."""

import json
import subprocess
import sys
import time

import matplotlib.pyplot as plt
import pytest

from laprl import cli

TINY_GRID = {"map": "GridMaze-9", "steps": 2000, "learning_starts": 500, "encoder.hidden": [32]}
TINY_GRID |= {"min_updates": 1, "updates_per_step": 0.05}


def sets(settings):
    return [
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]


def start(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    return subprocess.Popen([str(word) for word in words], start_new_session=True, **options)


def run(*words, status=0, **options):
    process = start(*words, **options)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status, output
    return output


def refusal(capsys, *words):
    """The one line with which the command line, run in this process, refuses."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(sys, "argv", ["laprl", *map(str, words)])
        cli.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code == 2
    return line


def laprl(capsys, *words):
    """What the command line, run in this process, prints as it succeeds."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(sys, "argv", ["laprl", *map(str, words)])
        cli.main()
    output = "".join(capsys.readouterr())
    assert stopped.value.code == 0, output
    return output


def run_cells(notebook, job=None):
    """A notebook's code in this process, which spares the start of a kernel."""
    scope = {"__name__": "__main__"}
    for cell in json.loads(notebook.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(line for line in cell["source"] if not line.startswith("%")), scope)
        if job is not None and "parameters" in cell["metadata"].get("tags", []):
            scope["job"] = job
    plt.close("all")
    return scope


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def edit_notebook(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
