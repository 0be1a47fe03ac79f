"""Turn a scores file, in any of the shapes that people keep, into one row for each run."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from laprl.envs.names import letters
from laprl.report.games import game_id, known_game
from laprl.report.sheets import MAX_ROWS, Sheet, quoted, read_sheet, read_text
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


def read_score_file(path: Path, referenced: Collection[str] = ()) -> Sheet:
    """Read the columns `method`, `game`, `seed` and `score` of a CSV or JSON file, as text.

    A file that names no methods holds one, which is named after the file.
    """
    is_json = path.suffix.lower() == ".json"
    sheet = _from_json(path, referenced) if is_json else read_sheet(path, list(NAMES), _columns)
    sheet.columns.setdefault("method", [path.stem] * len(sheet.lines))
    _refuse_hidden_methods(sheet)
    sheet = sheet if "score" in sheet.columns else _row_for_each_seed(sheet)
    if not sheet.lines:
        raise UserError(f"{path} has no scores")
    if len(sheet.lines) > MAX_ROWS:
        raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} scores")
    return sheet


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
            places.setdefault(f"seed {number}", []).append(i)

    taken = {i for found in places.values() for i in found}
    for i, key in enumerate(keys):
        likely = key in LAST_RESORTS["method"] and "method" not in keys
        possible = "method" not in places and key not in NAMES["seed"]
        if key and i not in taken and (likely or possible):
            places[OTHER + header[i]] = [i]
    return places, missing


def _refuse_hidden_methods(sheet: Sheet) -> None:
    """Refuse to pool runs that another column tells apart, by words or by repeated numbers."""
    runs = list(zip(sheet.columns["method"], sheet.columns.get("game", []), strict=True))
    for name in [name for name in sheet.columns if name.startswith(OTHER)]:
        pools: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for run, cell in zip(runs, sheet.columns.pop(name), strict=True):
            pools[run].update([cell] if cell else [])
        for cells in pools.values():
            words = any(re.search(r"[^\W\d_eE]", cell) for cell in cells)
            if len(cells) > 1 and (words or min(cells.values()) > 1):
                first, second = map(quoted, list(cells)[:2])
                raise UserError(
                    f"{sheet.path}: the column {name.removeprefix(OTHER)!r} ({first}, {second}) "
                    "may tell methods apart; rename it 'method' if it does, or else remove it"
                )


def _row_for_each_seed(wide: Sheet) -> Sheet:
    """Unfold a sheet that has a column for each seed. An empty cell is a seed that was not run."""
    long = Sheet(wide.path, wide.separator, [], {name: [] for name in NAMES})
    for row, line in enumerate(wide.lines):
        method, game = wide.columns["method"][row], wide.columns["game"][row]
        for name, cells in wide.columns.items():
            if name not in NAMES and cells[row]:
                long.lines.append(line)
                run = method, game, name.removeprefix("seed "), cells[row]
                for column, cell in zip(long.columns.values(), run, strict=True):
                    column.append(cell)
    return long


def _from_json(path: Path, referenced: Collection[str]) -> Sheet:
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
    names = dict.fromkeys(name for run in runs for name in run)
    columns = {name: [str(run.get(name, "")).strip() for run in runs] for name in names}
    if isinstance(data, dict) and "method" in columns and _games_first(path, columns, referenced):
        columns["method"], columns["game"] = columns["game"], columns["method"]
    return Sheet(path, ",", list(range(1, len(runs) + 1)), columns, unit="score")


def _games_first(path: Path, columns: dict[str, list[str]], referenced: Collection[str]) -> bool:
    """Decide for the whole file whether its outer keys, and not its inner ones, are the games."""
    outer, inner = (
        (
            all(game_id(name, referenced) for name in names),
            sum(bool(known_game(name, referenced)) for name in names) / len(names),
        )
        for names in (set(columns["method"]), set(columns["game"]))
    )
    if outer == inner and outer[0]:
        either = f"{quoted(columns['method'][0])} or {quoted(columns['game'][0])}"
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
