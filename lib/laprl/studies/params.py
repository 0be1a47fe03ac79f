"""params.yaml: the studies, and where they run."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from laprl.agents.methods import METHODS
from laprl.settings.errors import UserError, choose
from laprl.settings.schema import Count, Positive, Schema, Seed, Whole
from laprl.settings.yaml import read_yaml

MAX_BYTES = 1_000_000


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mapping(value: object) -> object:
    return {} if value is None else value


def _dotted(values: object, prefix: str = "") -> object:
    """Turn nested settings into dotted names, each with a list of values."""
    if not isinstance(values, Mapping):
        return {prefix[:-1]: _listed(values)} if prefix else _mapping(values)
    parts: list[Any] = [_dotted(inner, f"{prefix}{key}.") for key, inner in values.items()]
    return {name: swept for part in parts for name, swept in part.items()}


Values = Annotated[list[Any], Field(min_length=1)]
Sweep = Annotated[dict[str, Values], BeforeValidator(lambda values: _dotted(values))]
Names = Annotated[list[str], BeforeValidator(_listed)]
Seeds = Annotated[list[Seed], BeforeValidator(_listed), Field(min_length=1)]
Overrides = Annotated[dict[str, Any], BeforeValidator(_mapping)]
Variants = Annotated[dict[str, Overrides], BeforeValidator(_mapping)]
StudyName = Annotated[str, Field(pattern=r"^\w[\w-]*$")]


class Section(Schema):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Column(NamedTuple):
    """A variant, at one point of a sweep."""

    variant: str
    overrides: dict[str, Any]
    point: dict[str, Any]
    label: str | None = None
    """The variant's own name for its column."""

    def layers(self, experiment: str = "") -> dict[Any, Any]:
        """Return its own settings, by their place in params.yaml."""
        return {
            (experiment, "variant", self.variant): self.overrides,
            (experiment, "sweep"): self.point,
        }

    def name(self, without: str = "") -> str:
        """Return its label in a grid study, leaving out one swept setting if asked to."""
        return ", ".join(filter(None, [self.label or self.variant, self._swept(without)]))

    def method(self, without: str = "") -> str:
        """Return its label in a PQN study."""
        head, rest = self.label, self._swept(without)
        if head is None:
            head, rest = choose("method", self.overrides["method"], METHODS), self.name(without)
        return f"{head} ({rest})" if rest else head

    def _swept(self, without: str) -> str:
        return ", ".join(f"{k}={_shown(value)}" for k, value in self.point.items() if k != without)


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


class Swept(Section):
    settings: Overrides = {}  # noqa: RUF012
    variants: Variants = {}  # noqa: RUF012
    """Further columns, by name. Each gives its settings, and may give a `label` for the tables."""
    sweep: Sweep = {}  # noqa: RUF012
    """Lists of values. Every method and variant runs at every combination of them."""

    def bases(self) -> list[tuple[str, dict[str, Any]]]:
        return list(self.variants.items()) or [("", {})]

    def count(self) -> int:
        return len(self.bases()) * math.prod(map(len, self.sweep.values()))

    def columns(self) -> Iterator[Column]:
        points = [dict(zip(self.sweep, at, strict=True)) for at in product(*self.sweep.values())]
        for variant, given in self.bases():
            overrides = {key: value for key, value in given.items() if key != "label"}
            label = None if given.get("label") is None else str(given["label"])
            yield from (Column(variant, overrides, point, label) for point in points)

    @model_validator(mode="after")
    def _labels_are_free(self) -> Self:
        taken = {name.lower() for name in METHODS}
        for variant, given in self.variants.items():
            if (label := given.get("label")) is not None:
                if str(label).strip().lower() in {*taken, ""}:
                    raise UserError(
                        f"variant {variant}: the label {label!r} is taken; choose another"
                    )
                taken.add(str(label).strip().lower())
        return self


class Comparison(Section):
    """The mean of some of the study's methods and variants, by label, minus that of others."""

    of: Annotated[Names, Field(min_length=1)]
    minus: Names = Field(default_factory=list)
    """With none, random play."""


class PQNStudy(Swept):
    USUAL: ClassVar = "F:SA-UNI"
    """The method of a variant that names none."""

    envs: Annotated[Names, Field(min_length=1)]
    methods: Names = Field(default_factory=lambda: list(METHODS))
    seeds: Seeds
    shapley_episodes: Whole = 100
    """0 leaves out the Shapley analysis."""
    comparisons: Annotated[dict[str, Comparison], BeforeValidator(_mapping)] = {}  # noqa: RUF012

    def bases(self) -> list[tuple[str, dict[str, Any]]]:
        variants = ((name, {"method": self.USUAL} | given) for name, given in self.variants.items())
        return [*(("", {"method": name}) for name in self.methods), *variants]

    def compared(self) -> dict[str, dict[str, list[str]]]:
        """Return the comparisons for the reports, with each label as the tables spell it."""
        labels = [column.method() for column in self.columns()]
        return {
            name: {side: [choose("compared method", m, labels) for m in ms] for side, ms in sides}
            for name, sides in self.comparisons.items()
        }


class FeatureStudy(PQNStudy):
    """Reward-free runs. Its columns are its variants, or else L:S-BP alone."""

    USUAL: ClassVar = "L:S-BP"

    methods: Names = Field(default_factory=list)

    def bases(self) -> list[tuple[str, dict[str, Any]]]:
        return super().bases() or [("", {"method": self.USUAL})]


class Experiment(Swept):
    maps: Annotated[Names, Field(min_length=1)]
    seeds: Seeds | None = None
    """In place of the study's."""

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not (self.variants or self.sweep):
            raise UserError("an experiment needs variants, or a sweep")
        return self


class GridStudy(Section):
    seeds: Seeds
    settings: Overrides = {}  # noqa: RUF012
    experiments: dict[str, Experiment]

    def seeds_of(self, experiment: str) -> list[int]:
        return self.experiments[experiment].seeds or self.seeds


class Report(Section):
    resamples: Annotated[Count, Field(ge=100, le=10**6)] = 2000
    improvement_resamples: Annotated[Count, Field(ge=100, le=10**5)] = 200
    references: str | None = None
    """A CSV of `game,random,human`, to normalise environments that are not Atari games."""


class Study(Section):
    note: Annotated[str, BeforeValidator(lambda text: text or "")] = ""
    """Said in every caption."""
    keep_stale: bool = False
    """Finished runs stay, and unfinished ones go on, although the code has changed."""
    trust: bool = False
    """Runs that were copied into its store may run their own code, for a Shapley analysis."""
    pqn: PQNStudy | None = None
    features: FeatureStudy | None = None
    grid: GridStudy | None = None
    report: Report = Report()
    reports: Annotated[list[Literal["atari", "grid", "pixels"]], BeforeValidator(_listed)] = []  # noqa: RUF012
    """The notebooks that draw it. By default, one for each kind of run that it has."""

    def networks(self) -> dict[str, PQNStudy]:
        """Return the sections that train a Q-network or its branch, by their kind of run."""
        sections = {"pqn": self.pqn, "features": self.features}
        return {kind: section for kind, section in sections.items() if section}

    def count(self) -> int:
        """Count its training runs, without listing them."""
        count = sum(len(s.envs) * s.count() * len(s.seeds) for s in self.networks().values())
        if grid := self.grid:
            experiments = grid.experiments.items()
            count += sum(len(grid.seeds_of(k)) * len(e.maps) * e.count() for k, e in experiments)
        return count

    def parts(self) -> list[str]:
        held = {"atari": self.pqn, "pixels": self.features, "grid": self.grid}
        return [*self.reports] or [part for part, runs in held.items() if runs]

    def swept(self) -> dict[str, list[dict[str, Any]]]:
        """List for the reports each label's swept `setting`, its value `at`, and its `line`."""

        def points(column: Column) -> Iterator[tuple[str, dict[str, Any]]]:
            for key, value in column.point.items():
                number = isinstance(value, int | float) and not isinstance(value, bool)
                yield key, {"setting": key, "at": value if number else _shown(value)}

        pqn = [
            {"method": column.method(), "line": column.method(key), **point}
            for section in self.networks().values()
            for column in section.columns()
            for key, point in points(column)
        ]
        grid = [
            {
                "experiment": name,
                "variant": column.name(),
                "line": column.name(key) or name,
                **point,
            }
            for name, experiment in (self.grid.experiments if self.grid else {}).items()
            for column in experiment.columns()
            for key, point in points(column)
        ]
        return {"sweeps": pqn, "grid_sweeps": grid}


class Slurm(Section):
    partition: str | None = None
    cpu_partition: str | None = None
    """For runs that take no GPU, if not `partition`."""
    account: str | None = None
    gpus: Whole = 1
    cpus: Count = 8
    memory_gb: Positive | None = 16
    minutes: Annotated[Count, Field(ge=2)] = 720
    warning_seconds: Count = 90
    """How long before the time limit a run checkpoints and requeues."""
    setup: Names = []  # noqa: RUF012
    array_size: Count = 500


class Executor(Section):
    kind: Literal["local", "slurm"] = "local"
    workers: Annotated[Count, Field(le=1024)] | None = None
    """None is one a core, or `runs_per_gpu` a GPU."""
    runs_per_gpu: Count = 1
    slurm: Slurm = Slurm()

    @model_validator(mode="after")
    def _time_to_train(self) -> Self:
        minutes, lead = self.slurm.minutes, self.slurm.warning_seconds
        if self.kind == "slurm" and 60 * minutes <= lead:
            raise UserError(
                f"slurm.minutes {minutes} is no longer than slurm.warning_seconds {lead}, so "
                "every job would be told to stop as it starts"
            )
        return self


class Params(Section):
    study: str = "quick"
    executor: Executor = Executor()
    studies: dict[StudyName, Study]

    def find(self, name: str) -> tuple[str, Study]:
        found = choose("study", name, self.studies)
        return found, self.studies[found]


def read_params(path: Path) -> Params:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes")
    try:
        values = read_yaml(path.read_text("utf-8-sig"), path.name)
    except UnicodeDecodeError:
        raise UserError(f"{path.name} is not UTF-8 text") from None
    try:
        return Params.parse(values)
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from None
