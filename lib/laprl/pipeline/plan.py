"""A study as a list of runs, each identified by its settings and the code that trains it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from laprl.agents.methods import METHODS
from laprl.pipeline import project
from laprl.pipeline.identity import digest, fingerprint
from laprl.pipeline.params import GridStudy, PQNStudy, Study
from laprl.study import store
from laprl.study.errors import UserError
from laprl.study.resolve import resolve_grid, resolve_pqn
from laprl.study.settings import GridSettings, PQNSettings, RunSettings, ShapleySettings

MAX_RUNS = 20_000
NOTEBOOKS = {"pqn": "train_pqn", "grid": "train_grid", "shapley": "shapley"}


@dataclass(frozen=True)
class Job:
    """One execution of a notebook. `keys` are its columns in the study's tables."""

    kind: str
    id: str
    label: str
    settings: RunSettings
    folder: Path
    notebook: Path
    keys: Mapping[str, Any] = field(default_factory=dict)
    parent: "Job | None" = None

    @property
    def done(self) -> bool:
        return (self.folder / store.SUMMARY).exists()


def single(settings: PQNSettings | GridSettings, folder: Path | None) -> Job:
    """A run outside any study, in a folder that must be its own."""
    if isinstance(settings, PQNSettings):
        kind, label = "pqn", f"{settings.method} on {settings.env}, seed {settings.seed}"
    else:
        kind, label = "grid", f"{settings.agent} on {settings.map}, seed {settings.seed}"
    notebook = project.notebook(NOTEBOOKS[kind])
    identity = _identify(settings, notebook)
    folder = folder or Path("runs", f"{_safe(label.replace(',', ''))}-{identity}")
    job = Job(kind, identity, label, settings, folder.absolute(), notebook)
    if (folder / store.CONFIG).exists():
        try:
            same = store.read_record(folder / store.CONFIG).get("id") == job.id
        except UserError:
            same = False
        if not same:
            raise UserError(f"{folder} holds a run of other settings or code; choose another --out")
    elif taken := [name for name in store.RESULT_FILES if (folder / name).exists()]:
        raise UserError(f"{folder / taken[0]} would be overwritten; choose another --out")
    return job


def plan(name: str, study: Study) -> list[Job]:
    """Every run of the study, checked. Grid experiments that share a run list it once each."""
    pqn, grid = study.pqn, study.grid
    count = len(pqn.envs) * (len(pqn.methods) + len(pqn.variants)) * len(pqn.seeds) if pqn else 0
    if grid:
        count += len(grid.seeds) * sum(
            len(e.maps) * len(e.variants) for e in grid.experiments.values()
        )
    if not 0 < count <= MAX_RUNS:
        raise UserError(f"study {name} has {count:,} runs; it needs from 1 to {MAX_RUNS:,}")
    runs = project.results(name) / "runs"
    _code.cache_clear()
    try:
        jobs = [*(_pqn_jobs(pqn, runs) if pqn else []), *(_grid_jobs(grid, runs) if grid else [])]
    except UserError as error:
        raise UserError(f"study {name}: {error}") from None
    labels: set[str] = set()
    for job in jobs:
        if job.label in labels:
            raise UserError(f"study {name} lists {job.label} twice")
        labels.add(job.label)
    return jobs


def chains(jobs: list[Job]) -> list[list[Job]]:
    """The unfinished work. A Shapley analysis follows its run, in the same chain."""
    grouped: dict[Path, dict[Path, Job]] = {}
    for job in jobs:
        if not job.done:
            grouped.setdefault((job.parent or job).folder, {}).setdefault(job.folder, job)
    return [list(chain.values()) for chain in grouped.values()]


def _pqn_jobs(study: PQNStudy, runs: Path) -> Iterator[Job]:
    _reject_axes(study.settings, ("env", "method", "seed"))
    columns: list[tuple[str, dict[str, Any]]] = [("", {"method": name}) for name in study.methods]
    for variant, overrides in study.variants.items():
        _reject_axes(overrides, ("env", "seed"))
        columns.append((f" ({variant})", overrides))
    train, explain = (project.notebook(NOTEBOOKS[kind]) for kind in ("pqn", "shapley"))
    for seed, env, (suffix, overrides) in product(study.seeds, study.envs, columns):
        settings = resolve_pqn(study.settings, overrides, {"env": env, "seed": seed})
        keys = {"method": settings.method + suffix, "game": settings.env, "seed": seed}
        label = f"{keys['method']} on {settings.env}, seed {seed}"
        place = Path(_safe(settings.env), _safe(settings.method))
        job = _job("pqn", label, settings, runs, place, train, keys)
        yield job
        if METHODS[settings.method].fusion and study.shapley_episodes:
            analysis = ShapleySettings(parent=job.id, episodes=study.shapley_episodes)
            yield _job(
                "shapley", f"Shapley values of {label}", analysis, runs, place, explain, keys, job
            )


def _grid_jobs(study: GridStudy, runs: Path) -> Iterator[Job]:
    notebook = project.notebook(NOTEBOOKS["grid"])
    for name, experiment in study.experiments.items():
        for source, (variant, overrides) in product(experiment.maps, experiment.variants.items()):
            layers = study.settings, experiment.settings, overrides
            for given in layers:
                _reject_axes(given, ("map", "seed"))
            base = resolve_grid(*layers, {"map": source})
            place = Path(_safe(base.map), f"{base.agent}-{base.objective}")
            for seed in study.seeds:
                keys = {"experiment": name, "variant": variant, "map": base.map, "seed": seed}
                label = f"{name}: {variant} on {base.map}, seed {seed}"
                settings = base.model_copy(update={"seed": seed})
                yield _job("grid", label, settings, runs, place, notebook, keys)


def _job(
    kind: str,
    label: str,
    settings: RunSettings,
    runs: Path,
    place: Path,
    notebook: Path,
    keys: dict[str, Any],
    parent: Job | None = None,
) -> Job:
    identity = _identify(settings, notebook)
    folder = runs / kind / place / f"seed{keys['seed']}-{identity}"
    return Job(kind, identity, label, settings, folder, notebook, keys, parent)


_code = cache(fingerprint)


def _identify(settings: RunSettings, notebook: Path) -> str:
    return digest([settings.identity(), _code(notebook)])


def _reject_axes(settings: Mapping[str, Any], axes: tuple[str, ...]) -> None:
    for axis in axes:
        if axis in settings:
            raise UserError(f"{axis} is no setting here; it comes from the list `{axis}s`")


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]", "-", name)
