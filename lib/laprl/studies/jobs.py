"""One execution of a notebook, identified by its settings and the code that trains it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from laprl.agents.methods import METHODS
from laprl.envs.names import family
from laprl.runs import store
from laprl.settings.environments import probe
from laprl.settings.kinds import PQNSettings, RunSettings, Start
from laprl.studies.identity import Code, code_of, digest

NOTEBOOKS = {"pqn": "train_pqn", "grid": "train_grid", "shapley": "shapley"}
LAPLACIAN_ONLY = "laplacian", "agents.probes", "agents.whitening", "envs.ram"
GRID_ONLY = "envs.grid", "envs.maps", "envs.pictures", "agents.targets"
UNUSED = {
    "atari": ("envs.minatar", "envs.gym", "envs.spaces", *GRID_ONLY),
    "minatar": ("envs.atari", "envs.ram", "envs.gym", "envs.spaces", *GRID_ONLY),
    "gym": ("envs.atari", "envs.minatar", "envs.ram", *GRID_ONLY),
    "grid": ("envs.atari", "envs.minatar", "envs.ram"),
}
"""By the family of its environment, what a PQN run imports and never calls."""
Reader = Callable[[Path, tuple[str, ...], tuple[str, ...]], Code]


@dataclass(frozen=True)
class Job:
    """`keys` are its columns in the study's tables. `code` is what it must find when it runs."""

    kind: str
    id: str
    label: str
    settings: RunSettings
    folder: Path
    notebook: Path
    keys: Mapping[str, Any] = field(default_factory=dict)
    parent: "Job | None" = None
    code: Code = field(default_factory=dict)
    filed: Code | None = None
    """For a run that other code began, what it is filed under in place of `code`."""
    takes_over: str | None = None
    """The identity that its folder has until then."""

    @property
    def done(self) -> bool:
        return (self.folder / store.SUMMARY).exists()

    @property
    def trained(self) -> RunSettings:
        """The settings of the run that it trains or explains."""
        return (self.parent or self).settings

    @property
    def device(self) -> str:
        """The device that it asks for. Grid runs have no use for a GPU."""
        return getattr(self.trained, "device", "cpu")


def identify(settings: RunSettings, code: Code) -> str:
    return digest([settings.identity(), code])


def code_for(notebook: Path, settings: RunSettings, read: Reader = code_of) -> Code:
    """The code on disk that these settings would run. Give a cached `read` for many runs."""
    named = tuple(part.partition(":")[0] for part in settings.parts())
    unused: tuple[str, ...] = ()
    if isinstance(settings, PQNSettings):
        unused = (*UNUSED[family(settings.env)], "build.grid")
        unused += () if METHODS[settings.method].laplacian else LAPLACIAN_ONLY
        named += probe(settings.env).modules if family(settings.env) == "gym" else ()
    if getattr(settings, "init", Start()).run is None:
        unused += ("build.transfer",)
    return read(notebook, named, unused)
