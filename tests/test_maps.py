"""The built-in maps, and maps from files."""

import os
from pathlib import Path

import numpy as np
import pytest

from laprl.envs.maps import MAPS, MAX_BYTES, parse_map, read_map

SMALL = "XXXX\nX..X\nX.XX\nXXXX"


@pytest.mark.parametrize(
    ("name", "side", "cells"),
    [
        ("GridRoom-1", 17, 225),
        ("GridRoom-4", 13, 104),
        ("GridMaze-9", 9, 13),
        ("GridMaze-11", 11, 17),
    ],
)
def test_built_in_maps_have_the_papers_sizes(name, side, cells):
    floor = parse_map(read_map(name))
    assert (floor.shape, floor.sum()) == ((side, side), cells)


@pytest.mark.reference
@pytest.mark.parametrize("name", MAPS)
def test_built_in_maps_equal_those_of_gomez_et_al(name):
    if not (folder := os.environ.get("LAPRL_REFERENCE_DATA")):
        pytest.skip("LAPRL_REFERENCE_DATA does not name a folder of reference data")
    assert read_map(name) == read_map(Path(folder, "maps", f"{name}.txt"))


@pytest.mark.parametrize(
    "text",
    [
        SMALL.replace("\n", "\r\n") + "\r\n",
        "\ufeff" + SMALL,
        SMALL + "\n\n  \n",
        SMALL.replace("X", "#").replace(".", " "),
        SMALL.replace("X..X", "X..X  "),
    ],
)
def test_harmless_variations_give_the_same_map(text, tmp_path):
    (tmp_path / "map.txt").write_bytes(text.encode())
    assert read_map(tmp_path / "map.txt") == SMALL
    np.testing.assert_array_equal(parse_map(text), parse_map(SMALL))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"XX\nXX", "no free cell"),
        (b"XXXX\nX..X\nX.X\nXXXX", "ragged: row 3"),
        (b"XXX\n\nX.X", "ragged: row 2"),
        (b"\nXXXX\nX.QX\nXXXX", "row 3 has the unknown character 'Q'"),
        (b"3,5\nXXXX\nX..X\nXXXX", "says 3 × 5, but it has 3 rows of 4"),
        (b"X\tX", r"row 1 has the unknown character '\\t'"),
        (b"X..X\nXXXX\nX..X", "disconnected: the cell in row 3, column 2"),
        (b".X\nX.", "disconnected"),
        pytest.param(
            (b"." * 101 + b"\n") * 100, "10,100 free cells are over the limit", id="cells"
        ),
        pytest.param(b"X" * (MAX_BYTES + 1), "over the limit", id="bytes"),
        (SMALL.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_map_gets_one_line_with_its_cause(content, cause, tmp_path):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.txt: .*{cause}") as error:
        read_map(tmp_path / "bad.txt")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("size", ["4,4", "4 4", "4 x 4\n"])
def test_a_size_line_is_no_row_and_start_and_goal_are_floor(size, tmp_path, caplog):
    (tmp_path / "map.mdp").write_text(f"{size}\nXXXX\nX.GX\nXSXX\nXXXX\n")
    assert read_map(tmp_path / "map.mdp") == SMALL
    (line,) = caplog.messages
    assert "S and G are read as floor" in line
    assert "G is [1, 2]" in line


def test_a_pocket_is_left_out_and_named(tmp_path, caplog):
    (tmp_path / "map.txt").write_text("X.XXXX\nXXX..X\nX.X.XX")
    assert read_map(tmp_path / "map.txt") == "XXXXXX\nXXX..X\nXXX.XX"
    assert caplog.messages[0].endswith("from 0: [0, 1], [2, 1]")


def test_the_largest_map_is_accepted():
    assert parse_map("\n".join(["." * 100] * 100)).sum() == 10_000
