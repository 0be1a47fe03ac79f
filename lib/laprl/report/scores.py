"""Scores files and the random and human scores that normalise them."""

import difflib
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

import pandas as pd

from laprl.report.sheets import Sheet, quoted, read_sheet

DATA = Path(__file__).parent / "data"
COLUMNS = ("method", "game", "seed", "score")
MAX_METHODS = 60
MAX_GAMES = 200
MAX_NAME = 100  # characters


def read_scores(path: Path, references: Path | None = None) -> pd.DataFrame:
    """Read `method,game,seed,score`, with Atari games as snake-case ids.

    Anything wrong with either file raises a ValueError of one line.
    """
    referenced = list(read_references(references).index)
    sheet = read_sheet(Path(path), COLUMNS)
    if not sheet.lines:
        raise ValueError(f"{path} has a header but no scores")
    methods, spellings = sheet.columns["method"], sheet.columns["game"]
    for row, method in enumerate(methods):
        if len(method) > MAX_NAME:
            sheet.refuse(row, f"the method's name is over the limit of {MAX_NAME} characters")
    [scores] = sheet.numbers("score")

    ids: dict[str, str] = {}
    for row, name in enumerate(spellings):
        if name not in ids:
            ids[name] = game_id(name, referenced) or sheet.refuse(row, _unknown(name, referenced))
    games = [ids[name] for name in spellings]
    for kind, names, limit in (("methods", methods, MAX_METHODS), ("games", games, MAX_GAMES)):
        if len(set(names)) > limit:
            raise ValueError(f"{path} has {len(set(names))} {kind}; the limit is {limit}")

    seeds = [_seed(text) for text in sheet.columns["seed"]]
    runs = zip(methods, games, seeds, strict=True)
    _refuse_repeats(
        sheet, [f"{method!r} on {game} with seed {seed}" for method, game, seed in runs]
    )
    return pd.DataFrame({"method": methods, "game": games, "seed": seeds, "score": scores})


def read_references(path: Path | None = None) -> pd.DataFrame:
    """Random and human scores, indexed by game: the built-in table, overridden by `path`."""
    table = _built_in().copy()
    if path is None:
        return table
    sheet = read_sheet(Path(path), ("game", "random", "human"))
    games = [game_id(name) or name for name in sheet.columns["game"]]
    _refuse_repeats(sheet, games)
    randoms, humans = sheet.numbers("random", "human")
    for row, (game, random, human) in enumerate(zip(games, randoms, humans, strict=True)):
        if random == human:
            sheet.refuse(row, f"the random and human scores of {game} must differ")
    given = pd.DataFrame({"random": randoms, "human": humans}, pd.Index(games, name="game"))
    return given.combine_first(table)[["random", "human"]].astype(float)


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
    key = _atari_key(name)
    if game := {_atari_key(game): game for game in _built_in().index}.get(key):
        return game
    # Gymnasium comes before the other ALE games: Blackjack-v1 is not the cartridge.
    others = {game.lower(): game for game in (*_gymnasium_ids(), *referenced)}
    return others.get(name.lower()) or {_atari_key(game): game for game in _ale_ids()}.get(key)


def _atari_key(name: str) -> str:
    bare = re.sub(r"^ale/|(noframeskip|deterministic)?-v\d$", "", name.lower())
    return re.sub(r"[\W_]", "", bare)


def _unknown(name: str, referenced: Collection[str]) -> str:
    keys = {_atari_key(game): game for game in (*_gymnasium_ids(), *_ale_ids(), *referenced)}
    [nearest] = difflib.get_close_matches(_atari_key(name[:MAX_NAME]), keys, n=1, cutoff=0)
    return (
        f"unknown game {quoted(name)}; the nearest is {keys[nearest]!r}. For an environment of "
        "your own, give its game,random,human in a file with --references"
    )


def _seed(text: str) -> int | str:
    whole = re.fullmatch(r"([+-]?\d{1,40})([.,]0+)?", text)
    return int(whole[1]) if whole else text


def _refuse_repeats(sheet: Sheet, labels: list[str]) -> None:
    first: dict[str, int] = {}
    for row, label in enumerate(labels):
        if first.setdefault(label, row) != row:
            sheet.refuse(row, f"duplicate of line {sheet.lines[first[label]]}: {label}")


@cache
def _built_in() -> pd.DataFrame:
    return pd.read_csv(DATA / "atari_reference_scores.csv", index_col="game")


@cache
def _ale_ids() -> list[str]:
    from ale_py.roms import get_all_rom_ids

    return get_all_rom_ids()


@cache
def _gymnasium_ids() -> list[str]:
    from gymnasium import registry

    return [name for name, spec in registry.items() if "ale_py" not in str(spec.entry_point)]
