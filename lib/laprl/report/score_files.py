"""Scores files in the shapes that people keep them, as one row a run."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from laprl.envs.names import atari_game, letters
from laprl.report.sheets import MAX_ROWS, Sheet, quoted, read_sheet, read_text

NAMES = {
    "method": ("agent", "algorithm", "algo", "model"),
    "game": ("task", "env", "environment", "envid", "envname", "rom"),
    "seed": ("run", "trial", "runid", "repeat"),
    "score": ("return", "reward", "finalscore", "episodereturn", "episodicreturn", "meanreturn"),
}
"""Other names of each column, without case and punctuation."""
SEED_COLUMN = re.compile(r"(?:seed|run|trial|s)?(\d{1,10})")


def read_score_file(path: Path) -> Sheet:
    """The columns `method`, `game`, `seed` and `score`. A file without methods is one method."""
    sheet = _from_json(path) if path.suffix.lower() == ".json" else _from_csv(path)
    sheet.columns.setdefault("method", [path.stem] * len(sheet.lines))
    if not sheet.lines:
        raise ValueError(f"{path} has no scores")
    if len(sheet.lines) > MAX_ROWS:
        raise ValueError(f"{path} has more than the limit of {MAX_ROWS:,} scores")
    return sheet


def _columns(header: list[str]) -> tuple[dict[str, list[int]], list[str]]:
    """Where each column is, and those that the header lacks. Our own names come first."""
    keys = [letters(name) for name in header]
    places = {
        name: found
        for name, others in NAMES.items()
        if (
            found := [i for i, key in enumerate(keys) if key == name]
            or [i for i, key in enumerate(keys) if key in others]
        )
    }
    missing = [name for name in ("game", "seed", "score") if name not in places]
    if "seed" in missing and "score" in missing:
        for i, key in enumerate(keys):
            if seed := SEED_COLUMN.fullmatch(key):
                places.setdefault(f"seed {int(seed[1])}", []).append(i)
                missing = [name for name in missing if name == "game"]
    return places, missing


def _from_csv(path: Path) -> Sheet:
    sheet = read_sheet(path, list(NAMES), _columns)
    if "score" in sheet.columns:
        return sheet
    keys = [name for name in sheet.columns if name in NAMES]
    long = Sheet(path, sheet.separator, [], {name: [] for name in (*keys, "seed", "score")})
    for row, line in enumerate(sheet.lines):
        for name, cells in sheet.columns.items():
            if name not in NAMES and cells[row]:  # An empty cell is a seed that was not run.
                long.lines.append(line)
                run = [*(sheet.columns[key][row] for key in keys), name.split()[1], cells[row]]
                for column, cell in zip(long.columns.values(), run, strict=True):
                    column.append(cell)
    return long


def _from_json(path: Path) -> Sheet:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if key in values:
                raise ValueError(f"{path}: {quoted(key)} is given twice")
            values[key] = value
        return values

    try:  # Numbers stay as they were typed, so that the labels 1.1 and 1.10 differ.
        text = {"parse_float": str, "parse_int": str, "parse_constant": str}
        data = json.loads(read_text(path), object_pairs_hook=once, **text)  # type: ignore[arg-type]
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    runs = list(_records(path, data) if isinstance(data, list) else _nested(path, data))
    names = runs[0] if runs else ()
    if any(run.keys() != runs[0].keys() for run in runs):
        raise ValueError(f"{path} gives a method for some scores only")
    columns = {name: [str(run[name]).strip() for run in runs] for name in names}
    return Sheet(path, ",", list(range(1, len(runs) + 1)), columns, unit="score")


def _records(path: Path, records: list[Any]) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(records, 1):
        places, missing = _columns(list(record)) if isinstance(record, dict) else ({}, ["game"])
        if missing or "score" not in places or any(found[1:] for found in places.values()):
            raise ValueError(f"{path}, entry {number}: it needs one game, one seed and one score")
        yield {name: list(record.values())[place] for name, (place,) in places.items()}


def _nested(path: Path, data: Any, names: tuple[str, ...] = ()) -> Iterator[dict[str, Any]]:
    """{game: scores}, {method: {game: scores}} or {game: {method: scores}}.

    The scores are one number, a list, or a mapping from seeds.
    """
    by_seed = isinstance(data, dict) and names and all(key.isdecimal() for key in data)
    if isinstance(data, dict) and not by_seed and len(names) < 2:
        for name, inner in data.items():
            yield from _nested(path, inner, (*names, name))
        return
    if not names:
        raise ValueError(f'{path} must map games to scores, as in {{"Pong": [14.0, 18.5]}}')
    if len(names) == 2 and atari_game(names[0]) and not atari_game(names[1]):
        names = names[::-1]
    keys = dict(zip(("game", "method"), reversed(names), strict=False))
    listed = data if isinstance(data, list) else [data]
    for seed, score in data.items() if isinstance(data, dict) else enumerate(listed):
        yield keys | {"seed": seed, "score": score}
