"""The settings of a stored run, which may come from an earlier release, or from a stranger."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from laprl.envs.names import family
from laprl.settings.environments import probe
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings, RunSettings, ShapleySettings
from laprl.settings.resolve import settle
from laprl.settings.schema import dotted, layer

FORMER_PRESETS: dict[str, dict[str, Any]] = {
    "grid": {"dual_lr": 1e-4},
    "pqn": {"laplacian.clip": 4, "laplacian.self_normalise": True, "laplacian.hops": 3},
}
"""Values that the presets of earlier releases gave, and that today's have corrected."""


def parse_stored(values: Mapping[str, Any]) -> RunSettings:
    """Read stored settings as they stand. This imports nothing that they name."""
    if "episodes" in values:
        return ShapleySettings.parse(values)
    return (PQNSettings if "method" in values else GridSettings).parse(values)


def as_run(values: Mapping[str, Any]) -> RunSettings:
    """Return the settings that a run was trained under. One that it lacks behaves as it did then.

    This may import the run's environment, so the caller must trust its `modules()`.
    """
    if "method" not in values:
        return parse_stored(values)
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
    """Say whether a stored run had these settings, or the same command would give them today."""
    try:
        stored = parse_stored(values)
        if stored.kind != wanted.kind or stored.modules() != wanted.modules():
            return False
        wanted = _with_lost_start(wanted, stored)
        if "extra" in values or stored.kind == "shapley":  # Earlier releases had no `extra`.
            return stored.identity() == wanted.identity()
        former = FORMER_PRESETS[stored.kind]
        renewed = {k: v for k, v in dotted(values).items() if k not in former or former[k] != v}
        return any(
            settle(stored.kind, layer(asked), "")[0].identity() == wanted.identity()
            for asked in (values, renewed, as_run(values).model_dump(mode="json"))
        )
    except UserError:  # One of its settings is no longer allowed.
        return False


def differences(first: RunSettings, second: RunSettings) -> list[str]:
    """Name the settings that decide a result and differ between the two."""
    ours, theirs = dotted(first.identity()), dotted(second.identity())
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def _with_lost_start(wanted: Any, stored: Any) -> RunSettings:
    """If the folder `init.run` has gone, take it to have held what it did for the stored run."""
    init = getattr(wanted, "init", None)
    if init and init.weights is None and init.run == stored.init.run:
        init = init.model_copy(update={"weights": stored.init.weights})
        return wanted.model_copy(update={"init": init})
    return wanted
