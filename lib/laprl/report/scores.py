"""Scores files and the random and human scores that normalise them."""

import difflib
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from laprl.envs.names import ALE_ID, atari_game, games, letters, minatar_game
from laprl.report.score_files import read_score_file
from laprl.report.sheets import Sheet, quoted, read_sheet

DATA = Path(__file__).parent / "data"
COLUMNS = ("method", "game", "seed", "score")
MAX_METHODS = 60
MAX_GAMES = 200
MAX_NAME = 100  # characters


def read_scores(path: Path | Sequence[Path], references: Path | None = None) -> pd.DataFrame:
    """Read `method,game,seed,score` from one file or several, with Atari games as snake-case ids.

    Anything wrong with any file raises a ValueError of one line.
    """
    referenced = list(read_references(references).index)
    paths = [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))
    ids: dict[str, str] = {}
    first: dict[str, tuple[Sheet, int]] = {}
    frames = []
    for sheet in map(read_score_file, paths):
        methods, spellings = sheet.columns["method"], sheet.columns["game"]
        for row, (method, name) in enumerate(zip(methods, spellings, strict=True)):
            if max(len(method), len(name)) > MAX_NAME:
                sheet.refuse(row, f"a name is over the limit of {MAX_NAME} characters")
            if name not in ids:
                found = game_id(name, referenced)
                ids[name] = found or sheet.refuse(row, _unknown(name, referenced))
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
        raise ValueError(f"{named} has {count} methods; the limit is {MAX_METHODS}")
    return table


def read_references(path: Path | None = None) -> pd.DataFrame:
    """Random and human scores, indexed by game: the built-in table, overridden by `path`."""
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


def minatar_references(scores: pd.DataFrame) -> pd.DataFrame:
    """MinAtar has no human scores. PQN:S's mean stands in, where it is above random play's."""
    table = pd.read_csv(DATA / "minatar_random_scores.csv", index_col="game")[["random"]]
    means = scores[scores["method"] == "PQN:S"].groupby("game")["score"].mean()
    return table.assign(human=means.astype(float)).query("human > random")


def normalise(scores: pd.DataFrame, references: pd.DataFrame) -> pd.DataFrame:
    """The rows whose game has references, with (score − random) / (human − random) as score."""
    known = scores[scores["game"].isin(references.index)]
    random, human = (known["game"].map(references[name]) for name in ("random", "human"))
    return known.assign(score=(known["score"] - random) / (human - random))


def published_scores() -> pd.DataFrame:
    """Table 1 of Vijayan et al., already normalised, with each mean as one run."""
    table = pd.read_csv(DATA / "published_table1.csv")
    return table.melt("game", var_name="method", value_name="score").assign(seed=0)[list(COLUMNS)]


def game_id(name: str, referenced: Collection[str] = ()) -> str | None:
    """The id that `name` is a spelling of, or None if it is no environment that we know."""
    if name in referenced:
        return name
    if grid := re.fullmatch(r"grid:(.+)", name, re.IGNORECASE):
        return f"grid:{grid[1]}"
    # A Gymnasium id comes first: Blackjack-v1 is not the cartridge.
    others = {game.lower(): game for game in (*_gymnasium_ids(), *referenced)}
    if known := others.get(name.lower()) or atari_game(name) or minatar_game(name):
        return known
    # Any other such id is the user's own environment, unless it looks like a misspelt ALE one.
    if (parts := ALE_ID.fullmatch(name)) and parts["version"]:
        near = difflib.get_close_matches(letters(parts["game"]), map(letters, games()), cutoff=0.85)
        return None if near or parts["prefix"] or parts["kind"] else name
    return name if re.fullmatch(r"[\w.]+:\S+|(?!ALE/)\S+-v\d+", name, re.IGNORECASE) else None


def _unknown(name: str, referenced: Collection[str]) -> str:
    keys = {letters(game): game for game in (*_gymnasium_ids(), *games(), *referenced)}
    bare = parts["game"] if (parts := ALE_ID.fullmatch(name)) else name
    [nearest] = difflib.get_close_matches(letters(bare), keys, n=1, cutoff=0)
    return (
        f"unknown game {quoted(name)}; the nearest is {keys[nearest]!r}. For an environment of "
        "your own, give its game,random,human in a file with --references"
    )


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


@cache
def _gymnasium_ids() -> list[str]:
    from gymnasium import registry

    return [name for name, spec in registry.items() if "ale_py" not in str(spec.entry_point)]
