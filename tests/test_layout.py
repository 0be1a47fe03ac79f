"""The library's imports run one way, and the notebooks keep to its public modules."""

import ast
import sys

import pytest
from commands import run

from laprl import training
from laprl.runs import digests, sources

FLOORS = [
    {"text"},
    {"laplacian", "envs"},
    {"agents"},
    {"settings"},
    {"build"},
    {"runs"},
    {"studies", "report"},
    {"launch"},
    {"cli", "training", "__init__"},
    {"__main__"},
]
"""A part of the library imports only from lower floors."""
FLOOR = {part: number for number, parts in enumerate(FLOORS) for part in parts}
NOTEBOOKS = sorted((sources.TEMPLATE / "notebooks").glob("*.ipynb"))


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    upward = []
    for path in sources.PACKAGE.rglob("*.py"):
        part = path.relative_to(sources.PACKAGE).parts[0].removesuffix(".py")
        for name in imports(ast.parse(path.read_text())):
            other = name.split(".")[1] if name.startswith("laprl.") else part
            if other != part and FLOOR.get(other, FLOOR["__init__"]) >= FLOOR[part]:
                upward.append(f"{part}/{path.name} imports {name}")
    assert not upward


def test_the_learner_loads_nothing_that_only_the_studies_need():
    code = "import sys; from laprl import LaplacianLearner, Rayleigh; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code).split())
    assert not loaded & {"ale_py", "dvc", "papermill", "matplotlib"}


def test_every_name_for_the_notebooks_exists():
    assert all(getattr(training, name) is not None for name in training.__all__)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_imports_only_the_listed_modules_and_has_no_outputs(path):
    cells = [cell for cell in digests.read_notebook(path)["cells"] if cell["cell_type"] == "code"]
    names = [name for cell in cells for name in imports(digests.parse(cell["source"]))]
    parts = {name.split(".")[1] for name in names if name.startswith("laprl.")}
    assert not parts & {"settings", "build", "runs", "studies", "launch"}
    assert not any(cell["outputs"] for cell in cells)
    if "Run(job" in path.read_text():
        assert max(len(cell["source"].splitlines()) for cell in cells) <= 35
