"""A job is one execution of a notebook: its settings, and the folder that holds or will hold it."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from laprl.build.devices import wanted_device
from laprl.runs import digests, sources, store
from laprl.settings.errors import UserError
from laprl.settings.kinds import PQNSettings, RunSettings


@dataclass(frozen=True)
class Job:
    label: str
    settings: RunSettings
    folder: Path
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Its columns in the study's tables."""
    parent: "Job | None" = None
    """The run that a Shapley analysis explains."""
    stale: bool = False
    """Its folder holds a run of other code, which `--keep-stale` keeps or resumes."""
    trusted: bool = False
    """Its study says that the runs in its store may run their own code."""

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def done(self) -> bool:
        return (self.folder / store.SUMMARY).exists()

    @property
    def config(self) -> dict[str, Any]:
        return store.read_record(self.folder / store.CONFIG)

    @property
    def notebook(self) -> Path:
        return notebook_of(self.kind, self.settings.notebook)

    @property
    def device(self) -> str:
        """The device that it asks for. Grid runs have no use for a GPU, and analyses need none."""
        if self.parent:
            return "cpu" if self.parent.device == "cpu" else "auto"
        return wanted_device(self.settings) if isinstance(self.settings, PQNSettings) else "cpu"


def notebook_of(kind: str, own: object = None) -> Path:
    """Find the notebook that runs this kind of job, unless the user has named their `own`."""
    if own is None:
        return sources.locate(f"notebooks/{kind if kind == 'shapley' else f'train_{kind}'}.ipynb")
    if not (path := sources.locate(str(own))).is_file():
        raise UserError(f"notebook {own}: there is no such file")
    return path


def code_of(path: Path) -> str:
    """Return a notebook's code without its comments, after checking that it can be launched."""
    notebook = digests.read_notebook(path)
    require_launchable(path, notebook)
    return "\n".join(ast.unparse(digests.parse(cell)) for cell in digests.training_cells(notebook))


def require_launchable(path: Path, notebook: Mapping[str, Any]) -> None:
    """Refuse a notebook that would ignore its job, or that imports what no longer exists."""
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        tagged = "parameters" in cell["metadata"]["tags"]
        if not tagged and any(map(digests.sets_job, digests.parse(cell["source"]).body)):
            raise UserError(
                f"{path} sets `job` in a cell without the tag `parameters`, so it would ignore "
                "its settings; give that cell the tag"
            )
        if re.search(r"(?m)^from laprl\.study\b", cell["source"]):
            raise UserError(f"{path} is from an earlier release; run `laprl init --upgrade`")


def require_extra(settings: RunSettings, code: str) -> None:
    """Refuse a run whose own notebook asks for a key of `extra` that it was not given."""
    if settings.notebook is not None:
        for key in re.findall(r"\bcfg\.extra\['([^']+)'\]", code):
            if f"'{key}' in cfg.extra" not in code:
                settings.extra[key]


def safe(name: str) -> str:
    """Make a name fit for a folder."""
    return re.sub(r"[^\w-]", "-", name)
