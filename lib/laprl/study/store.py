"""The files of a run's folder, and how they are written so that a crash cannot tear them."""

import json
import os
from pathlib import Path
from typing import Any

from laprl.study.errors import UserError

FORMAT = 1
CONFIG = "config.json"
METRICS = "metrics.jsonl"
WEIGHTS = "weights.safetensors"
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
RESULT_FILES += (EIGENVECTORS, EXACT, POLICY)


def write_atomically(path: Path, data: bytes | str) -> None:
    """Readers see the old file or the new one, even after a crash or on a full disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_record(path: Path, values: dict[str, Any]) -> None:
    write_atomically(
        path, json.dumps({"format": FORMAT, **values}, indent=1, allow_nan=False) + "\n"
    )


def read_record(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged; delete it to have it made again") from None
    check_format(path, record.get("format"))
    return record


def check_format(path: Path, version: object) -> None:
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this laprl reads format {FORMAT}")


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / METRICS).read_bytes().splitlines()]


def read_progress(folder: Path) -> float:
    """How far a run is, from 0 to 1."""
    try:
        return float((folder / PROGRESS).read_bytes())
    except (OSError, ValueError):
        return 0.0
