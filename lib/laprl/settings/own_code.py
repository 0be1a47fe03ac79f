"""The user's own modules: they import from the working folder, in every process alike."""

import site
import sys
from importlib import invalidate_caches
from pathlib import Path


def use_working_folder() -> None:
    """Put it where IPython does: after the standard library, and before installed packages."""
    folder, installed = str(Path.cwd()), {*site.getsitepackages(), site.getusersitepackages()}
    if folder not in sys.path:
        place = next((i for i, entry in enumerate(sys.path) if entry in installed), len(sys.path))
        sys.path.insert(place, folder)
    invalidate_caches()
