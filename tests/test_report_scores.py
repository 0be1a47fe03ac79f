"""Scores files as people save them: read as meant, or refused in one line."""

import subprocess
import sys

import pytest

from laprl.report import sheets
from laprl.report.scores import normalise, read_references, read_scores

HEADER = "method,game,seed,score\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="scores.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "NA,pong,0,-1.5\nNA,battle_zone,1,2400.25\n",
        "\ufeffScore,Notes,GAME, Seed ,Method\r\n-1.5,,Pong,0,NA\r\n2400.25,x,BattleZone,1.0,NA",
        '"My" results\n\nmethod;game;seed;score\nNA;pong;0;-1,5\n;;;\nNA;Battle Zone;1;2.400,25\n',
        HEADER + 'NA,ALE/Pong-v5,0,"-1,5"\nNA,ALE/BattleZone-v5,1,"2400,25"\n',
        HEADER + "NA,Pong-v4,0,−1.5,\n" + HEADER + 'NA,BattleZoneNoFrameskip-v4,1,"2,400.25",\n',
        "method\tgame\tseed\tscore\nNA\tpong\t0\t-15E-1\nNA\tbattle_zone\t1\t2 400.25\n",
    ],
)
def test_spellings_of_one_file(write, text):
    assert read_scores(write(text)).to_dict("list") == {
        "method": ["NA", "NA"],
        "game": ["pong", "battle_zone"],
        "seed": [0, 1],
        "score": [-1.5, 2400.25],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "A,pong,0,1\n\nA,Pong,0.0,2\n", "line 4: duplicate of line 2"),
        (HEADER + "A,pong,0,\n", "line 2: the score is empty"),
        (HEADER + "A,pong,0,high\n", "line 2: the score 'high' is not"),
        (HEADER + "A,pong,0,nan\n", "not a finite number"),
        (HEADER + "A,pong,0,1e999\n", "not a finite number"),
        (HEADER + "A,brekout,0,1\n", "line 2: unknown game 'brekout'.*'breakout'.*--references"),
        (HEADER + 'A,pong,0,"1,234"\n', "line 2.*could mean 1.234 or 1234"),
        ("method;game;seed;score\nA;pong;0;1.234\n", "could mean"),
        ("method;game;seed;score\nA;pong;0;1.234\nA;pong;1;2500,5\n", "line 2.*could mean"),
        ("method;game;seed;score\nA;pong;0;1.5\nA;pong;1;2,5\n", "line 3.*decimal comma.*line 2"),
        (HEADER + "A,pong,0,1,5\n", "line 2: 5 fields"),
        ("method,game,seed,score,note\nA,pong,0,1,5,\n", "line 2: 6 fields"),
        ('method,game,seed,score,note\nA,pong,0,1,"x\nA,pong,1,2,\n', "line 2.*quotes"),
        ("method,game,score\nA,pong,1\n", "missing: seed"),
        ("method,game,seed,score,Score\n", "two columns are named 'score'"),
        (HEADER, "no scores"),
        ("", "needs a header"),
        (HEADER.encode("utf-16"), "not UTF-8"),
        (HEADER + "".join(f"m{i},pong,0,1\n" for i in range(61)), "61 methods; the limit is 60"),
    ],
)
def test_refusals_are_one_line(write, content, message):
    with pytest.raises(ValueError, match=message) as error:
        read_scores(write(content))
    assert "\n" not in str(error.value)


def test_a_point_between_commas_is_a_decimal_point(write):
    assert read_scores(write(HEADER + "A,pong,0,1.234\n"))["score"].item() == 1.234


def test_missing_and_oversized_files(write, tmp_path, monkeypatch):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(ValueError, match="cannot read"):
            read_scores(path)
    with pytest.raises(ValueError, match="limit of 20 MB"):
        read_scores(write(b" " * (sheets.MAX_BYTES + 1)))
    monkeypatch.setattr(sheets, "MAX_ROWS", 1)
    with pytest.raises(ValueError, match="limit of 1 rows"):
        read_scores(write(HEADER + "A,pong,0,1\nA,pong,1,1\n"))


def test_real_environments_without_references_are_kept_but_not_normalised(write):
    names = ["ALE/AirRaid-v5", "cartpole-v1", "grid:GridRoom-4", "Blackjack-v1", "ALE/Blackjack-v5"]
    scores = read_scores(write(HEADER + "".join(f"A,{name},0,1\n" for name in names)))
    expected = ["air_raid", "CartPole-v1", "grid:GridRoom-4", "Blackjack-v1", "blackjack"]
    assert list(scores["game"]) == expected
    assert normalise(scores, read_references()).empty


def test_references_add_and_override(write):
    references = write("Human;Game;Random\n10;Pong;0\n4,5;Maze;0,5\n", "references.csv")
    scores = read_scores(write(HEADER + "A,pong,0,5\nA,Maze,0,1.5\nA,breakout,0,30.5"), references)
    assert list(normalise(scores, read_references(references))["score"]) == [0.5, 0.25, 1]
    with pytest.raises(ValueError, match=r"line 2.*must differ"):
        read_references(write("game,random,human\npong,1,1\n"))


def test_the_reader_imports_nothing_heavy():
    code = "import sys, laprl.report.scores; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "rliable", "torch"} & set(loaded)
