"""Find a study's folder and read its tables. Nothing that they name is ever imported or run."""

from pathlib import Path
from typing import Any

import pandas as pd

from laprl.runs.store import read_record
from laprl.settings.errors import UserError
from laprl.settings.yaml import read_yaml
from laprl.text import from_spreadsheet

LABELS = "method", "game", "experiment", "variant", "map"
ORIGIN = {"id": "", "settings_id": "", "commit": "", "hardware": "", "versions": "", "stale": 1}
"""What a table of runs says of each run's origin, and what to assume where it lacks the column."""


def study_folder(study: str | Path | None, *defaults: str) -> Path | None:
    """Return the folder of a study that is given by its name, or as a folder.

    Without one, return that of the first of the `defaults` that has results, if any has.
    """
    if not study:
        folders = (Path("results", name) for name in defaults)
        return next((folder for folder in folders if (folder / "study.json").exists()), None)
    path = Path(study)
    return path if path.parts[1:] or (path / "study.json").exists() else "results" / path


def read_about(folder: Path) -> dict[str, Any]:
    """Read study.json, which holds the study's note, sweeps, comparisons and missing runs."""
    if not (folder / "study.json").exists():
        raise UserError(f"{folder} has no results; run `laprl study {folder.name}` first")
    return read_record(folder / "study.json")


def study_references(folder: Path) -> str | None:
    """Return the file of references that params.yaml gives for the study in this folder."""
    params = Path("params.yaml")
    if not params.exists() or folder.resolve().parent != Path("results").resolve():
        return None
    studies = (read_yaml(params.read_text("utf-8-sig"), params.name) or {}).get("studies") or {}
    study = studies.get(folder.name) or {}
    return (study.get("report") or {}).get("references", study.get("report.references"))


def read_tidy(path: Path) -> pd.DataFrame:
    """Read one of a study's tables. Labels and ids stay text, even if they look like numbers."""
    texts = [*LABELS, *(name for name, default in ORIGIN.items() if default == "")]
    try:
        return pd.read_csv(path, converters=dict.fromkeys(texts, from_spreadsheet))
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {str(error).strip()}") from None


def read_runs(path: Path) -> pd.DataFrame:
    """Read a table of runs, and fill in the columns of `ORIGIN` that an earlier release lacked."""
    runs = read_tidy(path)
    return runs.assign(**{name: value for name, value in ORIGIN.items() if name not in runs})
