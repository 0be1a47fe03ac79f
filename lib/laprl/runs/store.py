"""The files of a run's folder, and how they are written so that a crash cannot tear them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from laprl.runs.digests import digest
from laprl.settings.errors import UserError

FORMAT = 2
"""What this release writes. It reads the earlier formats too."""
CONFIG = "config.json"
METRICS = "metrics.jsonl"
WEIGHTS = "weights.safetensors"
READING = "readout.safetensors"
GRAPH = "network.{}.pt2"
STAMP = "exported.json"
NOTEBOOK = "notebook.ipynb"
SUMMARY = "summary.json"
PENDING = "summary.pending.json"
"""The notebook's last act. The launcher renames it once the executed notebook is saved too."""
CHECKPOINT = "checkpoint.safetensors"
PREVIOUS = "checkpoint.previous.safetensors"
FAILURE = "failure.json"
PROGRESS = "progress"
STOP = "stop"
CLAIM = "launcher.lock"
WRITER = "kernel.lock"
SLURM = "slurm.json"
EIGENVECTORS, EXACT, POLICY = "eigenvectors.csv", "exact.csv", "policy.csv"
WHILE_UNFINISHED = (CHECKPOINT, PREVIOUS, FAILURE, PROGRESS, STOP, PENDING)
RESULT_FILES = (METRICS, WEIGHTS, READING, NOTEBOOK, SUMMARY, EIGENVECTORS, EXACT, POLICY)
RESULT_FILES += WHILE_UNFINISHED  # type: ignore[assignment]


def write_atomically(path: Path, data: bytes | str) -> None:
    """Write so that readers see the old file or the new one, even after a crash."""
    write_together({path: data})


def write_together(files: Mapping[Path, bytes | str]) -> None:
    """Write every file beside its place first, and only then move each into it, in order."""
    partials = {path: path.with_name(f"{path.name}.partial") for path in files}
    try:
        for path, data in files.items():
            with partials[path].open("wb") as file:
                file.write(data.encode() if isinstance(data, str) else data)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    except OSError as error:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def record_text(values: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **values}, indent=1, allow_nan=False) + "\n"


def write_record(path: Path, values: Mapping[str, Any]) -> None:
    write_atomically(path, record_text(values))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise UserError(f"{path} is damaged, or no file of laprl's; restore it or delete it")
    check_format(path, record.get("format"))
    return record


def check_format(path: Path, version: object) -> None:
    if version not in range(1, FORMAT + 1):
        raise UserError(f"{path} has format {version}, and this laprl reads up to {FORMAT}")


def write_config(
    folder: Path, settings: Any, code: Mapping[str, str], versions: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Write what makes a run: its settings as it began, and the `code` that it has used so far."""
    began = read_record(folder / CONFIG) if has_checkpoint(folder) else {}
    config = {"kind": settings.kind, "id": digest([settings.identity(), code])}
    config |= {"settings": began.get("settings") or settings.model_dump(mode="json"), "code": code}
    write_record(folder / CONFIG, config := config | {"versions": versions or {}})
    return config


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Mark a run as finished, and remove the files that only an unfinished one needs."""
    write_record(folder / SUMMARY, summary)
    for path in [*(folder / name for name in WHILE_UNFINISHED), *folder.glob("*.partial")]:
        path.unlink(missing_ok=True)


def has_checkpoint(folder: Path) -> bool:
    return any((folder / name).exists() for name in (CHECKPOINT, PREVIOUS))


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / METRICS).read_bytes().splitlines()]


def read_progress(folder: Path) -> float:
    """Return how far a run is, from 0 to 1."""
    try:
        return float((folder / PROGRESS).read_bytes())
    except (OSError, ValueError):
        return 0.0
