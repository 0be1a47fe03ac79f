"""The record of what made a result: the files that its process really imported or opened.

Python's audit hook reports each file as it is opened, which covers modules and data alike. The
record maps each file's name to its digest, and a result is stale once one of them differs.
"""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from laprl.runs import digests

Code = dict[str, str]
MIXED = "mixed"
"""Stands for the digest of a file that changed between the start of a run and its end."""

PACKAGE = Path(__file__).absolute().parents[1]
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
"""Where the shipped notebooks are: in the package or, for an editable install, in its checkout."""
SCIENCE = {"laplacian", "envs", "agents", "build"}
"""The folders of the library that can change a result. Settings count by their values."""
SITES = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
INSTALLED = tuple(f"{folder}/" for folder in (sysconfig.get_path("stdlib"), *SITES))
PYTHON_DATA = [Path(sys.base_prefix, name) for name in ("etc", "fonts", "lib", "share", "ssl")]
"""A conda environment has system folders of its own, with such things as time zones."""
BOOKKEEPING = tuple(f"{PACKAGE / folder}/" for folder in ("settings", "runs", "studies", "launch"))
SYSTEM = re.compile(r"/(proc|sys|dev|etc|usr|run)(/|$)|.*/(torchinductor_|_remote_module_)")
"""The system's own files, and the code that PyTorch generates in temporary folders."""
NO_READERS = re.compile(r"/filelock/|/torch/__init__\.py$")
"""These touch a project's folder only to lock a file, or to search for CUDA's libraries."""
HIDDEN = re.compile(r"(^|/)(\.[^./][^/]*|__pycache__)/")
EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir"}
LISTED = 5


class Recorder:
    """Notes the digest of each of the project's files at the moment when it is read."""

    def __init__(self) -> None:
        self.root: Path | None = None
        self.seen: dict[Path, str] = {}
        self._written: set[Path] = set()
        self._read_by_this_run: set[Path] = set()

    def start(self) -> None:
        """Record from now on, for the project in the working folder."""
        if self.root is None:
            sys.addaudithook(self._hear)
        if self.root != Path.cwd():
            self.root, self.seen, self._written = Path.cwd(), {}, set()
            for path in imported_files():
                self.note(path)

    def begin_run(self) -> None:
        """Mark the start of a run. From now on, a file that is read in two versions is `MIXED`."""
        self.start()
        self._read_by_this_run.clear()

    def code(self, modules: Collection[str] = ()) -> Code:
        """Return the record so far. The plug-in `modules` are in it even if they are installed."""
        packages = {name.partition(".")[0] for name in modules} - {"gymnasium", "torch"}
        named = {path: digests.of_path(path) for path in imported_files(packages)}
        return {name_of(path, self.root): value for path, value in (named | self.seen).items()}

    def note(self, path: Path) -> None:
        if self._is_ours(path) and path not in self._written:
            now = digests.of_path(path)
            again = path in self._read_by_this_run and self.seen.get(path, now) != now
            self.seen[path] = MIXED if again else now
            self._read_by_this_run.add(path)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in EVENTS or isinstance(arguments[0], int):
            return
        path = Path(os.path.abspath(os.fsdecode(arguments[0] or ".")))  # noqa: PTH100
        if event == "os.mkdir":
            self._written |= set() if path.exists() else {path}
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._written.add(path)  # What a run writes is no input, even if it reads it back.
            if self.seen.get(path) == digests.ABSENT:
                del self.seen[path]
        elif path.suffix == ".pyc" and path.parent.name == "__pycache__":
            if self._is_ours(path.parents[1] / f"{path.name.partition('.')[0]}.py"):
                # Python then reads the source. Bytecode can outlive an edit made within a second.
                raise FileNotFoundError(path)
        elif self._is_ours(path) and _is_input(event):
            self.note(path)

    def _is_ours(self, path: Path) -> bool:
        if path.is_relative_to(PACKAGE):
            return path.suffix == ".py" and path.relative_to(PACKAGE).parts[0] in SCIENCE
        if f"{path}/".startswith(INSTALLED) or self.root is None:
            return False
        if any(path.is_relative_to(f) and not self.root.is_relative_to(f) for f in PYTHON_DATA):
            return False
        if path.is_relative_to(self.root):
            return not HIDDEN.search(f"{path.relative_to(self.root).parent}/")
        return not (SYSTEM.match(str(path)) or HIDDEN.search(os.path.relpath(path, self.root)))


recorder = Recorder()


def _is_input(event: str) -> bool:
    """Tell an input from laprl's own bookkeeping, and from Python's search for a module."""
    frame: Any = sys._getframe(2)
    while frame:
        file = frame.f_code.co_filename
        if "importlib" in file:
            return event == "open" and file.startswith("<frozen")
        if not file.startswith(("<frozen", INSTALLED[0])) or file.startswith(INSTALLED[1:]):
            return not (file.startswith(BOOKKEEPING) or NO_READERS.search(file))
        frame = frame.f_back
    return False


def imported_files(packages: Collection[str] | None = None) -> list[Path]:
    """List the source files of the imported modules, or of those in some top-level `packages`."""
    files = (
        getattr(module, "__dict__", {}).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if packages is None or name.partition(".")[0] in packages
    )
    return [Path(file) for file in files if file.startswith("/") and file.endswith(".py")]


def name_of(path: Path, root: Path | None = None) -> str:
    """Name a file so that `locate` finds it in another clone or installation."""
    notebook = path.parent == TEMPLATE / "notebooks"
    bases = [TEMPLATE] if notebook else [PACKAGE.parent] if path.is_relative_to(PACKAGE) else SITES
    return os.path.relpath(path, next(filter(path.is_relative_to, bases), root))


def locate(name: str) -> Path:
    """Find a named file in the project or, failing that, among what is shipped or installed."""
    shipped = {"laprl": [PACKAGE.parent], "notebooks": [Path.cwd(), TEMPLATE]}
    bases = shipped.get(name.partition("/")[0], [Path.cwd(), *SITES])
    return next((base / name for base in bases if (base / name).exists()), bases[0] / name)


def on_disk(name: str) -> str:
    """Return the digest that the named file has now."""
    return digests.of_path(locate(name))


def changed(code: Mapping[str, str] | None, now: Callable[[str], str] = on_disk) -> list[str]:
    """List the files that differ from a record. Give a cached `now` to check many records."""
    if not code:  # The first release recorded none.
        return ["laprl"]
    return sorted(name for name, value in code.items() if now(name) != value)


def merged(earlier: Mapping[str, str], later: Mapping[str, str]) -> Code:
    """Join the records of two parts of one run."""
    both = {name: new if earlier.get(name, new) == new else MIXED for name, new in later.items()}
    return dict(sorted({**earlier, **both}.items()))


def describe(files: Iterable[str]) -> str:
    names = sorted(set(files))
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return f"{', '.join(names[:LISTED])}{more} changed"
