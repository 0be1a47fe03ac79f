"""A study as a list of runs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import translate
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from laprl.agents.methods import METHODS
from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings, RunSettings, ShapleySettings
from laprl.settings.resolve import resolve_grid, resolve_pqn
from laprl.studies import project
from laprl.studies.identity import code_of
from laprl.studies.jobs import NOTEBOOKS, Job, Reader, code_for, identify
from laprl.studies.params import GridStudy, PQNStudy, Study

MAX_RUNS = 20_000


def plan(name: str, study: Study) -> list[Job]:
    """Every run of the study, checked. Grid experiments that share a run list it once each."""
    pqn, grid = study.pqn, study.grid
    count = len(pqn.envs) * pqn.count() * len(pqn.seeds) if pqn else 0
    if grid:
        experiments = grid.experiments.items()
        count += sum(len(grid.seeds_of(key)) * len(e.maps) * e.count() for key, e in experiments)
    if not 0 < count <= MAX_RUNS:
        raise UserError(f"study {name} has {count:,} runs; it needs from 1 to {MAX_RUNS:,}")
    runs, read = project.results(name) / "runs", cache(code_of)
    try:
        jobs = list(_pqn_jobs(pqn, runs, read)) if pqn else []
        jobs += _grid_jobs(grid, runs, read) if grid else []
    except UserError as error:
        raise UserError(f"study {name}: {error}") from None
    labels: set[str] = set()
    for job in jobs:
        if job.label in labels:
            raise UserError(f"study {name} lists {job.label} twice")
        labels.add(job.label)
    return jobs


def matching(jobs: list[Job], pattern: str) -> list[Job]:
    """The jobs whose label holds the pattern: as whole words if any does, so PQN:S is no PQN:SA."""
    body = translate(pattern).removesuffix(r"\Z").removesuffix(r"\z")
    for expression in (rf"(?<![\w-]){body}(?![\w-])", body):
        if found := [job for job in jobs if re.search(expression, job.label, re.IGNORECASE)]:
            return found
    raise UserError(f"--only {pattern!r} matches no run; labels are such as {jobs[0].label!r}")


def chains(jobs: list[Job]) -> list[list[Job]]:
    """The unfinished work. A Shapley analysis follows its run, in the same chain."""
    grouped: dict[Path, dict[Path, Job]] = {}
    for job in jobs:
        for needed in [] if job.done else [job.parent, job]:
            if needed and not needed.done:
                grouped.setdefault((job.parent or job).folder, {}).setdefault(needed.folder, needed)
    return [list(chain.values()) for chain in grouped.values()]


def free_folder(stem: Path, identity: str) -> Path:
    """The folder of this identity, unless a run that began there went on under other code."""
    folder = Path(f"{stem}-{identity}")
    with suppress(OSError, UserError):
        while store.read_record(folder / store.CONFIG).get("id") != identity:
            folder = Path(f"{folder}_")
    return folder


def safe(name: str) -> str:
    return re.sub(r"[^\w-]", "-", name)


def _pqn_jobs(study: PQNStudy, runs: Path, read: Reader) -> Iterator[Job]:
    _reject_axes(study.settings, ("env", "method", "seed"))
    _reject_axes(study.sweep, ("env", "method", "seed"))
    study.compared()
    columns = list(study.columns())
    for column in columns:
        _reject_axes(column.overrides, ("env", "seed"))
    cells = [
        (env, column.method(), resolve_pqn(study.settings, column.overrides, {"env": env}))
        for env, column in product(study.envs, columns)
    ]
    games = _names([(env, base.env, base.world.layout) for env, _, base in cells])
    for seed, (env, method, base) in product(study.seeds, cells):
        keys = {"method": method, "game": games[env], "seed": seed}
        label = f"{keys['method']} on {keys['game']}, seed {seed}"
        place = Path(safe(base.env), safe(base.method), f"seed{seed}")
        settings = base.model_copy(update={"seed": seed})
        job = replace(_job("pqn", settings, runs, place, read), label=label, keys=keys)
        yield job
        if METHODS[base.method].fusion and study.shapley_episodes:
            analysis = ShapleySettings(parent=job.id, episodes=study.shapley_episodes)
            explaining = _job("shapley", analysis, runs, place, read, job)
            yield replace(explaining, label=f"Shapley values of {label}", keys=keys)


def _grid_jobs(study: GridStudy, runs: Path, read: Reader) -> Iterator[Job]:
    cells = []
    for name, experiment in study.experiments.items():
        for source, column in product(experiment.maps, experiment.columns()):
            layers = study.settings, experiment.settings, column.overrides
            for given in layers:
                _reject_axes(given, ("map", "seed"))
            cells.append((name, column.name(), source, resolve_grid(*layers, {"map": source})))
    maps = _names([(source, base.map, base.layout) for *_, source, base in cells])
    runs_of = ((*cell, seed) for cell in cells for seed in study.seeds_of(cell[0]))
    for name, variant, source, base, seed in runs_of:
        keys = {"experiment": name, "variant": variant, "map": maps[source], "seed": seed}
        label = f"{name}: {variant} on {maps[source]}, seed {seed}"
        place = Path(safe(base.map), safe(f"{base.agent}-{base.objective}"), f"seed{seed}")
        settings = base.model_copy(update={"seed": seed})
        yield replace(_job("grid", settings, runs, place, read), label=label, keys=keys)


def _names(found: list[tuple[str, str, str | None]]) -> dict[str, str]:
    """From (as given, short name, layout): the short name, unless different maps share it."""
    layouts = defaultdict(set)
    for _, name, layout in found:
        layouts[name].add(layout)
    return {given: name if len(layouts[name]) == 1 else given for given, name, _ in found}


def _job(
    kind: str,
    settings: PQNSettings | GridSettings | ShapleySettings,
    runs: Path,
    place: Path,
    read: Reader,
    parent: Job | None = None,
) -> Job:
    notebook = project.notebook(NOTEBOOKS[kind])
    trained: RunSettings = parent.settings if parent else settings
    code = code_for(notebook, trained, read)
    identity = identify(settings, code)
    folder = free_folder(runs / kind / place, identity)
    return Job(kind, identity, "", settings, folder, notebook, parent=parent, code=code)


def _reject_axes(settings: Mapping[str, Any], axes: tuple[str, ...]) -> None:
    for axis in axes:
        if axis in settings:
            raise UserError(f"{axis} is no setting here; it comes from the list `{axis}s`")
