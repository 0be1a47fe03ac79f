"""Digests of the files that a run uses. Prose, comments and formatting are no part of them."""

import ast
import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

from laprl.settings.errors import UserError

ABSENT = "absent"
DRAWING = {"plot", "live"}
"""Notebook cells with these tags only draw, so editing one changes no result."""
_parsing = RLock()


def digest(value: Any) -> str:
    """Return a short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def of_path(path: Path) -> str:
    """Digest a module or a notebook by its code, a folder by its listing, and data by its bytes."""
    try:
        status = path.stat()
        return _of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return ABSENT


@lru_cache(4096)
def _of_version(path: Path, *version: int) -> str:
    if path.is_dir():
        return digest(sorted(p.name for p in path.iterdir() if not p.name.startswith((".", "__"))))
    if not path.is_file():
        return ABSENT
    if path.suffix == ".py":
        return digest(_canonical(parse(path.read_bytes())))
    if path.suffix == ".ipynb":
        return of_cells(training_cells(read_notebook(path)))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def of_cells(sources: Iterable[str]) -> str:
    """Digest cells without their default `job`, since a run's settings count by their values."""
    lines = [line for source in sources for line in parse(source).body if not sets_job(line)]
    return digest(_canonical(lines))


def read_notebook(path: Path) -> dict[str, Any]:
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
            cell["metadata"].setdefault("tags", [])
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path} is damaged, or no notebook") from None
    return dict(notebook)


def training_cells(notebook: dict[str, Any]) -> list[str]:
    """Return the source of each code cell that does more than draw."""
    code = (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    return [cell["source"] for cell in code if not DRAWING & set(cell["metadata"]["tags"])]


def sets_job(line: ast.stmt) -> bool:
    return isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "job"


def parse(source: str | bytes) -> ast.Module:
    """Parse Python, or a cell with IPython's magics. Broken code becomes one opaque line."""
    with _parsing:  # In some releases of Python 3.11, two threads that parse at once can fail.
        return _parse(source)


def _parse(source: str | bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            text = source if isinstance(source, str) else source.decode()
            return ast.parse(TransformerManager().transform_cell(text))
        except (SyntaxError, ValueError):
            return ast.parse(f"unparsed = {source!r}")


def _canonical(node: Any) -> Any:
    """Return a syntax tree as plain lists, which are the same in every version of Python."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_silent(item, node)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _canonical(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _is_silent(node: Any, siblings: list[Any]) -> bool:
    """Recognise a docstring, or the empty piece that some Pythons put in an f-string."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    empty = isinstance(node, ast.Constant) and node.value == ""
    return empty and any(isinstance(sibling, ast.FormattedValue) for sibling in siblings)
