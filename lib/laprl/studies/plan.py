"""A study as a list of jobs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from laprl.agents.methods import METHODS
from laprl.settings.environments import rules_of_id
from laprl.settings.errors import UserError
from laprl.settings.idle import Idle, require_effect
from laprl.settings.kinds import ShapleySettings
from laprl.settings.resolve import settle
from laprl.settings.schema import dotted, layer
from laprl.studies import project
from laprl.studies.jobs import Job, code_of, notebook_of, require_extra, safe
from laprl.studies.params import GridStudy, PQNStudy, Study
from laprl.studies.shelf import Shelf

MAX_RUNS = 20_000
Layer = Mapping[str, Any]


class Planner:
    """Turns layers of settings into complete ones, and checks that each has some effect."""

    def __init__(self) -> None:
        self._code = cache(code_of)
        self._idle: defaultdict[tuple[Any, str], list[Idle]] = defaultdict(list)
        """For each setting in each place of params.yaml, what is idle in the runs that get it."""

    def settle(self, kind: str, layers: dict[Any, Layer], axes: Layer) -> Any:
        """Resolve one column in one environment.

        `layers` has the settings from each place, and `axes` what the study's lists decide.
        """
        for given, axis in product(layers.values(), [*axes, "seed"]):
            if axis in given:
                raise UserError(f"{axis} is no setting here; it comes from the list `{axis}s`")
        every = layer(*layers.values(), axes)
        code = self._code(notebook_of(kind, every.get("notebook")))
        settings, idle = settle(kind, every, code)
        require_extra(settings, code)
        for place, given in layers.items():
            for name in dotted(given):
                self._idle[(kind, place), name].append(idle)
        return settings

    def require_effects(self) -> None:
        """Refuse a setting that affects none of the runs that it was given to."""
        for (_, name), runs in self._idle.items():
            require_effect({name: None}, runs)


def plan(name: str, study: Study, shelf: Shelf | None = None) -> list[Job]:
    """Check the study, and list its jobs. Labels that are one run share their folder."""
    if not 0 < (count := study.count()) <= MAX_RUNS:
        raise UserError(f"study {name} has {count:,} runs; it needs from 1 to {MAX_RUNS:,}")
    runs, shelf, planner, jobs = project.run_store(name), shelf or Shelf(), Planner(), list[Job]()
    try:
        for kind, section in study.networks().items():
            jobs += _pqn_jobs(kind, section, runs, planner, shelf, study.trust)
        jobs += _grid_jobs(study.grid, runs, planner, shelf) if study.grid else []
        planner.require_effects()
    except UserError as error:
        raise UserError(f"study {name}: {error}") from None
    labels: set[str] = set()
    for job in jobs:
        if job.label in labels:
            raise UserError(f"study {name} lists {job.label} twice")
        labels.add(job.label)
    return jobs


def matching(jobs: list[Job], pattern: str) -> list[Job]:
    """Select the jobs whose label holds the pattern, in which `*` stands for any text.

    Whole words match first, so that PQN:S does not select PQN:SA.
    """
    body = ".*".join(map(re.escape, pattern.split("*")))
    for expression in (rf"(?<![\w-]){body}(?![\w-])", body):
        if found := [job for job in jobs if re.search(expression, job.label, re.IGNORECASE)]:
            return found
    raise UserError(f"--only {pattern!r} matches no run; labels are such as {jobs[0].label!r}")


def chains(jobs: list[Job]) -> list[list[Job]]:
    """Group the unfinished work. A Shapley analysis follows its run, in the same chain."""
    grouped: dict[Path, dict[Path, Job]] = {}
    for job in jobs:
        for needed in [] if job.done else [job.parent, job]:
            if needed and not needed.done:
                grouped.setdefault((job.parent or job).folder, {}).setdefault(needed.folder, needed)
    return [list(chain.values()) for chain in grouped.values()]


def _pqn_jobs(
    kind: str, study: PQNStudy, runs: Path, planner: Planner, shelf: Shelf, trusted: bool
) -> Iterator[Job]:
    if "method" in {**study.settings, **study.sweep}:
        raise UserError("method is no setting here; it comes from the list `methods`")
    study.compared()
    cells = [
        (
            env,
            column.method(),
            planner.settle(kind, {"shared": study.settings} | column.layers(), {"env": env}),
        )
        for env, column in study.cells()
    ]
    games = _names([(env, s.env, s.world.layout, str(rules_of_id(env))) for env, _, s in cells])
    for seed, (env, method, base) in product(study.seeds, cells):
        keys = {"method": method, "game": games[env], "seed": seed}
        label = f"{method} on {games[env]}, seed {seed}"
        place = Path(safe(base.env), safe(base.method), f"seed{seed}")
        settings = base.model_copy(update={"seed": seed})
        yield (job := shelf.place(Job(label, settings, runs / settings.kind / place, keys)))
        if METHODS[base.method].fusion and study.shapley_episodes:
            analysis, label = (
                ShapleySettings(episodes=study.shapley_episodes),
                f"Shapley values of {label}",
            )
            yield shelf.place(
                Job(label, analysis, runs / "shapley" / place, keys, job, trusted=trusted)
            )


def _grid_jobs(study: GridStudy, runs: Path, planner: Planner, shelf: Shelf) -> Iterator[Job]:
    cells = []
    for name, experiment in study.experiments.items():
        for source, column in product(experiment.maps, list(experiment.columns())):
            layers = {"shared": study.settings, (name,): experiment.settings} | column.layers(name)
            cells.append(
                (name, column.name(), source, planner.settle("grid", layers, {"map": source}))
            )
    maps = _names([(source, base.map, base.layout, "") for *_, source, base in cells])
    for name, variant, source, base in cells:
        for seed in study.seeds_of(name):
            keys = {"experiment": name, "variant": variant, "map": maps[source], "seed": seed}
            label = f"{name}: {variant} on {maps[source]}, seed {seed}"
            place = Path(
                "grid", safe(base.map), safe(f"{base.agent}-{base.objective}"), f"seed{seed}"
            )
            yield shelf.place(
                Job(label, base.model_copy(update={"seed": seed}), runs / place, keys)
            )


def _names(found: list[tuple[str, str, str | None, str]]) -> dict[str, str]:
    """Choose the name of each environment or map in the tables.

    Each comes as it was typed, with its short name, its layout and its rules. It goes by the short
    name, unless that is shared by ones that differ.
    """
    kinds = defaultdict(set)
    for _, name, *details in found:
        kinds[name].add(tuple(details))
    return {typed: name if len(kinds[name]) == 1 else typed for typed, name, *_ in found}
