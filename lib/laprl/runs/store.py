"""The files of a run's folder, and how they are written so that a crash cannot tear them."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from laprl.settings.errors import UserError

FORMAT = 1
CONFIG = "config.json"
METRICS = "metrics.jsonl"
WEIGHTS = "weights.safetensors"
READING = "readout.safetensors"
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
RESULT_FILES: tuple[str, ...] = (
    METRICS,
    WEIGHTS,
    NOTEBOOK,
    SUMMARY,
    CHECKPOINT,
    PREVIOUS,
    FAILURE,
    PROGRESS,
    STOP,
)
RESULT_FILES += (READING, EIGENVECTORS, EXACT, POLICY)


def write_atomically(path: Path, data: bytes | str) -> None:
    """Readers see the old file or the new one, even after a crash or on a full disk."""
    write_together({path: data})


def write_together(files: Mapping[Path, bytes | str]) -> None:
    """Write them all beside their places, and only then move each into its own, in order."""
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
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this laprl reads format {FORMAT}")


def weights_digest(folder: Path) -> str:
    """What identifies a finished run's weights, wherever they are kept."""
    if not ((folder / SUMMARY).exists() and (folder / WEIGHTS).exists()):
        raise UserError(f"{folder} holds no finished run with weights")
    return hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()[:12]


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / METRICS).read_bytes().splitlines()]


def read_progress(folder: Path) -> float:
    """How far a run is, from 0 to 1."""
    try:
        return float((folder / PROGRESS).read_bytes())
    except (OSError, ValueError):
        return 0.0
