"""Read scores, and the reference scores that normalise them."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from laprl.report.games import game_id, unknown_game
from laprl.report.score_files import read_score_file
from laprl.report.sheets import Sheet, read_sheet
from laprl.settings.errors import UserError
from laprl.text import from_spreadsheet

DATA = Path(__file__).parent / "data"
COLUMNS = ("method", "game", "seed", "score")
MAX_METHODS = 60
MAX_GAMES = 200
MAX_NAME = 100  # characters


def read_scores(path: Path | Sequence[Path], references: Path | None = None) -> pd.DataFrame:
    """Read `method,game,seed,score` from one file or several, with Atari games as snake-case ids.

    Anything wrong with any file raises a UserError of one line.
    """
    referenced = list(read_references(references).index)
    paths = [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))
    ids: dict[str, str] = {}
    first: dict[str, tuple[Sheet, int]] = {}
    frames = []
    for sheet in (read_score_file(file, referenced) for file in paths):
        methods = [from_spreadsheet(method) for method in sheet.columns["method"]]
        spellings = sheet.columns["game"]
        for row, (method, name) in enumerate(zip(methods, spellings, strict=True)):
            if max(len(method), len(name)) > MAX_NAME:
                sheet.refuse(row, f"a name is over the limit of {MAX_NAME} characters")
            if name not in ids:
                found = game_id(name, referenced)
                ids[name] = found or sheet.refuse(row, unknown_game(name, referenced))
                if len(set(ids.values())) > MAX_GAMES:
                    sheet.refuse(row, f"there are more games than the limit of {MAX_GAMES}")
        [scores] = sheet.numbers("score")
        seeds = [_seed(text) for text in sheet.columns["seed"]]
        runs = list(zip(methods, map(ids.get, spellings), seeds, scores, strict=True))
        labels = [f"{method!r} on {game} with seed {seed}" for method, game, seed, _ in runs]
        _refuse_repeats(sheet, labels, first)
        frames.append(pd.DataFrame(runs, columns=COLUMNS))
    table = pd.concat(frames, ignore_index=True)
    if (count := table["method"].nunique()) > MAX_METHODS:
        named = ", ".join(map(str, paths))
        raise UserError(f"{named} has {count} methods; the limit is {MAX_METHODS}")
    return table


def read_references(path: Path | None = None) -> pd.DataFrame:
    """Return each game's `random` and `human` scores, which normalise to 0 and 1.

    The file at `path` adds to the built-in table of Atari games, or overrides it.
    """
    table = _built_in().copy()
    if path is None:
        return table
    sheet = read_sheet(Path(path), ("game", "random", "human"))
    names = [game_id(name) or name for name in sheet.columns["game"]]
    _refuse_repeats(sheet, names, {})
    randoms, humans = sheet.numbers("random", "human")
    for row, (game, random, human) in enumerate(zip(names, randoms, humans, strict=True)):
        if human <= random:  # The normalised scores would be upside down.
            sheet.refuse(row, f"the human score of {game} must be above the random one")
    given = pd.DataFrame({"random": randoms, "human": humans}, pd.Index(names, name="game"))
    return given.combine_first(table)[["random", "human"]].astype(float)


def minatar_random() -> pd.Series:
    """Return the mean score of random play in each MinAtar game."""
    return pd.read_csv(DATA / "minatar_random_scores.csv", index_col="game")["random"]


def minatar_references(scores: pd.DataFrame) -> pd.DataFrame:
    """Return references for MinAtar, where PQN:S's mean stands in for a human score.

    A game is left out unless that mean is above random play's.
    """
    table = minatar_random().to_frame()
    means = scores[scores["method"] == "PQN:S"].groupby("game")["score"].mean()
    return table.assign(human=means.astype(float)).query("human > random")


def normalise(scores: pd.DataFrame, references: pd.DataFrame) -> pd.DataFrame:
    """Rescale to (score − random) / (human − random), and drop games without references."""
    known = scores[scores["game"].isin(references.index)]
    random, human = (known["game"].map(references[name]) for name in ("random", "human"))
    return known.assign(score=(known["score"] - random) / (human - random))


def published_scores() -> pd.DataFrame:
    """Return Table 1 of Vijayan et al., which is already normalised, with each mean as one run."""
    table = pd.read_csv(DATA / "published_table1.csv")
    return table.melt("game", var_name="method", value_name="score").assign(seed=0)[list(COLUMNS)]


def _seed(text: str) -> int | str:
    whole = re.fullmatch(r"([+-]?\d{1,40})([.,]0+)?", text)
    return int(whole[1]) if whole else text


def _refuse_repeats(sheet: Sheet, labels: list[str], first: dict[str, tuple[Sheet, int]]) -> None:
    for row, label in enumerate(labels):
        if label in first:
            other, place = first[label]
            where = "" if other is sheet else f"{other.path}, "
            sheet.refuse(row, f"duplicate of {where}{other.unit} {other.lines[place]}: {label}")
        first[label] = sheet, row


@cache
def _built_in() -> pd.DataFrame:
    return pd.read_csv(DATA / "atari_reference_scores.csv", index_col="game")
