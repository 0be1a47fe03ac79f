"""Turn a scores file, in any of the shapes that people keep, into one row for each run."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from laprl.envs.names import letters
from laprl.report.games import game_id, known_game
from laprl.report.sheets import MAX_ROWS, check_cells, quoted, read_sheet, read_text
from laprl.settings.errors import UserError

NAMES = {
    "method": ("agent", "algorithm", "algo", "model"),
    "game": ("task", "env", "environment", "envid", "envname", "rom"),
    "seed": ("run", "trial", "runid", "repeat"),
    "score": ("return", "reward", "finalscore", "episodereturn", "episodicreturn", "meanreturn"),
}
"""Other names of each column, without case and punctuation."""
LAST_RESORTS = {
    "method": ("expname", "experiment", "experimentname", "variant"),
    "score": ("meanreward", "meanscore"),
}
"""Names that count only where the header has none of those above."""
SEED = re.compile(r"(?:seed|run|trial|s)?(\d{1,10})")
OTHER = "other "
"""Marks a column that is read only to see whether it tells methods apart."""


def read_score_file(path: Path, referenced: Collection[str] = ()) -> pd.DataFrame:
    """Read a CSV or JSON file as a sheet of `method`, `game`, `seed` and `score`.

    A file that names no methods holds one, which is named after the file.
    """
    is_json = path.suffix.lower() == ".json"
    sheet = _from_json(path, referenced) if is_json else read_sheet(path, list(NAMES), _columns)
    if "method" not in sheet:
        sheet["method"] = path.stem
    others = [name for name in sheet if name.startswith(OTHER)]
    for name in others:
        _refuse_hidden_methods(path, sheet, name)
    runs = sheet if "score" in sheet else _row_for_each_seed(sheet.drop(columns=others))
    if runs.empty:
        raise UserError(f"{path} has no scores")
    if len(runs) > MAX_ROWS:
        raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} scores")
    runs = runs[list(NAMES)]
    runs.attrs = sheet.attrs
    check_cells(runs)
    return runs


def _columns(header: list[str]) -> tuple[dict[str, list[int]], list[str]]:
    """Return the places of the columns to read, and the names of those that the header lacks."""
    keys = [letters(name) for name in header]
    seeds = {i: int(seed[1]) for i, key in enumerate(keys) if (seed := SEED.fullmatch(key))}
    places: dict[str, list[int]] = {}
    for name, others in NAMES.items():
        for spellings in ([name], others, LAST_RESORTS.get(name, ())):
            if found := [i for i, key in enumerate(keys) if key in spellings]:
                places.setdefault(name, found)
    missing = [name for name in ("game", "seed", "score") if name not in places]
    if seeds and missing[:1] == ["seed"] and not {"score", *NAMES["score"]} & set(keys):
        places.pop("score", None)  # It is a mean over the columns of seeds.
        missing = []
        for i, number in seeds.items():
            places.setdefault(str(number), []).append(i)

    taken = {i for found in places.values() for i in found}
    for i, key in enumerate(keys):
        likely = key in LAST_RESORTS["method"] and "method" not in keys
        possible = "method" not in places and key not in NAMES["seed"]
        if key and i not in taken and (likely or possible):
            places[OTHER + header[i]] = [i]
    return places, missing


def _refuse_hidden_methods(path: Path, sheet: pd.DataFrame, column: str) -> None:
    """Refuse to pool runs that this column tells apart, by words or by repeated numbers."""
    for _, cells in sheet[sheet[column] != ""].groupby(["method", "game"])[column]:
        counts = cells.value_counts(sort=False)
        if len(counts) > 1 and (cells.str.contains(r"[^\W\d_eE]").any() or counts.min() > 1):
            first, second = map(quoted, counts.index[:2])
            raise UserError(
                f"{path}: the column {column.removeprefix(OTHER)!r} ({first}, {second}) "
                "may tell methods apart; rename it 'method' if it does, or else remove it"
            )


def _row_for_each_seed(wide: pd.DataFrame) -> pd.DataFrame:
    """Unfold a sheet that has a column for each seed. An empty cell is a seed that was not run."""
    cells = wide.set_index(["method", "game"], append=True).rename_axis(columns="seed").stack()
    return cells[cells != ""].rename("score").reset_index(["method", "game", "seed"])


def _from_json(path: Path, referenced: Collection[str]) -> pd.DataFrame:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise UserError(f"{path}: {quoted(twice[0])} is given twice")
        return dict(pairs)

    try:  # Numbers stay as they were typed, so that the labels 1.1 and 1.10 differ.
        text = {"parse_float": str, "parse_int": str, "parse_constant": str}
        data = json.loads(read_text(path), object_pairs_hook=once, **text)  # type: ignore[arg-type]
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}") from None
    runs = list(_records(path, data) if isinstance(data, list) else _nested(path, data))
    if len({"method" in run for run in runs}) > 1:
        raise UserError(f"{path} gives a method for some scores only")
    places = [f"{path}, score {number}" for number in range(1, len(runs) + 1)]
    sheet = pd.DataFrame(runs or {"game": [], "score": []}, places, dtype=object)
    sheet = sheet.where(sheet.notna(), "").map(lambda cell: str(cell).strip())
    if isinstance(data, dict) and "method" in sheet and _games_first(path, sheet, referenced):
        return sheet.rename(columns={"method": "game", "game": "method"})
    return sheet


def _games_first(path: Path, sheet: pd.DataFrame, referenced: Collection[str]) -> bool:
    """Decide for the whole file whether its outer keys, and not its inner ones, are the games."""
    outer, inner = (
        (
            all(game_id(name, referenced) for name in names),
            sum(bool(known_game(name, referenced)) for name in names) / len(names),
        )
        for names in (set(sheet["method"]), set(sheet["game"]))
    )
    if outer == inner and outer[0]:
        either = " or ".join(map(quoted, sheet[["method", "game"]].iloc[0]))
        raise UserError(f"{path}: {either} could be the game; give a list of rows, or a CSV file")
    return outer > inner


def _records(path: Path, records: list[Any]) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(records, 1):
        places, missing = _columns(list(record)) if isinstance(record, dict) else ({}, ["game"])
        if missing or "score" not in places or any(found[1:] for found in places.values()):
            raise UserError(f"{path}, entry {number}: it needs one game, one seed and one score")
        yield {name: list(record.values())[place] for name, (place,) in places.items()}


def _nested(path: Path, data: Any, names: tuple[str, ...] = ()) -> Iterator[dict[str, Any]]:
    """Yield the runs of {game: scores}, or of two levels of keys as {method: {game: scores}}.

    The scores are one number, a list, or a mapping from seeds.
    """
    if isinstance(data, dict) and {"mean", "std"} & set(map(letters, data)):
        raise UserError(f"{path} gives means over runs; it needs a score for each seed")
    by_seed = isinstance(data, dict) and names and all(SEED.fullmatch(letters(k)) for k in data)
    if isinstance(data, dict) and not by_seed and len(names) < 2:
        for name, inner in data.items():
            yield from _nested(path, inner, (*names, name))
        return
    if not names:
        raise UserError(f'{path} must map games to scores, as in {{"Pong": [14.0, 18.5]}}')
    keys = dict(zip(("game", "method"), reversed(names), strict=False))
    listed = data if isinstance(data, list) else [data]
    for seed, score in data.items() if isinstance(data, dict) else enumerate(listed):
        number = SEED.fullmatch(letters(seed))
        yield keys | {"seed": number[1] if number else seed, "score": score}
