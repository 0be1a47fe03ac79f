"""Read and check params.yaml, which lists the studies and says where they run."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from laprl.agents.methods import METHODS
from laprl.settings.errors import UserError, choose
from laprl.settings.schema import Count, Positive, Schema, Seed, Whole
from laprl.settings.yaml import read_yaml

MAX_BYTES = 1_000_000


def _listed(value: object) -> list[Any]:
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
    """One column of a study's tables: a method or a variant, at one point of the sweep."""

    variant: str
    overrides: dict[str, Any]
    point: dict[str, Any]
    label: str | None = None
    """The variant's own name for its column."""
    envs: list[str] = []  # noqa: RUF012
    """The variant's own environments, in place of the study's."""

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
    """A part of a study whose columns are its variants, at every point of its sweep."""

    OWN_KEYS: ClassVar = {"label"}
    """What a variant can be given, apart from settings."""

    settings: Overrides = {}  # noqa: RUF012
    variants: Variants = {}  # noqa: RUF012
    """Each variant adds a column, with settings of its own and, if it likes, a `label`."""
    sweep: Sweep = {}  # noqa: RUF012
    """Every method and variant runs at every combination of these settings' values."""

    def bases(self) -> list[tuple[str, dict[str, Any]]]:
        return list(self.variants.items()) or [("", {})]

    def count(self) -> int:
        return len(self.bases()) * math.prod(map(len, self.sweep.values()))

    def columns(self) -> Iterator[Column]:
        points = [dict(zip(self.sweep, at, strict=True)) for at in product(*self.sweep.values())]
        for variant, given in self.bases():
            overrides = {key: value for key, value in given.items() if key not in self.OWN_KEYS}
            envs = [str(name) for name in _listed(given.get("envs"))]
            label = None if given.get("label") is None else str(given["label"])
            yield from (Column(variant, overrides, point, label, envs) for point in points)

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
    """If this is empty, the comparison is with random play."""


class PQNStudy(Swept):
    """The PQN runs of a study: every column in every environment, with every seed."""

    USUAL: ClassVar = "F:SA-UNI"
    """The method of a variant that names none."""
    OWN_KEYS: ClassVar = {"label", "envs"}

    envs: Annotated[Names, Field(min_length=1)]
    methods: Names = Field(default_factory=lambda: list(METHODS))
    seeds: Seeds
    shapley_episodes: Whole = 100
    """0 leaves out the Shapley analysis."""
    comparisons: Annotated[dict[str, Comparison], BeforeValidator(_mapping)] = {}  # noqa: RUF012

    def bases(self) -> list[tuple[str, dict[str, Any]]]:
        variants = ((name, {"method": self.USUAL} | given) for name, given in self.variants.items())
        return [*(("", {"method": name}) for name in self.methods), *variants]

    def count(self) -> int:
        """Count its runs for one seed."""
        envs = (len(_listed(given.get("envs")) or self.envs) for _, given in self.bases())
        return sum(envs) * math.prod(map(len, self.sweep.values()))

    def cells(self) -> list[tuple[str, Column]]:
        """Pair each column with each of its environments, in the order of the environments."""
        columns = list(self.columns())
        envs = [
            *self.envs,
            *dict.fromkeys(e for c in columns for e in c.envs if e not in self.envs),
        ]
        return [(env, c) for env in envs for c in columns if env in (c.envs or self.envs)]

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
    """Grid runs that are compared with one another, on each of some maps."""

    maps: Annotated[Names, Field(min_length=1)]
    seeds: Seeds | None = None
    """These replace the study's seeds."""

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
    """Every caption of the reports repeats this."""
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
        count = sum(s.count() * len(s.seeds) for s in self.networks().values())
        if grid := self.grid:
            experiments = grid.experiments.items()
            count += sum(len(grid.seeds_of(k)) * len(e.maps) * e.count() for k, e in experiments)
        return count

    def parts(self) -> list[str]:
        held = {"atari": self.pqn, "pixels": self.features, "grid": self.grid}
        return [*self.reports] or [part for part, runs in held.items() if runs]

    def swept(self) -> dict[str, list[dict[str, Any]]]:
        """Describe the sweeps, so that a report can draw the score against each swept setting.

        An entry names a column, a `setting`, the value that it is `at`, and the `line` that joins
        the columns which differ only in that setting.
        """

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


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"expected one line of text, got {text!r:.60}")
    return text


def _option_name(given: str) -> str:
    """Check the name of an sbatch option, and spell it as sbatch does, without the dashes."""
    name = given.removeprefix("--").replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        raise UserError(f"{given!r} is not the long name of an sbatch option, such as mail-type")
    for reserved, reason in RESERVED_OPTIONS.items():
        if reserved.startswith(name):  # sbatch accepts abbreviations.
            raise UserError(f"--{reserved} cannot be passed to sbatch: {reason}")
    return name


def _sbatch_options(options: dict[str, Any]) -> dict[str, Any]:
    checked = {}
    for name, value in options.items():
        if isinstance(value, list | dict):
            raise UserError(f"{name} takes one value; join several with commas")
        is_flag = value is None or isinstance(value, bool)
        checked[_option_name(name)] = value if is_flag else _one_line(str(value))
    return checked


RESERVED_OPTIONS = {
    "time": "set slurm.minutes instead",
    "cpus-per-task": "set slurm.cpus instead",
    "cpus-per-gpu": "set slurm.cpus instead",
    "signal": "set slurm.warning_seconds instead",
    "array": "set slurm.array_size or slurm.max_jobs instead",
    "job-name": "laprl finds its jobs by their name",
    "clusters": "set the variable SLURM_CLUSTERS instead, so that squeue looks there too",
    **dict.fromkeys(["nodes", "ntasks"], "a job is one task on one node"),
    **dict.fromkeys(["requeue", "no-requeue"], "a job is requeued to go on after its time limit"),
    **dict.fromkeys(["output", "error", "chdir"], "laprl chooses a job's folders"),
    **dict.fromkeys(
        ["wrap", "wait", "parsable", "quiet", "test-only"], "laprl must see its job submitted"
    ),
}
Line = Annotated[str, AfterValidator(_one_line)]
SbatchOptions = Annotated[Overrides, AfterValidator(_sbatch_options)]


class Slurm(Section):
    """What each job asks of a Slurm cluster. docs/cluster.md describes every setting."""

    GPU_COUNTS: ClassVar = {"gpus", "gpus-per-node", "gpus-per-task"}
    """The sbatch options that ask for GPUs in place of --gres."""

    partition: Line | None = None
    cpu_partition: Line | None = None
    """The partition of the runs that take no GPU, if it is another."""
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpus: Whole = 1
    gpu_type: Line | None = None
    cpus: Count = 8
    memory_gb: Positive | None = 16
    minutes: Annotated[Count, Field(ge=2)] = 720
    warning_seconds: Count = 90
    """A run saves its checkpoint and is requeued this long before the time limit."""
    max_jobs: Count | None = None
    """At most this many jobs run at once."""
    array_size: Count = 500
    setup: Names = []  # noqa: RUF012
    """Shell lines that each job runs first."""
    options: SbatchOptions = {}  # noqa: RUF012
    """Any other options of sbatch, by their long names."""
    cpu_options: SbatchOptions = {}  # noqa: RUF012
    """Options that differ for the runs that take no GPU. None leaves one out."""

    @model_validator(mode="after")
    def _gpus_agree(self) -> Self:
        if self.gpu_type and not self.gpus:
            raise UserError(f"gpu_type is {self.gpu_type}, but gpus is 0")
        for name in sorted(self.options.keys() & self.GPU_COUNTS):
            if str(self.options[name]).rpartition(":")[2] != str(self.gpus):
                raise UserError(f"options.{name} must ask for as many GPUs as gpus, {self.gpus}")
            if self.gpu_type:
                raise UserError(f"options.{name} replaces gpu_type; give the type there, as TYPE:N")
        return self


class Executor(Section):
    """Where the runs of a study go, and how many of them go at once."""

    kind: Literal["local", "slurm"] = "local"
    workers: Annotated[Count, Field(le=1024)] | None = None
    """The number of runs at a time on this machine. None is one for each core."""
    runs_per_gpu: Count | None = None
    """None is as many as its memory allows on this machine, and one on Slurm."""
    slurm: Slurm = Slurm()

    def runs_in_a_job(self) -> int:
        """Count the runs that share a Slurm job which has GPUs."""
        return max((self.runs_per_gpu or 0) * self.slurm.gpus, 1)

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
