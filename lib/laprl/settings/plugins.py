"""The objectives and encoders that settings can name: built-in ones, and a user's `module:Name`."""

import pkgutil
import re
import site
import sys
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from laprl.settings.errors import UserError, choose, one_line

BUILT_IN = {
    # Objective(dim, **options)
    "objective": {
        "gdo": "laprl.laplacian.objectives:GDO",
        "ggdo": "laprl.laplacian.objectives:GGDO",
        "allo": "laprl.laplacian.objectives:ALLO",
        "agdo": "laprl.laplacian.objectives:AGDO",
        "rayleigh": "laprl.laplacian.rayleigh:Rayleigh",
        "band": "laprl.laplacian.band:Band",
    },
    # Encoder(shape, width, **options), from a batch of observations to batch × width
    "encoder": {
        "auto": "laprl.agents.encoders:default_encoder",
        "image": "laprl.agents.encoders:ImageEncoder",
        "picture": "laprl.agents.encoders:PictureEncoder",
        "dense": "laprl.agents.encoders:dense_encoder",
        "raw": "laprl.agents.encoders:raw_encoder",
        "mlp": "laprl.agents.mlp:relu_encoder",
    },
}


def spelling(kind: str, name: str) -> str:
    """Correct the case of a built-in name. A user's `module:Name` is returned as it is."""
    if re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
        return name
    try:
        return choose(kind, name, BUILT_IN[kind])
    except UserError as error:
        raise UserError(f"{error} One of your own is written my_module:MyName") from None


def load(kind: str, name: str) -> Any:
    """Import the objective or encoder of this name."""
    find_own_module(name)
    try:
        return pkgutil.resolve_name(BUILT_IN[kind].get(name, name))
    except Exception as error:  # It is the user's code, and may raise anything.
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise UserError(f"{kind} {name} does not import: {cause}") from None


def find_own_module(name: str) -> None:
    """Let a `module:Name` that is not imported yet come from the working folder.

    Other names leave Python's path alone, so that opening a run from inside a stranger's folder
    imports nothing from there.
    """
    if ":" in name and name.partition(":")[0] not in sys.modules:
        use_working_folder()


def use_working_folder() -> None:
    """Put the working folder on Python's path, before installed packages, as IPython does."""
    folder, installed = str(Path.cwd()), {*site.getsitepackages(), site.getusersitepackages()}
    if folder not in sys.path:
        place = next((i for i, entry in enumerate(sys.path) if entry in installed), len(sys.path))
        sys.path.insert(place, folder)
    invalidate_caches()
