"""A finished run as rows of the tidy tables, and those tables as text."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.studies.jobs import Job
from laprl.text import spreadsheet_text

Row = dict[str, str]
"""Cells stay the text that they were written as, so a row that nobody replaces never changes."""
Key = tuple[str, ...]

PQN_KEYS = ["method", "game", "seed"]
GRID_KEYS = ["experiment", "variant", "map", "seed"]
IDENTITY = ["versions", "id", "settings_id", "code_id", "stale"]
ORIGIN = ["train_seconds", "peak_memory_mb", "threads", "commit", "device", "hardware", *IDENTITY]
PROBES = ["fresh_rank", "fresh_roughness", "untrained_rank", "untrained_roughness"]
BRANCH = ["graph_term", "orthogonality_error", "effective_rank"]
GRID_SCORES = ["cosine", "raw_cosine", "buffer_cosine", "subspace", "eigenvalue_error"]
GRID_SCORES += ["reward", "drift", "total_drift", "rho_min", "grad_norm"]
PQN_CURVES = ["game_score", "td_loss", "epsilon", "steps_per_second", *BRANCH, "feature_drift"]
PQN_CURVES += ["effective_sample_size", "cosine", "raw_cosine", "subspace"]
GRID_SETTINGS = ["agent", "objective", "preset", "episode_steps"]
SHAPLEY = ["branch", "mean", "mean_abs", "std", "episodes", "steps"]
COLUMNS = {
    "scores": [*PQN_KEYS, "score"],
    "curves": [*PQN_KEYS, "step", *PQN_CURVES],
    "runs": [*PQN_KEYS, "steps", "score", "episodes", "capped", "train_score", *PROBES, *ORIGIN],
    "shapley": [*PQN_KEYS, *SHAPLEY, *IDENTITY],
    "grid_curves": [*GRID_KEYS, "step", "updates", *GRID_SCORES, *BRANCH],
    "grid_vectors": [*GRID_KEYS, "row", "col", "learned", "exact"],
    "grid_runs": [
        *GRID_KEYS,
        *GRID_SETTINGS,
        *["slip", "goal_row", "goal_col", "steps", "updates", *GRID_SCORES, *ORIGIN],
    ],
}
"""Any other number that a run logs, or ends with, follows these in alphabetical order."""
TABLES = {
    "pqn": ("scores", "curves", "runs"),
    "shapley": ("shapley",),
    "grid": ("grid_curves", "grid_vectors", "grid_runs"),
}
"""The last of each kind says which runs there are, so it is written last."""
UNLISTED = {"format", "resumes", "wall_seconds"}


def tables_of(job: Job) -> tuple[str, ...]:
    """Name the tables that hold a job's rows. Reward-free runs share those of PQN."""
    return TABLES.get(job.kind, TABLES["pqn"])


def key_of(job: Job) -> Key:
    return tuple(_cell(value) for value in job.keys.values())


def rows_of(job: Job, with_vectors: bool) -> dict[str, list[Row]]:
    summary = store.read_record(job.folder / store.SUMMARY)
    summary["versions"] = "; ".join(map(" ".join, summary.get("versions", {}).items()))
    tables: dict[str, Iterable[Mapping[str, Any]]]
    if job.kind == "shapley":
        branches = summary["branches"].items()
        tables = {"shapley": [summary | values | {"branch": name} for name, values in branches]}
    elif job.kind != "grid":
        scores = [{"score": summary["score"]}] if job.kind == "pqn" else []
        tables = {"scores": scores, "runs": [summary], "curves": store.read_metrics(job.folder)}
    else:
        goal = dict(zip(("goal_row", "goal_col"), summary["goal"] or (), strict=False))
        tables = {
            "grid_runs": [job.settings.model_dump(include=set(GRID_SETTINGS)) | summary | goal],
            "grid_curves": store.read_metrics(job.folder),
            "grid_vectors": _vectors(job) if with_vectors else [],
        }
    return {
        table: [_row(table, {**row, **job.keys}) for row in rows] for table, rows in tables.items()
    }


def read_table(path: Path) -> dict[Key, list[Row]]:
    """Read a table, and group its rows by run."""
    keys, runs = GRID_KEYS if path.stem.startswith("grid") else PQN_KEYS, dict[Key, list[Row]]()
    try:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        reader = csv.DictReader(io.StringIO(text))
        for row in reader:
            if None in row or None in row.values() or not all(name in row for name in keys):
                raise UserError(
                    f"{path}, line {reader.line_num}: this is no row of the table (a merge "
                    "conflict, or saved by a spreadsheet?); restore the file, or delete it"
                )
            if any(row.values()):
                runs.setdefault(tuple(row[name] for name in keys), []).append(row)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} is damaged ({error}); restore the file, or delete it") from None
    return runs


def table_text(table: str, rows: list[Row]) -> str:
    others = sorted(
        {name for row in rows for name, cell in row.items() if cell} - {*COLUMNS[table]}
    )
    text = io.StringIO()
    columns = [*COLUMNS[table], *others]
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _vectors(job: Job) -> Iterable[dict[str, float]]:
    """Read the second eigenvector and, for pictures, the next ones on one picture of each cell."""
    settings, cells = job.settings, dict[Key, dict[str, float]]()
    further = range(3, min(settings.dim, 8) + 1) if settings.pictures else ()  # type: ignore[attr-defined]
    learned, exact = (
        csv.DictReader((job.folder / name).read_text().splitlines())
        for name in (store.EIGENVECTORS, store.EXACT)
    )
    for ours, true in zip(learned, exact, strict=True):
        cell: dict[str, float] = {name: int(ours[name]) for name in ("row", "col")}
        cell |= {"learned": float(ours["u2"]), "exact": float(true["u2"])}
        for kind, values in {"learned": ours, "exact": true}.items():
            cell |= {f"{kind}_{i}": round(float(values[f"u{i}"]), 2) for i in further}
        cells.setdefault((ours["row"], ours["col"]), cell)
    return cells.values()


def _row(table: str, values: Mapping[str, Any]) -> Row:
    digits = 6 if table in ("curves", "grid_curves", "grid_vectors") else 10
    known, extras = COLUMNS[table], table != "shapley"
    return {
        _cell(name): _cell(value, digits)
        for name, value in values.items()
        if name in known or (extras and isinstance(value, int | float) and name not in UNLISTED)
    }


def _cell(value: object, digits: int = 10) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)
