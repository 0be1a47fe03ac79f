"""The objectives and encoders that settings can name. A user's `module:Name` stands beside them."""

import pkgutil
import re
from typing import Any

from laprl.settings.errors import UserError, choose, one_line
from laprl.settings.own_code import use_working_folder

REGISTRY = {
    # Objective(dim, **options)
    "objective": {
        "gdo": "laprl.laplacian.objectives:GDO",
        "ggdo": "laprl.laplacian.objectives:GGDO",
        "allo": "laprl.laplacian.objectives:ALLO",
        "agdo": "laprl.laplacian.objectives:AGDO",
        "rayleigh": "laprl.laplacian.rayleigh:Rayleigh",
    },
    # Encoder(shape, width, **options), from a batch of observations to batch × width
    "encoder": {
        "auto": "laprl.agents.encoders:default_encoder",
        "image": "laprl.agents.encoders:ImageEncoder",
        "picture": "laprl.agents.encoders:PictureEncoder",
        "dense": "laprl.agents.encoders:dense_encoder",
        "mlp": "laprl.agents.mlp:relu_encoder",
    },
}


def spelling(kind: str, name: str) -> str:
    """A built-in name as the registry has it, or a plug-in's as it was given."""
    if re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
        return name
    try:
        return choose(kind, name, REGISTRY[kind])
    except UserError as error:
        raise UserError(f"{error} One of your own is written my_module:MyName") from None


def target(kind: str, name: str) -> str:
    return REGISTRY[kind].get(name, name)


def load(kind: str, name: str) -> Any:
    use_working_folder()
    try:
        return pkgutil.resolve_name(target(kind, name))
    except Exception as error:  # It is the user's code, and may raise anything.
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise UserError(f"{kind} {name} does not import: {cause}") from None
