"""Seeded maps, named as in `maze-11x13-7`: a kind, the frame's rows and columns, and a seed."""

import re
from random import Random

import numpy as np
from numpy.typing import NDArray

NAME = re.compile(r"\s*(maze|room)[-_ ](\d{1,9}) ?[x×] ?(\d{1,9})[-_ ](\d{1,18})\s*", re.IGNORECASE)
SMALLEST_SIDE, LARGEST_SIDE = 5, 101
SCATTERED = 0.22


def generated_name(given: str) -> str | None:
    """Return the usual spelling of a generated map's name, or None for any other name."""
    parts = NAME.fullmatch(given)
    return parts and "{}-{}x{}-{}".format(parts[1].lower(), *map(int, parts.groups()[1:]))


def generate(name: str) -> NDArray[np.bool_]:
    """Generate the map of this name, as an array that is true on its connected floor.

    A `maze` has corridors one cell wide and no loop. A `room` has walls on 22% of its inside.
    """
    kind, *numbers = re.split(r"[-x]", generated_name(name) or "")
    rows, columns, seed = map(int, numbers)
    if not SMALLEST_SIDE <= min(rows, columns) <= max(rows, columns) <= LARGEST_SIDE:
        raise ValueError(f"each side must be from {SMALLEST_SIDE} to {LARGEST_SIDE}")
    if kind == "maze" and not rows % 2 == columns % 2 == 1:
        raise ValueError(f"a maze's sides must be odd, such as {rows | 1}x{columns | 1}")
    # Python promises that `random()` gives the same numbers in every version. NumPy does not.
    return (_maze if kind == "maze" else _room)(np.zeros((rows, columns), bool), Random(seed))


def _maze(floor: NDArray[np.bool_], rng: Random) -> NDArray[np.bool_]:
    """Carve a maze, by a depth-first search over the cells with odd coordinates."""
    floor[1, 1], path = True, [(1, 1)]
    while path:
        row, column = path[-1]
        near = (row - 2, column), (row + 2, column), (row, column - 2), (row, column + 2)
        inside = [(r, c) for r, c in near if 0 < r < floor.shape[0] and 0 < c < floor.shape[1]]
        if new := [cell for cell in inside if not floor[cell]]:
            r, c = new[int(rng.random() * len(new))]
            floor[r, c] = floor[(r + row) // 2, (c + column) // 2] = True
            path.append((r, c))
        else:
            path.pop()
    return floor


def _room(floor: NDArray[np.bool_], rng: Random) -> NDArray[np.bool_]:
    """Scatter walls in a random order, except where one would cut the floor in two."""
    from scipy.ndimage import label  # Slow to import, and built-in maps do not need it.

    floor[1:-1, 1:-1] = True
    wanted = round(SCATTERED * floor.sum())
    for row, column in sorted(np.argwhere(floor).tolist(), key=lambda _: rng.random()):
        floor[row, column] = False
        floor[row, column] = label(floor)[1] != 1
        wanted -= not floor[row, column]
        if not wanted:
            break
    return floor
