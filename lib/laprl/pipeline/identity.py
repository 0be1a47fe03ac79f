"""A digest of the code that trains a run: its notebook, and the modules that it imports.

Prose, comments, docstrings, formatting and plots are left out, so editing them retrains nothing.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from laprl.pipeline.project import PACKAGE

IGNORED_CELLS = {"parameters", "plot"}
IGNORED_PACKAGES = {"report", "study"}
"""Settings enter a run's identity by their values, and the rest of these cannot change a result."""
KEPT_PREFIX = "laprl.study.build_"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def fingerprint(notebook: Path, package: Path = PACKAGE) -> str:
    cells = [
        _parse("".join(cell["source"]))
        for cell in json.loads(notebook.read_bytes())["cells"]
        if cell["cell_type"] == "code" and not IGNORED_CELLS & set(cell["metadata"].get("tags", []))
    ]
    modules: dict[str, ast.Module] = {}
    waiting = [name for cell in cells for name in _imports(cell)]
    while waiting:
        name = waiting.pop()
        top, *inner = name.split(".")
        if top != "laprl" or name in modules:
            continue
        if inner and inner[0] in IGNORED_PACKAGES and not name.startswith(KEPT_PREFIX):
            continue
        base = package.joinpath(*inner)
        for path in (base / "__init__.py", base.with_suffix(".py")):
            if path.is_file():
                modules[name] = _parse(path.read_text("utf-8"))
                waiting += _imports(modules[name])
    statements = _canonical([statement for cell in cells for statement in cell.body])
    return digest([statements, {name: _canonical(tree) for name, tree in modules.items()}])


def _parse(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # A cell with IPython's magics, or one that will fail when it is run.
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            return ast.parse(TransformerManager().transform_cell(source))
        except SyntaxError:
            return ast.parse(f"unparsed = {source!r}")


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _canonical(node: Any) -> Any:
    """The tree without what `ast.dump` shows differently from one Python to the next."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_silent(item, node)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _canonical(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _is_silent(node: Any, siblings: list[Any]) -> bool:
    """A docstring, or the empty piece that some Pythons put in an f-string."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    in_f_string = any(isinstance(sibling, ast.FormattedValue) for sibling in siblings)
    return in_f_string and isinstance(node, ast.Constant) and node.value == ""
