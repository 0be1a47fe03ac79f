"""The `laprl` command."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from laprl.launch.runs import IncompleteError, launch
from laprl.launch.study import check_marks, run_study
from laprl.runs import store
from laprl.settings.errors import UserError, choose
from laprl.settings.schema import layer, parse_overrides
from laprl.settings.yaml import read_yaml
from laprl.studies import init as working_copy
from laprl.studies import project
from laprl.studies.params import Executor, Report, Study, read_params
from laprl.studies.single import single

app = typer.Typer(
    help="Laplacian representation learning for reinforcement learning.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
train = typer.Typer(help="Train one run. The same command again resumes it.", no_args_is_help=True)
app.add_typer(train, name="train")

Text = str | None
Out = Annotated[Path | None, typer.Option(help="The run's folder; by default one under runs/.")]
Seed = Annotated[Text, typer.Option(metavar="N")]
Steps = Annotated[Text, typer.Option(metavar="N", help="Environment steps, such as 2e5.")]
Defaults = Annotated[Text, typer.Option(help="Take defaults from this study in params.yaml.")]
Sets = Annotated[list[str] | None, typer.Option("--set", help="dotted.key=value; may be repeated.")]
KeepStale = Annotated[
    bool, typer.Option("--keep-stale", help="Keep or resume runs although their code has changed.")
]


@train.command("pqn")
def train_pqn(
    env: Annotated[Text, typer.Option(help="An ALE game, a Gymnasium id or grid:NAME.")] = None,
    method: Annotated[Text, typer.Option(help="One of the ten; by default F:SA-UNI.")] = None,
    seed: Seed = None,
    steps: Steps = None,
    out: Out = None,
    study: Defaults = None,
    sets: Sets = None,
    preset: Annotated[Text, typer.Option(help="paper, small, minatar, control or maze.")] = None,
    keep_stale: KeepStale = False,
) -> None:
    """PQN, with or without Laplacian features."""
    words = {"env": env, "method": method, "preset": preset}
    given = _given(words, {"seed": seed, "steps": steps}, sets)
    summary, folder = _train("pqn", given, out, keep_stale, study)
    notes = [f"{summary['distinct']} distinct"] if "distinct" in summary else []
    notes += [f"{summary['capped']} cut at the cap"] if summary["capped"] else []
    games = f"{summary['episodes']} games" + (f" ({', '.join(notes)})" if notes else "")
    print(f"score {summary['score']:g} over {games}; see {folder}")


@train.command("features")
def train_features(
    env: Annotated[Text, typer.Option(help="An ALE game, a Gymnasium id or grid:NAME.")] = None,
    objective: Annotated[
        Text, typer.Option(help="allo, rayleigh, band, agdo, gdo or ggdo.")
    ] = None,
    seed: Seed = None,
    steps: Steps = None,
    out: Out = None,
    study: Defaults = None,
    sets: Sets = None,
    keep_stale: KeepStale = False,
) -> None:
    """Laplacian features from random play, without reward."""
    given = _given(
        {"env": env, "laplacian.objective": objective}, {"seed": seed, "steps": steps}, sets
    )
    summary, folder = _train("features", given, out, keep_stale, study)
    if "fresh_roughness" in summary:
        print(
            "roughness {fresh_roughness:.3f}, and {untrained_roughness:.3f} untrained".format(
                **summary
            )
        )
    print(f"features from {summary['steps']:,} steps; see {folder}")


@train.command("grid")
def train_grid(
    map: Annotated[Text, typer.Option(help="A name, such as maze-11x13-0, or a file.")] = None,
    agent: Annotated[Text, typer.Option(help="uniform, ppo (default), vpg or dqn.")] = None,
    objective: Annotated[Text, typer.Option(help="agdo, allo, rayleigh, gdo or ggdo.")] = None,
    preset: Annotated[Text, typer.Option(help="fast (default), pixels or paper.")] = None,
    seed: Seed = None,
    steps: Steps = None,
    out: Out = None,
    study: Defaults = None,
    sets: Sets = None,
    keep_stale: KeepStale = False,
) -> None:
    """Online Laplacian learning on a grid world, scored against exact eigenvectors."""
    words = {"map": map, "agent": agent, "objective": objective, "preset": preset}
    given = _given(words, {"seed": seed, "steps": steps}, sets)
    summary, folder = _train("grid", given, out, keep_stale, study)
    print(
        f"cosine {summary['cosine']:.4f} (raw network {summary['raw_cosine']:.4f}, "
        f"buffer {summary['buffer_cosine']:.4f}) after {summary['updates']:,} updates; see {folder}"
    )
    if unresolved := [f"u{i}" for i in summary.get("unresolved", [])]:
        print(f"not resolved by this run's data and training: {', '.join(unresolved)}")


@app.command("study")
def train_study(
    name: str,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    keep_stale: KeepStale = False,
    missing: Annotated[
        bool, typer.Option("--missing", help="Train only what the tables have no row for.")
    ] = False,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Train only what has no row, or a stale one.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Only runs whose label holds this, as in 'seed 0'."),
    ] = None,
) -> None:
    """Train every missing run of a study in params.yaml, and enter it in the study's CSVs."""
    params = read_params(project.params_file())
    flags = {"keep_stale": keep_stale, "missing": missing, "outdated": outdated, "dry_run": dry_run}
    name, study = params.find(name)
    print(run_study(name, study, params.executor, only=only or (), **flags))


@app.command()
def report(
    scores: Annotated[
        list[Path] | None, typer.Option(help="A CSV or JSON file; may be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where tables and figures go.")] = None,
    references: Annotated[Text, typer.Option(help="A CSV of game,random,human.")] = None,
    resamples: Annotated[int | None, typer.Option(help="Of the bootstrap.")] = None,
    study: Annotated[Text, typer.Option(help="Report on this study's results instead.")] = None,
    part: Annotated[Text, typer.Option(help="Of a study: atari, grid, pixels or theory.")] = None,
    theory: Annotated[bool, typer.Option("--theory", help="Check the theorems too.")] = False,
) -> None:
    """Tables and figures, from a scores file or from a study."""
    from laprl.launch.reports import NOTEBOOKS, report_scores, report_study

    given = {"references": references, "resamples": resamples}
    given = {name: value for name, value in given.items() if value is not None}
    if scores and out and not (study or part or theory):
        report_scores(scores, out, Report.parse(given))
    elif study and not scores:
        name, found = _find_study(study)
        out = out or project.results(name)
        parts = [choose("part", part, NOTEBOOKS)] if part else found.parts()
        parts = list(dict.fromkeys(parts + ["theory"] * theory))
        options = Report.parse(found.report.model_dump() | given)
        if parts != ["theory"]:
            check_marks(name, found)
        report_study(project.results(name), out, options, parts)
    else:
        raise UserError("give either --scores FILE --out DIR, or --study NAME")
    print(f"tables and figures are in {out}")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument()] = Path(),
    upgrade: Annotated[
        bool,
        typer.Option("--upgrade", help="Renew its notebooks and dvc.yaml, keeping your edits."),
    ] = False,
) -> None:
    """Make a working copy of the notebooks, params.yaml and dvc.yaml."""
    if upgrade:
        print(*working_copy.upgrade(folder), sep="\n")
    else:
        working_copy.init(folder)
        print(f"run `dvc repro` in {folder}")


class Notices(logging.Handler):
    """Each notice once, however many runs it is about."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._said:
            self._said.add(text)
            print(f"laprl: {text}", file=sys.stderr)


def main() -> None:
    logging.getLogger("laprl").handlers = [Notices()]
    try:
        app()
    except (UserError, OSError, IncompleteError) as error:
        print(f"laprl: {error}", file=sys.stderr)
        sys.exit(error.status if isinstance(error, IncompleteError) else 2)


def _given(
    words: dict[str, Text], numbers: dict[str, Text], sets: list[str] | None
) -> dict[str, Any]:
    flags = {name: word for name, word in words.items() if word is not None}
    flags |= {name: read_yaml(n, f"--{name}") for name, n in numbers.items() if n is not None}
    return layer(flags, parse_overrides(sets or []))


def _find_study(name: str) -> tuple[str, Study]:
    return read_params(project.params_file()).find(name)


def _study_defaults(name: Text, kind: str) -> dict[str, Any]:
    if name is None:
        return {}
    name, study = _find_study(name)
    section = getattr(study, kind)
    if section is None:
        raise UserError(f"study {name} has no {kind} runs to take defaults from")
    return dict(section.settings)


def _train(
    kind: str, given: dict[str, Any], out: Path | None, keep_stale: bool, study: Text
) -> tuple[dict[str, Any], Path]:
    job = single(kind, given, out, keep_stale, _study_defaults(study, kind))
    launch([job], Executor(), job.folder)
    return store.read_record(job.folder / store.SUMMARY), job.folder
