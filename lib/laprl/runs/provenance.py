"""What a result was made with."""

import platform
import re
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PACKAGES = ("laprl", "torch", "numpy", "scipy", "gymnasium", "ale-py")


def commit(folder: Path) -> str | None:
    """The checked-out commit, with `-dirty` after edits. None outside a repository."""

    def git(*words: str) -> str:
        command = ["git", "-C", str(folder), *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    if not shutil.which("git") or not (head := git("rev-parse", "--verify", "--short=12", "HEAD")):
        return None
    # The pipeline itself rewrites these two.
    edits = git("diff", "--numstat", "HEAD", "--", ":/", ":/!results", ":/!dvc.lock")
    return f"{head}-dirty" if edits else head


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # laprl itself, when it is run from its source folder
            continue
    return found
