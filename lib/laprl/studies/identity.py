"""The code that trains a run: its notebook, and each module of ours or the user's that it imports.

Prose, comments, docstrings, formatting and plots are left out, so editing them retrains nothing.
"""

import ast
import hashlib
import json
import re
import site
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import laprl
from laprl.settings.errors import UserError
from laprl.settings.own_code import use_working_folder
from laprl.studies.project import PACKAGE

Code = Mapping[str, str]
"""A digest for each file, by its path from where Python imports it."""
IGNORED_CELLS = {"parameters", "plot", "live"}
BOOKKEEPING = ("cli", "launch", "studies", "report", "text", "runs", "settings")
"""Settings enter a run's identity by their values, and the rest of these cannot change a result."""
SETTINGS = "laprl.settings.kinds"
LISTED = 5
KNOWN: dict[bytes, str] = {}
"""The digest of each source that this process has read."""


class CodeChangedError(UserError):
    """The code on disk is no longer what a run would be filed under."""

    ADVICE = "run the same command again, with --keep-stale to keep the finished runs"

    def __init__(self, files: list[str]) -> None:
        super().__init__(f"{describe(files)} after the launch; {self.ADVICE}")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def code_of(
    notebook: Path, named: Iterable[str] = (), unused: Iterable[str] = (), package: Path = PACKAGE
) -> Code:
    """The notebook, the modules `named` in its settings, and all that they import.

    Installed packages are left out, except those named. So are the parts of laprl that the run
    leaves `unused`, unless the user's own modules import them.
    """
    use_working_folder()
    cells = [
        _parse("".join(cell["source"]))
        for cell in json.loads(notebook.read_bytes())["cells"]
        if cell["cell_type"] == "code" and not IGNORED_CELLS & set(cell["metadata"].get("tags", []))
    ]
    code = {notebook.name: digest(_canonical([line for cell in cells for line in cell.body]))}
    named, seen = list(named), set()
    followed = {name.partition(".")[0] for name in named} - {"gymnasium"}
    waiting = [(name, False) for cell in cells for name in _imports(cell, "")]
    waiting += [(name, True) for name in named]
    while waiting:
        name, theirs = entry = waiting.pop()
        top, _, inner = name.partition(".")
        if top == "laprl" and inner in laprl.HOMES:
            name, inner = f"laprl.{laprl.HOMES[inner]}", laprl.HOMES[inner]
        skipped = [*BOOKKEEPING, *(() if theirs else unused)]
        if entry in seen or (top == "laprl" and (not inner or _within(inner, skipped))):
            continue
        seen.add(entry)
        if "." in name:  # Importing a module runs its packages' __init__ first.
            waiting.append((name.rpartition(".")[0], theirs))
        if path := _locate(name, package, top in followed):
            is_package = path.name == "__init__.py"
            file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
            code[file], imported = examine(source := path.read_bytes(), name, is_package)
            KNOWN[source] = code[file]
            waiting += [(other, theirs or top != "laprl") for other in imported]
    return dict(sorted(code.items()))


@lru_cache(4096)
def examine(source: bytes, name: str, is_package: bool) -> tuple[str, list[str]]:
    """A module's digest, and what it imports."""
    tree = _parse(source)
    if name == SETTINGS:  # Of these, only what is derived from the values.
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        derived = [f for f in functions if "property" in map(ast.unparse, f.decorator_list)]
        return digest(_canonical(derived)), []
    parent = name if is_package else name.rpartition(".")[0]
    return digest(_canonical(tree)), list(_imports(tree, parent))


def changed_files(before: Code, now: Code) -> list[str]:
    return sorted(file for file in {*before, *now} if before.get(file) != now.get(file))


def changed(before: Iterable[Code | None], now: Code) -> str:
    """In words, how the code of some stored runs differs from `now`. None is unrecorded code."""
    files = sorted({file for code in before if code for file in changed_files(code, now)})
    return describe(files) if files else "made by an earlier release, or in a notebook"


def describe(files: list[str]) -> str:
    more = f" and {len(files) - LISTED} more" if len(files) > LISTED else ""
    return f"{', '.join(files[:LISTED])}{more} changed"


def _within(name: str, packages: Iterable[str]) -> bool:
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def _locate(name: str, package: Path, even_installed: bool) -> Path | None:
    """A module's source, found without running any of it."""
    top, *inner = name.split(".")
    try:
        spec = (
            PathFinder.find_spec(top, [str(package.parent)]) if top == "laprl" else find_spec(top)
        )
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = [package] if top == "laprl" else list(map(Path, spec.submodule_search_locations or []))
    files = [Path(spec.origin)] if spec.origin and not inner else []
    for place in places if inner else []:
        base = place.joinpath(*inner)
        files += [base / "__init__.py", base.with_suffix(".py")]
    for path in files:
        wanted = top == "laprl" or even_installed or not str(path).startswith(_installed())
        if wanted and path.suffix == ".py" and path.is_file():
            return path
    return None


@cache
def _installed() -> tuple[str, ...]:
    folders = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return tuple(f"{folder}/" for folder in folders)


def _parse(source: str | bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # A cell with IPython's magics, or code that will fail.
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            text = source if isinstance(source, str) else source.decode()
            return ast.parse(TransformerManager().transform_cell(text))
        except (SyntaxError, ValueError):
            return ast.parse(f"unparsed = {source!r}")


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    """Import statements, `import_module("name")`, and entry points such as "name:Class"."""
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            if level <= (package.count(".") + 1 if package else 0):
                base = resolve_name("." * level + (module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in names))
        case ast.Call(func=function, args=[ast.Constant(value=str(text)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__")):
                yield package + text if text.startswith(".") else text
        case ast.Constant(value=str(text)):
            if entry_point := re.fullmatch(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.-]*", text):
                yield entry_point[1]
    for child in ast.iter_child_nodes(node):
        yield from _imports(child, package)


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
    empty = isinstance(node, ast.Constant) and node.value == ""
    return empty and any(isinstance(sibling, ast.FormattedValue) for sibling in siblings)
