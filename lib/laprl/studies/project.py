"""Where a project keeps its notebooks, its params.yaml and its results."""

import os
from pathlib import Path

from laprl.runs import sources


def notebook(name: str) -> Path:
    """Find a notebook in the working folder, or else among those that laprl ships."""
    return sources.locate(f"notebooks/{name}.ipynb")


def params_file() -> Path:
    own = Path("params.yaml").absolute()
    return own if own.is_file() else sources.TEMPLATE / own.name


def results(study: str) -> Path:
    return Path("results", study).absolute()


def run_store(study: str) -> Path:
    """Return the folder of a study's runs.

    `dvc exp run --temp` works in a copy of the project, which it then deletes. Its runs go to the
    store of the project itself, which DVC names in DVC_ROOT.
    """
    root = Path(os.environ.get("DVC_ROOT", ".")).absolute()
    in_a_copy = Path.cwd().is_relative_to(root / ".dvc")
    return (root if in_a_copy else Path.cwd()) / "results" / study / "runs"
