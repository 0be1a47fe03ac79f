"""Scores files as people save them: read as meant, or refused in one line."""

import json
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
        (HEADER + "A,pong,0,1\n\nA,Pong,0.0,2\n", "line 4: duplicate of .*line 2"),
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
        ("algo,env_id,mean_reward,std_reward\none,Pong-v4,12.5,1.5\n", r"missing: seed \(.*mean"),
        ("algo,env_id,std\none,Pong-v4,12\n", "missing: seed, score$"),
        ("arch,game,run,score\ncnn,pong,a,20\nmlp,pong,b,-20\n", "'arch'.*may tell methods apart"),
        ("lr,game,run,score\n1,pong,a,1\n1,pong,b,1\n2,pong,c,1\n2,pong,d,1\n", "column 'lr'"),
        ("algo,exp_name,game,run,score\nA,x,pong,a,1\nA,y,pong,b,1\n", "column 'exp_name'"),
        ("method,game,score\nA,pong,1\n", "missing: seed"),
        ("method,game,seed,score,Score\n", "two columns are named 'score'"),
        ("game,seed,return,reward\n", "both 'return' and 'reward' could be the score"),
        (HEADER + "A,Brekout-v4,0,1\n", "unknown game.*'breakout'"),
        (HEADER, "no scores"),
        ("game,s0,s1\n", "no scores"),
        ("game,s0,s1\npong,1,2\nboxing,3,high\n", "line 3: the score 'high'"),
        ("game;s0;s1\npong;1.234;2\n", "could mean"),
        (HEADER + "A,pong,0,1\n\x1b[32mA,pong,1,1\n", "line 3: the method .* control code"),
        (HEADER + '"A\nB",pong,0,1\n', "line 2: the method .* line break"),
        (HEADER + "A" * 101 + ",pong,0,1\n", "line 2: a name is over the limit"),
        (HEADER + "".join(f"A,grid:{i},0,1\n" for i in range(201)), "line 202: .*limit of 200"),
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


def test_an_accent_typed_in_two_ways_is_one_method(write):
    table = read_scores(write(HEADER + "Zo\u00e9,pong,0,1\nZoe\u0301,pong,1,2\n"))
    assert list(table["method"]) == ["Zo\u00e9"] * 2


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
    for rows, message in {
        "pong,1,1": "line 2.*above the random",
        "pong,14.6,-20.7": "line 2.*above the random",
        "pong,0,1\nALE/Pong-v5,0,2": "line 3: duplicate of .*line 2: game 'pong'",
        ",0,1": "line 2: the game is empty",
        "": "has no references",
    }.items():
        with pytest.raises(ValueError, match=message):
            read_references(write(f"game,random,human\n{rows}\n"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "agent,task,run,return\nA,atari_pong,0,14\nA,atari_pong,1,18.5\nA,Boxing,0,60"),
        ("x.csv", "Algorithm,Environment,seed 0,Seed_1,mean\nA,Pong,14,18.5,16\nA,Boxing,60,,60"),
        ("A.csv", "Title\nGame;0;1\nPong;14;18,5\nBoxing;60"),
        ("A.csv", "env_id,seed,run,score\nPong,0,a,14\nPong,1,b,18.5\nBoxing,0,c,60"),
        ("A.csv", "game,seed,score,secs,tag\nPong,0,14,31,x\nPong,1,18.5,29,x\nBoxing,0,60,8,y"),
        ("x.csv", "algo,game,s0,s1,mean_reward\nA,Pong,14,18.5,16\nA,Boxing,60,,60"),
        ("x.csv", "exp_name,game,seed,mean_reward\nA,Pong,0,14\nA,Pong,1,18.5\nA,Boxing,0,60"),
        ("A.json", '{"Pong": [14, 18.5], "Boxing": 60}'),
        ("A.json", '{"Pong": {"seed_0": 14, "seed_1": 18.5}, "Boxing": {"seed_0": 60}}'),
        ("x.JSON", '{"A": {"Pong": {"0": 14, "1": 18.5}, "Boxing": [60]}}'),
        ("x.json", '{"Pong": {"A": [14, 18.5]}, "Boxing": {"A": [60]}}'),
        (
            "A.json",
            '[{"task": "Pong", "seed": 0, "score": 14}, {"task": "Pong", "seed": 1, "score": 18.5},'
            '{"Game": "Boxing", "run": 0, "return": "60"}]',
        ),
    ],
)
def test_other_shapes_of_one_file(write, name, text):
    rows = [["A", "pong", 0, 14], ["A", "pong", 1, 18.5], ["A", "boxing", 0, 60]]
    assert read_scores(write(text, name)).to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"Pong": [1, NaN]}', "score 2: .*not a finite number"),
        ('{"Pong": [1, null]}', "score 2: the score is empty"),
        ('[{"method": null, "game": "Pong", "seed": 0, "score": 1}]', "the method is empty"),
        ('[{"game": "Pong", "seed": "", "score": 1}]', "the seed is empty"),
        ('{"Pong": [[1, 2]]}', "not a finite number"),
        ('{"Pong": [1], "Pong": [2]}', "given twice"),
        ('{"Pong": [1], "A": {"Pong": [2]}}', "some scores only"),
        ('{"Own-v0": {"PPO-v2": [1]}}', "'Own-v0' or 'PPO-v2' could be the game"),
        ('{"Pong": {"mean": 14, "std": 2}}', "a score for each seed"),
        ('{"A": {"Brekout": [1]}}', "unknown game 'Brekout'"),
        ("{}", "no scores"),
        ("[1, 2]", "entry 1"),
        ("3", "must map games"),
        ('{"Pong": [1,', "not JSON"),
    ],
)
def test_bad_json(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_scores(write(text, "A.json"))


@pytest.mark.parametrize(
    "games",
    [
        ["minatar:breakout", "minatar:freeway"],
        ["CartPole-v1", "grid:GridRoom-4"],
        ["pong", "mine:Maze-v0"],
        ["Own-v0", "Referenced"],
    ],
)
@pytest.mark.parametrize("methods", [["PQN:S", "F:SA-UNI"], ["PPO-v2", "DQN"]])
def test_games_and_methods_are_told_apart_in_either_order(write, games, methods):
    references = write("game,random,human\nReferenced,0,1", "references.csv")
    rows = {(m, g, 0, 10 * i + j) for i, m in enumerate(methods) for j, g in enumerate(games)}
    by_method = {m: {game: [s] for own, game, _, s in rows if own == m} for m in methods}
    by_game = {game: {m: by_method[m][game] for m in methods} for game in games}
    for nested in (by_method, by_game):
        table = read_scores(write(json.dumps(nested), "x.json"), references)
        assert set(table.itertuples(index=False)) == rows


def test_an_experiments_name_is_its_method(write):
    text = "exp_name,env_id,run_id,episodic_return\nppo,Pong-v5,a1,20\nppo,Pong-v5,a2,21\n"
    table = read_scores(write(text + "dqn,Pong-v5,b1,-20\ndqn,Pong-v5,b2,-21\n"))
    assert table.groupby("method")["score"].mean().to_dict() == {"ppo": 20.5, "dqn": -20.5}


def test_files_with_different_decimal_marks_are_each_read_with_their_own(write):
    files = [write("game;seed;score\npong;0;1,5", "a.csv"), write('{"Pong": 2.5}', "b.json")]
    assert list(read_scores(files)["score"]) == [1.5, 2.5]


def test_several_files_are_several_methods(write):
    files = [write('{"Pong": [1]}', f"{label}.json") for label in ("1.1", "1.10")]
    assert list(read_scores(files)["method"]) == ["1.1", "1.10"]
    with pytest.raises(ValueError, match=r"duplicate of .*1.1.json, score 1"):
        read_scores([files[0], files[0]])


def test_a_users_environment_is_not_the_atari_game_of_that_name(write):
    names = ["Tennis-v1", "mine:Tennis-v0", "odd_envs:LooseCartPole-v0", "Own-v0", "Tennis-v4"]
    scores = read_scores(write(HEADER + "".join(f"A,{name},0,1\n" for name in names)))
    assert list(scores["game"]) == [*names[:-1], "tennis"]
    references = read_references(write("game,random,human\nTennis-v1,0,1\n", "references.csv"))
    assert references.loc["tennis"].equals(read_references().loc["tennis"])


def test_the_reader_imports_nothing_heavy():
    code = "import sys, laprl.report.scores; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "rliable", "torch"} & set(loaded)
