"""Read named columns from a CSV file, as people and spreadsheets save it."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from laprl.settings.errors import UserError

MAX_BYTES = 20_000_000
MAX_ROWS = 100_000
HEADER_WITHIN = 50  # rows
SEPARATORS = ",;\t|"
Finder = Callable[[list[str]], tuple[dict[str, list[int]], list[str]]]
"""From a header: the places of each column to read, and the names of those that it lacks."""


@dataclass(frozen=True)
class Sheet:
    """The stripped text of some columns, and the line of the file that each row is on."""

    path: Path
    separator: str
    lines: list[int]
    columns: dict[str, list[str]]
    unit: str = "line"

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise UserError(f"{self.path}, {self.unit} {self.lines[row]}: {problem}")

    def numbers(self, *names: str) -> list[list[float]]:
        """Read these columns as finite numbers, which must all have the same decimal mark."""
        cells = [(row, name, text) for name in names for row, text in enumerate(self.columns[name])]
        point = [_number(text, ".") for _, _, text in cells]
        comma = [_number(text, ",") for _, _, text in cells]
        for (row, name, text), a, b in zip(cells, point, comma, strict=True):
            if math.isnan(a) and math.isnan(b):
                self.refuse(row, f"the {name} {quoted(text)} is not a finite number")
        not_point = [cell for cell, a in zip(cells, point, strict=True) if math.isnan(a)]
        not_comma = [cell for cell, b in zip(cells, comma, strict=True) if math.isnan(b)]
        if not_point and not_comma:
            (row, name, text), (other_row, _, other) = not_point[0], not_comma[0]
            self.refuse(
                row,
                f"the {name} {quoted(text)} has a decimal comma but {quoted(other)} on line "
                f"{self.lines[other_row]} has a decimal point; use one of them throughout",
            )

        # 1,234 is a thousand and more only if other cells show that the decimal mark is a point
        # and that large numbers are grouped. Between commas, a point is a decimal point.
        values, mark = (comma, ",") if not_point else (point, ".")
        settled = bool(not_point or not_comma)
        ungrouped = any(re.match(r"\D?\d{4}", text) for _, _, text in cells)
        for (row, name, text), a, b in zip(cells, point, comma, strict=True):
            if a == b or math.isnan(a) or math.isnan(b):
                continue
            sure = (settled or self.separator == ",") if mark in text else settled and not ungrouped
            if not sure:
                small, large = sorted((a, b), key=abs)
                self.refuse(
                    row,
                    f"the {name} {quoted(text)} could mean {small:g} or {large:g}; "
                    f"write it as {small:.4f} or {large:.0f}",
                )
        count = len(self.lines)
        return [values[i * count : (i + 1) * count] for i in range(len(names))]


def read_sheet(path: Path, names: Sequence[str], find: Finder | None = None) -> Sheet:
    """Find the header, and read its columns. No cell under one of `names` may be empty."""

    def by_name(header: list[str]) -> tuple[dict[str, list[int]], list[str]]:
        places = {name: [i for i, own in enumerate(header) if own == name] for name in names}
        return places, [name for name in names if not places[name]]

    text = read_text(path)
    separator, header_line, header, places = _find_header(path, text, names, find or by_name)
    width = max(place for place, name in enumerate(header) if name) + 1
    sheet = Sheet(path, separator, [], {name: [] for name in places})
    # An unquoted decimal comma shifts the fields after it, perhaps into an empty last column.
    may_trail = separator != "," or (width - 1 in places.values() and places.keys() <= {*names})
    body = itertools.islice(io.StringIO(text), header_line, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    next_line = header_line + 1
    try:
        for fields in reader:
            line, next_line = next_line, header_line + reader.line_num + 1
            row = [field.strip() for field in fields]
            if not any(row) or _lower(row) == header:
                continue
            if len(sheet.lines) == MAX_ROWS:
                raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
            sheet.lines.append(line)
            if any(row[width:]) or (len(row) > len(header) and not may_trail):
                sheet.refuse(
                    -1,
                    f"{len(row)} fields under a header of {width}; "
                    f"put quotes round any value that contains {separator!r}",
                )
            row += [""] * (width - len(row))
            for name, place in places.items():
                if name in names and not row[place]:
                    sheet.refuse(-1, f"the {name} is empty")
                if name in names and len(row[place].splitlines()) > 1:
                    sheet.refuse(-1, f"the {name} spans several lines")
                sheet.columns[name].append(row[place])
    except csv.Error as error:
        raise UserError(f"{path}, line {next_line}: {error}; check its quotes") from None
    return sheet


def quoted(text: str) -> str:
    """Quote and shorten `text` for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None


def _lower(row: list[str]) -> list[str]:
    return [field.strip().lower() for field in row]


def _find_header(
    path: Path, text: str, names: Sequence[str], find: Finder
) -> tuple[str, int, list[str], dict[str, int]]:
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
