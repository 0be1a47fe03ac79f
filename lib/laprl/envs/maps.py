"""Grid-world maps: the four of Ahmed et al., generated ones, and any other from a text file."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from laprl.envs.generated import generate, generated_name

Floor = NDArray[np.bool_]
MAX_FREE_CELLS = 10_000
MAX_BYTES = 1_000_000
WALLS, FLOORS = "Xx#", " .SsGg"
SIZE_LINE = re.compile(r"\s*(\d+)\s*[,;x×\s]\s*(\d+)\s*")
LISTED = 8
log = logging.getLogger(__name__)


def _room_1(floor: Floor) -> None:
    floor[1:-1, 1:-1] = True


def _room_4(floor: Floor) -> None:
    floor[1:-1, 1:-1] = True
    floor[6, :] = floor[1:6, 6] = floor[7:12, 7] = False
    floor[6, 3] = floor[6, 10] = floor[2, 6] = floor[9, 7] = True


def _maze_9(floor: Floor) -> None:
    floor[1:8, 7] = floor[4, 1:8] = True


def _maze_11(floor: Floor) -> None:
    floor[5, 1:10] = floor[1:10, 5] = True


MAPS: dict[str, tuple[int, Callable[[Floor], None]]] = {
    "GridRoom-1": (17, _room_1),
    "GridRoom-4": (13, _room_4),
    "GridMaze-9": (9, _maze_9),
    "GridMaze-11": (11, _maze_11),
}


def read_map(source: str | Path) -> str:
    """Return the map of this name, or in this file, as checked text of `X` and `.`."""
    if isinstance(source, str) and source in MAPS:
        side, carve = MAPS[source]
        floor = np.zeros((side, side), bool)
        carve(floor)
    else:
        try:
            if isinstance(source, str) and generated_name(source):
                return _text(generate(source))
            if Path(source).stat().st_size > MAX_BYTES:
                raise ValueError(f"the file is over the limit of {MAX_BYTES:,} bytes")
            floor = parse_map(Path(source).read_text("utf-8-sig"), f"map {source}")
        except UnicodeDecodeError:
            raise ValueError(f"map {source}: the file is not UTF-8 text") from None
        except ValueError as error:
            raise ValueError(f"map {source}: {error}") from None
    return _text(floor)


def _text(floor: Floor) -> str:
    return "\n".join("".join(row) for row in np.where(floor, ".", "X"))


def parse_map(text: str, name: str = "map") -> Floor:
    """Read a map's text into an array that is true on its largest region of floor."""
    lines = text.removeprefix("\ufeff").splitlines()
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if size := filled and SIZE_LINE.fullmatch(lines[filled[0]]):
        del filled[0]
    if not filled:
        raise ValueError("it is empty")
    first, rows = filled[0] + 1, lines[filled[0] : filled[-1] + 1]
    if all(row.rstrip().endswith(tuple(WALLS)) for row in rows):
        # Blanks beyond a wall that closes every row are not floor.
        stripped = [row.rstrip() for row in rows]
        rows = stripped if len(set(map(len, stripped))) == 1 else rows
    for number, row in enumerate(rows, first):
        if unknown := [character for character in row if character not in WALLS + FLOORS]:
            raise ValueError(
                f"row {number} has the unknown character {unknown[0]!r}; "
                "use X or # for walls, and space or . for floor"
            )
        if len(row) != len(rows[0]):
            raise ValueError(
                f"it is ragged: row {number} has {len(row)} cells "
                f"and row {first} has {len(rows[0])}"
            )
    floor = np.array([[character in FLOORS for character in row] for row in rows])
    if size and sorted(map(int, size.groups())) != sorted(floor.shape):
        found = f"{len(rows)} rows of {len(rows[0])}"
        raise ValueError(f"its first line says {size[1]} × {size[2]}, but it has {found}")
    if not floor.any():
        raise ValueError("it is empty: there is no free cell")
    if floor.sum() > MAX_FREE_CELLS:
        raise ValueError(f"{floor.sum():,} free cells are over the limit of {MAX_FREE_CELLS:,}")
    floor = _largest_region(floor, first, name)
    marks = np.array([list(row.upper()) for row in rows])
    if np.isin(marks, ["S", "G"]).any():
        goals = np.argwhere(floor & (marks == "G")).tolist()
        log.warning(
            f"{name}: S and G are read as floor. Episodes start anywhere, and the setting `goal` "
            f"places the goal, by default at random{f'; G is {goals[0]}' if goals else ''}"
        )
    return floor


def _largest_region(floor: Floor, first_row: int, name: str) -> Floor:
    from scipy.ndimage import label  # Slow to import, and built-in maps do not need it.

    regions, count = label(floor)
    if count == 1:
        return floor
    sizes = np.bincount(regions[floor])
    largest, *rivals = np.flatnonzero(sizes == sizes.max())
    if rivals:
        row, column = np.argwhere(regions == rivals[0])[0]
        raise ValueError(
            f"it is disconnected: the cell in row {row + first_row}, column {column + 1} is in "
            "a second region as large as the first; wall one of them up"
        )
    left = np.argwhere(floor & (regions != largest)).tolist()
    more = f" and {len(left) - LISTED} more" if len(left) > LISTED else ""
    log.warning(
        f"{name}: only the largest region is used, of {sizes.max()} cells. Left out, as [row, "
        f"column] from 0: {', '.join(map(str, left[:LISTED]))}{more}"
    )
    return regions == largest
