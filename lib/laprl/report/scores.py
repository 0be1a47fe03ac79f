"""Read scores, and the reference scores that normalise them."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from laprl.report.games import game_id, unknown_game
from laprl.report.score_files import read_score_file
from laprl.report.sheets import check_cells, numbers, read_sheet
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
    table = pd.concat(numbers(read_score_file(file, referenced), "score") for file in paths)
    table["method"] = table["method"].map(from_spreadsheet)
    longest = table[["method", "game"]].map(len).max(axis="columns")
    for where in table.index[longest > MAX_NAME]:
        raise UserError(f"{where}: a name is over the limit of {MAX_NAME} characters")
    ids = {}
    for where, name in table["game"].drop_duplicates().items():
        if not (found := game_id(name, referenced)):
            raise UserError(f"{where}: {unknown_game(name, referenced)}")
        ids[name] = found
        if len(set(ids.values())) > MAX_GAMES:
            raise UserError(f"{where}: there are more games than the limit of {MAX_GAMES}")
    table = table.assign(game=table["game"].map(ids), seed=table["seed"].map(_seed))
    _refuse_repeats(table[["method", "game", "seed"]])
    if (count := table["method"].nunique()) > MAX_METHODS:
        named = ", ".join(map(str, paths))
        raise UserError(f"{named} has {count} methods; the limit is {MAX_METHODS}")
    return table.reset_index(drop=True)


def read_references(path: Path | None = None) -> pd.DataFrame:
    """Return each game's `random` and `human` scores, which normalise to 0 and 1.

    The file at `path` adds to the built-in table of Atari games, or overrides it.
    """
    table = pd.read_csv(DATA / "atari_reference_scores.csv", index_col="game")
    if path is None:
        return table
    sheet = read_sheet(Path(path), ("game", "random", "human"))
    if sheet.empty:
        raise UserError(f"{path} has no references")
    check_cells(sheet)
    given = numbers(sheet, "random", "human")
    given["game"] = [game_id(name) or name for name in given["game"]]
    _refuse_repeats(given[["game"]])
    for where, game in given.query("human <= random")["game"].items():
        raise UserError(f"{where}: the human score of {game} must be above the random one")
    return given.set_index("game").combine_first(table)[["random", "human"]].astype(float)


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


def _refuse_repeats(keys: pd.DataFrame) -> None:
    for where, key in keys[keys.duplicated()].iterrows():
        first = keys.index[(keys == key).all(axis="columns")][0]
        named = ", ".join(f"{name} {value!r}" for name, value in key.items())
        raise UserError(f"{where}: duplicate of {first}: {named}")
