"""From the run store to a study's tidy CSVs. Only finished runs appear in them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from laprl.pipeline.params import Study
from laprl.pipeline.plan import Job
from laprl.study import store
from laprl.study.settings import GridSettings

PQN_KEYS = ["method", "game", "seed"]
GRID_KEYS = ["experiment", "variant", "map", "seed"]
ORIGIN = ["train_seconds", "peak_memory_mb", "threads", "commit", "device", "hardware", "id"]
PROBES = ["fresh_rank", "fresh_roughness", "untrained_rank", "untrained_roughness"]
BRANCH = ["graph_term", "orthogonality_error", "effective_rank"]
GRID_SCORES = ["cosine", "raw_cosine", "buffer_cosine", "subspace", "eigenvalue_error"]
GRID_SCORES += ["reward", "drift", "total_drift", "rho_min", "grad_norm"]
PQN_CURVES = ["game_score", "td_loss", "epsilon", "steps_per_second", *BRANCH, "feature_drift"]
PQN_CURVES += ["effective_sample_size", "cosine", "raw_cosine", "subspace"]
GRID_SETTINGS = ["agent", "objective", "preset", "episode_steps"]
COLUMNS = {
    "scores": [*PQN_KEYS, "score"],
    "runs": [*PQN_KEYS, "steps", "score", "episodes", "capped", "train_score", *PROBES, *ORIGIN],
    "curves": [*PQN_KEYS, "step", *PQN_CURVES],
    "shapley": [*PQN_KEYS, "branch", "mean", "mean_abs", "std", "episodes", "steps"],
    "grid_runs": [
        *GRID_KEYS,
        *GRID_SETTINGS,
        *["slip", "goal_row", "goal_col", "steps", "updates", *GRID_SCORES, *ORIGIN],
    ],
    "grid_curves": [*GRID_KEYS, "step", "updates", *GRID_SCORES, *BRANCH],
    "grid_vectors": [*GRID_KEYS, "row", "col", "learned", "exact"],
}


def collect(name: str, study: Study, jobs: list[Job], folder: Path) -> None:
    """Write every table, with only a header if the study has no such runs."""
    rows: dict[str, list[dict[str, Any]]] = {table: [] for table in COLUMNS}
    first_seed = study.grid.seeds[0] if study.grid else None
    for job in jobs:
        if job.done:
            for table, found in _tables(job, first_seed).items():
                rows[table] += [{**row, **job.keys} for row in found]
    folder.mkdir(parents=True, exist_ok=True)
    for table, columns in COLUMNS.items():
        frame = pd.DataFrame(rows[table], columns=columns)
        for label in {"experiment", "variant", "map"} & set(columns):
            frame[label] = frame[label].map(_as_text)
        digits = "%.6g" if table in ("curves", "grid_curves", "grid_vectors") else "%.10g"
        text = frame.to_csv(index=False, float_format=digits, lineterminator="\n")
        store.write_atomically(folder / f"{table}.csv", text)
    grids = [job.settings for job in jobs if isinstance(job.settings, GridSettings)]
    record = {
        "study": name,
        "note": study.note,
        "missing": [job.label for job in jobs if not job.done and job.kind != "grid"],
        "grid_missing": [job.label for job in jobs if not job.done and job.kind == "grid"],
        "maps": {settings.map: settings.layout for settings in grids},
    }
    store.write_record(folder / "study.json", record)


def _tables(job: Job, first_seed: int | None) -> dict[str, Iterable[dict[str, Any]]]:
    summary = store.read_record(job.folder / store.SUMMARY)
    if job.kind == "shapley":
        branches = summary["branches"].items()
        return {"shapley": [summary | values | {"branch": name} for name, values in branches]}
    metrics = store.read_metrics(job.folder)
    if job.kind == "pqn":
        return {"scores": [summary], "runs": [summary], "curves": metrics}
    goal = dict(zip(("goal_row", "goal_col"), summary["goal"] or (), strict=False))
    run = job.settings.model_dump(include=set(GRID_SETTINGS)) | summary | goal
    tables: dict[str, Iterable[dict[str, Any]]] = {"grid_runs": [run], "grid_curves": metrics}
    if job.keys["seed"] == first_seed:  # The second eigenvector, to draw.
        learned, exact = (pd.read_csv(job.folder / n) for n in (store.EIGENVECTORS, store.EXACT))
        vectors = learned[["row", "col"]].assign(learned=learned["u2"], exact=exact["u2"])
        tables["grid_vectors"] = vectors.to_dict("records")
    return tables


def _as_text(label: str) -> str:
    """A spreadsheet would read these as formulas."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@")) else label
