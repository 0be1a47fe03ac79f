"""Load the results that the Atari report draws, and word their captions and notes."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from laprl.envs.names import family
from laprl.report import origins
from laprl.report.aggregate import ENOUGH_SEEDS
from laprl.report.scores import (
    COLUMNS,
    minatar_random,
    minatar_references,
    normalise,
    read_references,
    read_scores,
)
from laprl.report.stalls import stall_penalties
from laprl.report.studies import ORIGIN, read_about, read_runs, read_tidy, study_references
from laprl.settings.errors import UserError

RUN = ["method", "game", "seed"]


def _no_runs() -> pd.DataFrame:
    return pd.DataFrame(columns=[*COLUMNS, *ORIGIN])


@dataclass(frozen=True)
class Results:
    """Scores, with the other tables and the study.json (`about`) of a study if there is one."""

    recorded: pd.DataFrame
    references: pd.DataFrame
    runs: pd.DataFrame = field(default_factory=_no_runs)
    curves: pd.DataFrame = field(default_factory=_no_runs)
    shapley: pd.DataFrame = field(default_factory=_no_runs)
    about: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def stalls(self) -> pd.DataFrame:
        """The runs whose recorded score must be lowered, because some of their games stalled."""
        return stall_penalties(self.runs, self.references["random"].combine_first(minatar_random()))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Scores in game points, in which no stall earns more than random play."""
        penalties = self.recorded[RUN].merge(self.stalls[[*RUN, "penalty"]], "left")["penalty"]
        return self.recorded.assign(score=self.recorded["score"] - penalties.fillna(0).to_numpy())

    @cached_property
    def stand_ins(self) -> pd.DataFrame:
        """References for MinAtar, which the scores themselves supply."""
        return minatar_references(self.scores).drop(self.references.index, errors="ignore")

    @cached_property
    def given_references(self) -> pd.DataFrame:
        """The references that the user's file adds or changes."""
        built_in = read_references().reindex(self.references.index)
        return self.references[(self.references != built_in).any(axis="columns")]

    @cached_property
    def own_references(self) -> pd.DataFrame:
        """The references in use that are the user's, and so need not be any human's scores."""
        return self.given_references[self.given_references.index.isin(self.scores["game"])]

    @cached_property
    def normalised(self) -> pd.DataFrame:
        """Normalised scores, on every game that has references."""
        return normalise(self.scores, pd.concat([self.references, self.stand_ins]))

    @cached_property
    def common(self) -> pd.DataFrame:
        """Normalised scores on the games that every one of their methods has."""
        return on_common_games(self.normalised)

    @cached_property
    def raw(self) -> pd.DataFrame:
        """Scores on environments that have no references."""
        return self.scores[~self.scores["game"].isin(self.normalised["game"])]

    @cached_property
    def capped(self) -> pd.DataFrame:
        """The runs in which an evaluation game was cut at the cap."""
        return self.runs[self.runs["capped"] > 0] if "capped" in self.runs else _no_runs()

    @property
    def concern_atari(self) -> bool:
        """Whether to show the paper's results: beside Atari games, or where there are no scores."""
        return self.scores.empty or "atari" in map(family, self.scores["game"].unique())

    @property
    def scale(self) -> str:
        """The name of the normalised score, for an axis or a caption."""
        human = self.stand_ins.empty and self.own_references.empty
        return "Human-normalised score" if human else "Normalised score"

    @property
    def scale_note(self) -> str:
        """What 0 and 1 mean where they are not random and human play, to end a caption."""
        said = ""
        if len(self.stand_ins):
            said += " On MinAtar 0 is random play and 1 is PQN:S's mean, which is taken as exact."
        if games := list(self.own_references.index):
            said += f" On {origins.listed(games)}, 0 and 1 are the references given (see notes.md)."
        return said

    def baseline(self, asked: str | None) -> str:
        """Return the method to compare the others with: the one asked for, PQN:S, or the first."""
        methods = list(self.common["method"].unique())
        if asked and methods and asked not in methods:
            raise UserError(f"the baseline {asked!r} is none of {origins.listed(methods)}")
        return asked or ("PQN:S" if "PQN:S" in methods else next(iter(methods), ""))

    def caption(self, shown: pd.DataFrame) -> str:
        """Describe the budget, seeds and caveats of the runs in `shown`."""
        keys = shown[RUN].drop_duplicates()
        runs, seeds = self.runs.merge(keys), keys.groupby(["method", "game"]).size()
        games = keys["game"].nunique()
        budget = f"Budget: {origins.span(runs['steps'])} steps a run." if len(runs) else ""
        said = [
            budget or "The budget is not given.",
            f"{games} game{'s' * (games != 1)}, {origins.span(seeds)} "
            f"seed{'s' * int(seeds.max() != 1)} a method and game.",
        ]
        if capped := len(self.capped.merge(keys)):
            said.append(f"Evaluation games were cut at the cap in {capped} of {len(keys)} runs.")
        if stalled := len(self.stalls.merge(keys)):
            said.append(f"Stalled games score as random play in {stalled} of {len(keys)} runs.")
        if "branch" in shown:  # Shapley values are computed later, and have an origin of their own.
            own = shown.drop_duplicates(RUN).merge(runs, on=RUN, suffixes=("_shapley", ""))
            versions = (own["versions"] + ";" + own["versions_shapley"]).str.strip(";")
            runs = own.assign(stale=own["stale_shapley"], versions=versions)
        return " ".join([*said, self.caveats(runs)]).strip()

    def caveats(self, runs: pd.DataFrame) -> str:
        """Describe the origin of these rows of `runs` and what the study lacks, with its note."""
        missing = len(self.about.get("missing", []))
        return origins.caption(runs, "method", ["game"], self.about.get("note", ""), missing)

    def aggregate_caption(self, resamples: int = 0) -> str:
        """Describe anything that is aggregated over games: its intervals, and what is left out."""
        seeds = self.common.groupby(["method", "game"]).size()
        said = []
        if resamples and seeds.groupby("method").min().max() > 1:
            said += [f"95% stratified bootstrap intervals from {resamples:,} resamples."]
            if seeds.between(2, ENOUGH_SEEDS - 1).any():
                said += [f"They are widened for methods with fewer than {ENOUGH_SEEDS} seeds."]
        if seeds.min() == 1:
            said += ["A method with one seed in any game has no interval."]
        said += [self.caption(self.common) + self.scale_note]
        for kind in ("game", "method"):
            if left := sorted(set(self.scores[kind]) - set(self.common[kind])):
                said += [f"Left out (see notes.md): {origins.listed(left)}."]
        return " ".join(said)

    def origin_notes(self) -> list[str]:
        """List the study's note, and the runs that are missing, stale, mixed or shared."""
        note, missing = self.about.get("note", ""), self.about.get("missing", [])
        notes = origins.notes(self.runs, "method", ["game"], note, missing)
        notes += origins.stale_notes(self.shapley, "method", ["game"], "Shapley values of ")
        versions = [*self.runs["versions"], *self.shapley["versions"]]
        recorded = [cell for cell in versions if cell]  # The notes above have counted the others.
        return notes + origins.mixed_versions(pd.Series(recorded, dtype=str))

    def notes(self) -> list[str]:
        """List everything that is missing, left out, cut short or corrected, a sentence each."""
        if self.scores.empty:
            return [*self.origin_notes(), "There are no scores, so the published ones are drawn."]
        return [*self.origin_notes(), *self._coverage_notes(), *self._evaluation_notes()]

    def _coverage_notes(self) -> list[str]:
        notes, methods = [], list(self.normalised["method"].unique())
        for game, rows in self.normalised.groupby("game"):
            if absent := [method for method in methods if method not in set(rows["method"])]:
                notes.append(f"{game} is left out of aggregates: no score for {', '.join(absent)}.")
        if methods and self.common.empty:
            notes.append("No game is common to all methods, so there are no aggregates.")
        notes += [
            f"{game} has no reference scores: it is reported raw and left out of aggregates."
            for game in sorted(set(self.raw["game"]))
        ]
        notes += [
            f"{method} is left out of aggregates: none of its games has reference scores."
            for method in self.scores["method"].unique()
            if methods and method not in methods
        ]
        notes += [
            f"{game} uses the references given: {low:g} points count as 0, and {high:g} as 1."
            for game, low, high in self.own_references.itertuples()
        ]
        if unused := list(self.given_references.index.difference(self.own_references.index)):
            notes.append(f"References are given for {origins.listed(unused)}, with no scores.")
        seeds = self.scores.groupby(["method", "game"], sort=False).size()
        return notes + [
            f"{method} on {game} has {count} of up to {seeds.max()} seeds."
            for (method, game), count in seeds[seeds < seeds.max()].items()
        ]

    def _evaluation_notes(self) -> list[str]:
        def games(run: Any, count: float) -> str:
            label = f"{run.method} on {run.game}, seed {run.seed}"
            return f"{label}: {count:.0f} of {run.episodes:.0f} evaluation games"

        notes = [
            f"{games(run, run.stalled)} stalled, and count as random play; that lowers the "
            f"score from {run.score:g} to {run.score - run.penalty:g}."
            for run in self.stalls.itertuples()
        ]
        kept = self.capped.get("capped", 0) - self.stalls["stalled"].reindex(
            self.capped.index, fill_value=0
        )
        notes += [
            f"{games(run, count)} were cut at the cap, and count with the points they had then."
            for run, count in zip(self.capped.itertuples(), kept, strict=True)
            if count > 0
        ]
        repeated = self.runs.query("distinct < episodes") if "distinct" in self.runs else _no_runs()
        return notes + [
            f"{games(run, run.distinct)} were distinct." for run in repeated.itertuples()
        ]


def load_results(
    scores: str | Path | list[str] | None = None,
    study: str | Path | None = None,
    references: str | Path | None = None,
) -> Results:
    """Read either `scores`, which is one file or a list of them, or the folder of a `study`."""
    if scores and study:
        raise UserError("give either scores or a study, and not both")
    references = references or (study and study_references(Path(study)))
    given = Path(references) if references else None
    if study:
        return _read_study(Path(study), read_references(given))
    paths = [Path(name) for name in (scores if isinstance(scores, list) else [scores]) if name]
    found = read_scores(paths, given) if paths else _no_runs()[list(COLUMNS)]
    # A study's own table brings its budget, its stalls and its stale marks with it.
    own = [
        read_runs(path.with_name("runs.csv"))
        for path in paths
        if path.name in ("scores.csv", "runs.csv") and path.with_name("study.json").exists()
    ]
    runs = pd.concat(own, ignore_index=True).merge(found[RUN]) if own else _no_runs()
    return Results(found, read_references(given), runs.drop_duplicates(RUN))


def _read_study(folder: Path, references: pd.DataFrame) -> Results:
    """Read a study's tables. Its environments were checked when it trained, and are not again."""
    about, path = read_about(folder), folder / "scores.csv"
    found = read_tidy(path)
    found["score"] = pd.to_numeric(found["score"], errors="coerce").astype(float)
    if not (found["score"].abs() < float("inf")).all():
        raise UserError(f"{path} has a score that is empty or not finite")
    if found.duplicated(RUN).any():
        raise UserError(f"{path} has two rows for one run")
    runs, shapley = read_runs(folder / "runs.csv"), read_runs(folder / "shapley.csv")
    return Results(found, references, runs, read_tidy(folder / "curves.csv"), shapley, about)


def on_common_games(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of the games that every method in `rows` has."""
    methods = rows.groupby("game")["method"].nunique()
    return rows[rows["game"].isin(methods.index[methods == rows["method"].nunique()])]
