"""Read named columns from a CSV file, as people and spreadsheets save it.

A *sheet* is a frame of stripped text. Its index says where each row came from, as in
`scores.csv, line 3`, so that a refusal can name the place.
"""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from laprl.settings.errors import UserError

MAX_BYTES = 20_000_000
MAX_ROWS = 100_000
HEADER_WITHIN = 50  # rows
SEPARATORS = ",;\t|"
Finder = Callable[[list[str]], tuple[dict[str, list[int]], list[str]]]
"""Takes a header, and returns the places of each column to read and the names that it lacks."""


def read_sheet(path: Path, names: Sequence[str], find: Finder | None = None) -> pd.DataFrame:
    """Find the header, and read the columns `names`, or those that `find` picks from it."""

    def by_name(header: list[str]) -> tuple[dict[str, list[int]], list[str]]:
        places = {name: [i for i, own in enumerate(header) if own == name] for name in names}
        return places, [name for name in names if not places[name]]

    text = read_text(path)
    separator, header_line, header, places = _find_header(path, text, names, find or by_name)
    width = max(place for place, name in enumerate(header) if name) + 1
    # An unquoted decimal comma shifts the fields after it, perhaps into an empty last column.
    may_trail = separator != "," or (width - 1 in places.values() and places.keys() <= {*names})
    body = itertools.islice(io.StringIO(text), header_line, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows, where = {}, f"{path}, line {header_line + 1}"
    try:
        for fields in reader:
            row = [field.strip() for field in fields]
            if any(row) and _lower(row) != header:
                if any(row[width:]) or (len(row) > len(header) and not may_trail):
                    raise UserError(
                        f"{where}: {len(row)} fields under a header of {width}; "
                        f"put quotes round any value that contains {separator!r}"
                    )
                rows[where] = [row[place] if place < len(row) else "" for place in places.values()]
            if len(rows) > MAX_ROWS:
                raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
            where = f"{path}, line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise UserError(f"{where}: {error}; check its quotes") from None
    sheet = pd.DataFrame(list(rows.values()), list(rows), list(places), dtype=object)
    sheet.attrs["separator"] = separator
    return sheet


def check_cells(sheet: pd.DataFrame) -> None:
    """Refuse a sheet with an empty cell, or with one that no table or figure could show."""
    for where, name, text in sheet.melt(ignore_index=False).itertuples():
        if not text:
            raise UserError(f"{where}: the {name} is empty")
        if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
            raise UserError(f"{where}: the {name} {quoted(text)} has a line break or control code")


def numbers(sheet: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Return the sheet with these columns as finite numbers, all read with one decimal mark."""
    cells = sheet.melt(value_vars=names, var_name="name", value_name="text", ignore_index=False)
    cells["point"], cells["comma"] = ([_number(t, mark) for t in cells["text"]] for mark in ".,")
    not_point, not_comma = cells[cells["point"].isna()], cells[cells["comma"].isna()]
    for where, name, text, *_ in not_point[not_point["comma"].isna()].itertuples():
        raise UserError(f"{where}: the {name} {quoted(text)} is not a finite number")
    for one, other in zip(not_point.itertuples(), not_comma.itertuples(), strict=False):
        raise UserError(
            f"{one.Index}: the {one.name} {quoted(one.text)} has a decimal comma but "
            f"{quoted(other.text)} ({other.Index}) has a decimal point; use one of them throughout"
        )

    # 1,234 is a thousand and more only if other cells show that the decimal mark is a point
    # and that large numbers are grouped. Between commas, a point is a decimal point.
    reading, mark = ("comma", ",") if len(not_point) else ("point", ".")
    settled = bool(len(not_point) or len(not_comma))
    surely_decimal = settled or sheet.attrs.get("separator", ",") == ","
    surely_grouped = settled and not cells["text"].str.match(r"\D?\d{4}").any()
    for where, name, text, *values in cells.dropna().query("point != comma").itertuples():
        if not (surely_decimal if mark in text else surely_grouped):
            small, large = sorted(values, key=abs)
            raise UserError(
                f"{where}: the {name} {quoted(text)} could mean {small:g} or {large:g}; "
                f"write it as {small:.4f} or {large:.0f}"
            )
    columns = cells[reading].to_numpy().reshape(len(names), -1)
    return sheet.assign(**dict(zip(names, columns, strict=True)))


def quoted(text: str) -> str:
    """Quote and shorten `text` for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def read_text(path: Path) -> str:
    """Read a user's file, with each accented letter spelt one way so that equal labels match."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB")
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None


def _lower(row: list[str]) -> list[str]:
    return [field.strip().lower() for field in row]


def _find_header(
    path: Path, text: str, names: Sequence[str], find: Finder
) -> tuple[str, int, list[str], dict[str, int]]:
    """Return the separator, the header's line and fields, and the place of each column."""
    missing = find([])[1]
    for number, line in enumerate(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN], start=1):
        for separator in SEPARATORS:
            start = line[: csv.field_size_limit()]
            header = _lower(next(csv.reader([start], delimiter=separator, skipinitialspace=True)))
            places, lacking = find(header)
            if missing := min(missing, lacking, key=len):
                continue
            for name, (first, *others) in places.items():
                if others:
                    same = header[first] == header[others[0]]
                    both = f"{header[first]!r} and {header[others[0]]!r} could be the {name}"
                    cause = f"two columns are named {header[first]!r}" if same else f"both {both}"
                    raise UserError(f"{path}, line {number}: {cause}; rename one")
            return separator, number, header, {name: found[0] for name, found in places.items()}
    hint = " (give a row for each run, and not a mean over runs)" if missing == ["seed"] else ""
    raise UserError(
        f"{path} needs a header with the columns {', '.join(names)} in its first "
        f"{HEADER_WITHIN} lines; missing: {', '.join(missing)}{hint}"
    )


_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} '’\u00a0\u202f]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def _number(text: str, mark: str) -> float:
    """Read `text` with this decimal mark. The result is NaN unless it is a finite number."""
    text = text.lower().replace("−", "-")
    if not _NUMBER[mark].fullmatch(text):
        return math.nan
    try:
        value = float(re.sub(rf"[^\d{mark}e+-]", "", text).replace(mark, "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
