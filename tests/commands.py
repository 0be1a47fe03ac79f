"""The real commands, run as a user runs them."""

import io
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


def refusal(*words):
    """The one line with which the command line refuses."""
    (line,) = laprl(*words, status=2).splitlines()
    return line


def laprl(*words, status=0):
    """What the command line prints, run in this process, whose kernels start at once."""
    output = io.StringIO()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:
        for name, value in {
            "argv": ["laprl", *map(str, words)],
            "stdout": output,
            "stderr": output,
        }.items():
            patch.setattr(sys, name, value)
        cli.main()
    assert stopped.value.code == status, output.getvalue()
    return output.getvalue()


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
