"""What the Atari report reads, and what it must say about it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from laprl.report.scores import COLUMNS, minatar_references, normalise, read_references, read_scores
from laprl.report.studies import read_tidy, span, stale_caption, stale_rows
from laprl.runs.store import read_record


def _no_runs() -> pd.DataFrame:
    return pd.DataFrame(columns=list(COLUMNS))


@dataclass(frozen=True)
class Results:
    """Raw scores and, for a study, the tables that go with them."""

    scores: pd.DataFrame = field(default_factory=_no_runs)
    references: pd.DataFrame = field(default_factory=read_references)
    runs: pd.DataFrame = field(default_factory=_no_runs)
    curves: pd.DataFrame = field(default_factory=_no_runs)
    shapley: pd.DataFrame = field(default_factory=_no_runs)
    note: str = ""
    missing: tuple[str, ...] = ()
    sweeps: list[dict[str, Any]] = field(default_factory=list)
    comparisons: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @cached_property
    def methods(self) -> list[str]:
        return list(self.scores["method"].unique())

    @cached_property
    def stand_ins(self) -> pd.DataFrame:
        """References that the scores themselves supply."""
        return minatar_references(self.scores).drop(self.references.index, errors="ignore")

    @cached_property
    def normalised(self) -> pd.DataFrame:
        """Normalised scores, on every game that has references."""
        return normalise(self.scores, pd.concat([self.references, self.stand_ins]))

    @property
    def scale(self) -> str:
        return "Normalised score" if len(self.stand_ins) else "Human-normalised score"

    @property
    def scale_note(self) -> str:
        said = " On MinAtar 0 is random play and 1 is PQN:S's mean, which is taken as exact."
        return said * bool(len(self.stand_ins))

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
        """Runs in which an evaluation game was cut at the cap."""
        return self.runs[self.runs["capped"] > 0] if "capped" in self.runs else _no_runs()

    @cached_property
    def stale(self) -> pd.DataFrame:
        """The runs that today's code and settings would not give."""
        return stale_rows(self.runs)

    def baseline(self, asked: str | None) -> str:
        """The method that the others are compared with."""
        methods = list(self.common["method"].unique())
        if asked and methods and asked not in methods:
            raise ValueError(f"the baseline {asked!r} is none of {listed(methods)}")
        return asked or ("PQN:S" if "PQN:S" in methods else next(iter(methods), ""))

    def caption(self, shown: pd.DataFrame) -> str:
        """Budget, seeds and caveats for a figure or table of the runs in `shown`."""
        runs = shown[["method", "game", "seed"]].drop_duplicates()
        seeds = runs.groupby(["method", "game"]).size()
        games = runs["game"].nunique()
        steps = self.runs.merge(runs)["steps"] if len(self.runs) else []
        parts = [
            f"Budget: {span(steps)} steps a run." if len(steps) else "The budget is not given.",
            f"{games} game{'s' * (games != 1)}, {span(seeds)} seed{'s' * int(seeds.max() != 1)} "
            "a method and game.",
        ]
        if len(self.capped) and (capped := len(self.capped.merge(runs))):
            parts.append(f"Evaluation games were cut at the cap in {capped} of {len(runs)} runs.")
        old = stale_rows(shown) if "branch" in shown else self.stale
        if len(old) and (count := len(old[list(runs)].drop_duplicates().merge(runs))):
            parts.append(stale_caption(count, len(runs), self.stale.merge(runs)))
        if self.missing:
            absent = f"training and Shapley runs missing: {len(self.missing)}"
            parts.append(f"Incomplete study; {absent} (see notes.md).")
        return " ".join([*parts, self.note]).strip()

    def aggregate_caption(self) -> str:
        """The caption of anything aggregated over games, which names what is left out."""
        parts = [self.caption(self.common) + self.scale_note]
        for kind in ("game", "method"):
            if left := sorted(set(self.scores[kind]) - set(self.common[kind])):
                parts.append(f"Left out (see notes.md): {listed(left)}.")
        seeds = self.common.groupby(["method", "game"]).size()
        if seeds.max() == 1:
            parts.append("One seed gives no intervals.")
        elif seeds.min() == 1:
            parts.append("Games with one seed add no width, so intervals are too narrow or absent.")
        elif seeds.min() < 5:
            parts.append("With so few seeds, bootstrap intervals are too narrow.")
        return " ".join(parts)

    def notes(self) -> list[str]:
        """Everything that is missing, left out or cut short, one sentence each."""
        notes = [self.note] if self.note else []
        notes += [f"Missing, having failed or not yet run: {label}." for label in self.missing]
        for subject, rows in {"": self.runs, "Shapley values of ": self.shapley}.items():
            old = stale_rows(rows)[["method", "game", "seed"]].drop_duplicates()
            notes += [
                f"Stale: {subject}{method} on {game}, seed {', '.join(map(str, seeds))}."
                for (method, game), seeds in old.groupby(["method", "game"], sort=False)["seed"]
            ]
        if self.scores.empty:
            return [*notes, "There are no scores; only the published table is drawn."]
        methods = list(self.normalised["method"].unique())
        for game, rows in self.normalised.groupby("game"):
            if absent := [method for method in methods if method not in set(rows["method"])]:
                notes.append(f"{game} is left out of aggregates: no score for {', '.join(absent)}.")
        if methods and self.common.empty:
            notes.append("No game is common to all methods, so there are no aggregates.")
        notes += [
            f"{game} has no random and human scores: it is reported raw and left out of aggregates."
            for game in sorted(set(self.raw["game"]))
        ]
        notes += [
            f"{method} is left out of aggregates: none of its games has random and human scores."
            for method in self.methods
            if methods and method not in methods
        ]
        built_in = read_references()
        for game in sorted(set(self.normalised["game"]) - set(self.stand_ins.index)):
            random, human = self.references.loc[game]
            if game not in built_in.index or list(built_in.loc[game]) != [random, human]:
                notes.append(f"{game} uses the references given: random {random}, human {human}.")
        seeds = self.scores.groupby(["method", "game"], sort=False).size()
        notes += [
            f"{method} on {game} has {count} of up to {seeds.max()} seeds."
            for (method, game), count in seeds[seeds < seeds.max()].items()
        ]
        notes += [
            f"{run.method} on {run.game}, seed {run.seed}: {run.capped} of {run.episodes} "
            "evaluation games were cut at the cap, and count with the points they had then."
            for run in self.capped.itertuples()
        ]
        if "distinct" in self.runs:
            notes += [
                f"{run.method} on {run.game}, seed {run.seed}: {run.distinct:.0f} of "
                f"{run.episodes} evaluation games were distinct."
                for run in self.runs.query("distinct < episodes").itertuples()
            ]
        return notes


def load_results(
    scores: str | Path | list[str] | None = None,
    study: str | Path | None = None,
    references: str | Path | None = None,
) -> Results:
    """Read a study's folder, a lone scores file, or neither."""
    given = Path(references) if references else None
    table = read_references(given)
    if not study:
        paths = [Path(name) for name in (scores if isinstance(scores, list) else [scores]) if name]
        # A study's own file brings its budget and its stale marks with it.
        own = [p for p in paths if p.name == "scores.csv" and p.with_name("study.json").exists()]
        listed = [read_tidy(path.with_name("runs.csv")) for path in own]
        runs = pd.concat(listed, ignore_index=True) if listed else _no_runs()
        return Results(read_scores(paths, given) if paths else _no_runs(), table, runs)
    folder = Path(study)
    about = read_record(folder / "study.json")
    # A study's environments were checked when it trained, and may be registered only there.
    path = Path(str(scores)) if scores else folder / "scores.csv"
    found = read_tidy(path)
    found["score"] = found["score"].astype(float)
    if not (found["score"].abs() < float("inf")).all():
        raise ValueError(f"{path} has a score that is empty or not finite")
    if found.duplicated(["method", "game", "seed"]).any():
        raise ValueError(f"{path} has two rows for one run")
    others = (read_tidy(folder / f"{name}.csv") for name in ("runs", "curves", "shapley"))
    runs, curves, shapley = others
    note, missing = about.get("note") or "", tuple(about.get("missing") or ())
    asked = about.get("sweeps", []), about.get("comparisons", {})
    return Results(found, table, runs, curves, shapley, note, missing, *asked)


def on_common_games(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of games that every method in `rows` has."""
    methods = rows.groupby("game")["method"].nunique()
    return rows[rows["game"].isin(methods.index[methods == rows["method"].nunique()])]


def listed(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
