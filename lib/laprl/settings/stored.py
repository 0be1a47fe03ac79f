"""The settings of a stored run, which may be older than some of today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from laprl.envs.names import family
from laprl.settings.environments import probe
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings, RunSettings, ShapleySettings
from laprl.settings.resolve import resolve_grid, resolve_pqn
from laprl.settings.schema import layer

RELEASED_DUAL_LR = 1e-4
"""What the grid preset `paper` had, before grid runs had the setting `init`."""


def as_run(values: Mapping[str, Any]) -> RunSettings:
    """The settings that the run was trained under. One that it lacks behaves as it did then."""
    if "episodes" in values:
        return ShapleySettings.parse(values)
    if "method" not in values:
        return GridSettings.parse(values)
    released: dict[str, Any] = {"atari.fire": False} if family(values["env"]) == "atari" else {}
    if "observation" not in values and family(values["env"]) == "gym":
        space, layout = probe(values["env"]).space, "flat"
        shape = space.shape or ()
        if space.dtype == np.uint8 and len(shape) in (2, 3):
            leading = len(shape) == 3 and shape[0] <= 4 < shape[2]
            layout = "channels_first" if leading else "channels_last"
        released["observation"] = {"layout": layout, "loose_bounds": []}
    return PQNSettings.parse(layer(released, values))


def same_settings(values: Mapping[str, Any], wanted: RunSettings) -> bool:
    """Whether a stored run had these settings, or the same command would give them today."""
    try:
        if as_run(values).identity() == wanted.identity():
            return True
        if not _lacks(values, wanted.model_dump()):
            return False
        if isinstance(wanted, GridSettings):
            corrected = values.get("dual_lr") == RELEASED_DUAL_LR and "init" not in values
            asked = {k: v for k, v in values.items() if not (corrected and k == "dual_lr")}
            return resolve_grid(asked).identity() == wanted.identity()
        return "method" in values and resolve_pqn(values).identity() == wanted.identity()
    except UserError:  # Its environment is gone, or one of its settings is.
        return False


def _lacks(values: Mapping[str, Any], today: Mapping[str, Any]) -> bool:
    return any(
        key not in values or (isinstance(inner, Mapping) and _lacks(values[key], inner))
        for key, inner in today.items()
    )


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """The dotted names of the settings that both have, with different values."""
    names = []
    for key, value in first.items():
        other = second.get(key, value)
        if isinstance(value, Mapping) and isinstance(other, Mapping):
            names += [f"{key}.{inner}" for inner in differences(value, other)]
        elif value != other:
            names.append(key)
    return names
