"""`laprl init`: give a folder its own copy of the notebooks, params.yaml and dvc.yaml."""

import json
import shutil
import subprocess
from pathlib import Path

from laprl.runs import digests, store
from laprl.runs.sources import TEMPLATE
from laprl.settings.errors import UserError

SHIPPED = ".dvc/laprl.json"
"""In a working copy: the digests of the files as laprl wrote them, to tell what is edited."""
RELEASED = Path(__file__).with_name("released.json")
"""The same for the releases that kept no such list."""
SUPPORT = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvcignore": "__pycache__/\n.ipynb_checkpoints/\n",
    "results/.gitignore": "/quick/\n/*/runs/\n",
}


def init(folder: Path) -> None:
    """Make a working copy, in a git repository. If it would change a file, nothing is written."""
    files = _pipeline() | {"params.yaml": (TEMPLATE / "params.yaml").read_text("utf-8")} | SUPPORT
    for name, text in files.items():
        path = folder / name
        differs = path.is_dir() or (path.is_file() and path.read_bytes() != text.encode())
        if differs or (path.is_symlink() and not path.exists()):
            hint = (
                " For a folder from an earlier `laprl init`, add --upgrade."
                * (folder / ".dvc").is_dir()
            )
            raise UserError(f"{path} exists already; nothing was written.{hint}")
        if blocking := [parent for parent in path.parents if parent.is_file()]:
            raise UserError(f"{blocking[0]} is a file, not a folder; nothing was written")
    _write(folder, files)
    _prepare_git(folder, [*files, SHIPPED])


def upgrade(folder: Path) -> list[str]:
    """Bring today's notebooks and dvc.yaml into a working copy, and say what was done.

    A file that the user has edited stays, and today's version is written beside it.
    """
    if not (folder / "params.yaml").is_file():
        raise UserError(f"{folder} has no params.yaml, so it is no folder from `laprl init`")
    shipped = set(store.read_record(RELEASED)["digests"])
    if (folder / SHIPPED).exists():
        shipped |= set(store.read_record(folder / SHIPPED)["digests"])
    files, done = {}, []
    for name, text in _pipeline().items():
        path = folder / name
        theirs = path.read_text("utf-8", "replace") if path.exists() else None
        if theirs is not None and _digest(theirs) == _digest(text):
            continue
        if theirs is None or _digest(theirs) in shipped:
            if theirs and '"output_type"' in theirs:  # Its outputs are the user's.
                files[old := _beside(folder, name, "old", theirs)] = theirs
                done.append(f"kept the outputs of {name} in {old}")
            files[name] = text
            done.append(f"{'added' if theirs is None else 'replaced'} {name}")
        else:
            files[new := _beside(folder, name, "new", text)] = text
            done.append(
                f"kept {name}, which you edited; carry your edits over to {new}, then rename it"
            )
    _write(folder, files)
    if _git(folder, "rev-parse", "--git-dir") and (local := folder / ".dvc/config.local").exists():
        local.write_text(local.read_text().replace("    no_scm = true\n", ""))
    return done or ["everything is up to date"]


def _pipeline() -> dict[str, str]:
    """Return the notebooks and dvc.yaml. A working copy has no lib/ for its stages to depend on."""
    paths = sorted((TEMPLATE / "notebooks").glob("*.ipynb"))
    stages = (TEMPLATE / "dvc.yaml").read_text("utf-8").splitlines(keepends=True)
    files = {f"notebooks/{path.name}": path.read_text("utf-8") for path in paths}
    return files | {"dvc.yaml": "".join(line for line in stages if "- lib/" not in line)}


def _digest(text: str) -> str:
    """Digest what a person can edit. Merely opening or running a notebook changes none of it."""
    try:
        cells = json.loads(text)["cells"]
        return digests.digest(
            [["".join(c["source"]), c["metadata"].get("tags") or []] for c in cells]
        )
    except (ValueError, LookupError, TypeError):
        return digests.digest(text)


def _beside(folder: Path, name: str, mark: str, text: str) -> str:
    """Choose a name such as tour.new.ipynb that holds nothing else."""
    path = Path(name).with_suffix(f".{mark}{Path(name).suffix}")
    taken = (folder / path).exists() and (folder / path).read_bytes() != text.encode()
    return _beside(folder, str(path), mark, text) if taken else str(path)


def _write(folder: Path, files: dict[str, str]) -> None:
    files = files | {SHIPPED: store.record_text({"digests": [*map(_digest, _pipeline().values())]})}
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    store.write_together({folder / name: text for name, text in files.items()})


def _prepare_git(folder: Path, names: list[str]) -> None:
    """Give the folder a repository with a commit, as DVC's experiments need, unless it has one."""
    if not shutil.which("git"):
        (folder / ".dvc/config.local").write_text("[core]\n    no_scm = true\n")
        return
    if not _git(folder, "rev-parse", "--git-dir") or _git(folder, "check-ignore", "dvc.yaml"):
        _git(folder, "init")
    if not _git(folder, "rev-parse", "--verify", "HEAD"):
        named = _git(folder, "var", "GIT_COMMITTER_IDENT")
        author = [] if named else ["-c", "user.name=laprl", "-c", "user.email="]
        _git(folder, "add", "--", *names)
        _git(folder, *author, "commit", "--message=Start from laprl's notebooks", "--", *names)


def _git(folder: Path, *words: str) -> bool:
    command = ["git", "-C", str(folder), *words]
    return bool(shutil.which("git")) and not subprocess.run(command, capture_output=True).returncode
