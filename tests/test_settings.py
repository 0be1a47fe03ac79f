from pathlib import Path

import pytest
from commands import laprl, refusal

from laprl.runs import sources
from laprl.settings.errors import UserError
from laprl.settings.resolve import resolve_features, resolve_grid, resolve_pqn
from laprl.studies.params import Study, read_params
from laprl.studies.plan import chains, plan

PARAMS = read_params(sources.TEMPLATE / "params.yaml")
pytestmark = pytest.mark.usefixtures("elsewhere")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train pqn --env brekout", ["'brekout'", "'breakout'"]),
        ("train pqn --env CartPole-v9", ["'CartPole-v9'", "CartPole-v"]),
        ("train pqn --env Pendulum-v1", ["Pendulum-v1", "Box", "Discrete"]),
        ("train pqn --env grid:GridRom-4", ["'GridRoom-4'"]),
        ("train pqn --method F:SA-UN", ["'F:SA-UN'", "'F:SA-UNI'"]),
        ("train pqn --study quik", ["'quik'", "'quick'"]),
        ("train pqn --set minibatch=4", ["'minibatch'", "'minibatches'"]),
        ("train pqn --set laplacian.dimm=4", ["laplacian", "'dimm'", "'dim'"]),
        ("train pqn --set laplacian.objective=alo", ["'alo'", "'allo'"]),
        ("train pqn --set minibatches=7", ["minibatches 7", "512", "8"]),
        ("train pqn --set lr=fast", ["lr", "number", "'fast'"]),
        ("train pqn --set lr=.nan", ["lr"]),
        ("train pqn --set epochs=true", ["epochs", "number"]),
        ("train pqn --set network=3", ["network", "mapping"]),
        ("train pqn --set gamma=1.5", ["gamma", "1.5"]),
        ("train pqn --set gamma", ["key=value"]),
        ("train pqn --set device=gpu", ["'gpu'"]),
        ("train pqn --set epsilon_final=0", ["epsilon"]),
        ("train pqn --set laplacian.hops=16", ["hops", "15"]),
        ("train pqn --steps 100", ["steps 100", "512"]),
        ("train pqn --seed 1.5", ["seed", "1.5"]),
        ("train pqn --set num_envs=1e6", ["num_envs", "4096"]),
        ("train pqn --steps 1e9 --set rollout_steps=1e6", ["GiB", "limit"]),
        ("train grid --agent pp0", ["'pp0'", "'ppo'"]),
        ("train grid --preset fats", ["'fast'"]),
        ("train grid --map nowhere.txt", ["nowhere.txt", "no such file"]),
        ("train grid --map GridMaze-9 --set dim=14", ["13 free cells", "14"]),
        ("train grid --set barrier=0.5", ["barrier", "above 2"]),
        ("train grid --set goal=[0,0]", ["goal", "free cell"]),
        ("train grid --steps 5000", ["5000", "10000"]),
        ("train pqn --env Tennis-v2", ["'Tennis-v2'", "my_module:Tennis-v2"]),
        ("train pqn --env space:Invaders-v0", ["No module named 'space'"]),
        ("train pqn --env odd_envs:Broken-v0", ["RuntimeError: no licence for the simulator"]),
        ("train pqn --env odd_envs:TwoRewards-v0", ["reward", "one number"]),
        ("train pqn --env CartPole-v1 --set observation.layout=channels_last", ["no pictures"]),
        ("train pqn --set device=cuda:99", ["cuda:99", "not available"]),
        ("train pqn --env minatar:breakout --set atari.sticky=0", ["no effect", "minatar.sticky?"]),
        ("train pqn --env CartPole-v1 --set atari.sticky=0.25", ["no effect", "CartPole-v1"]),
        ("train pqn --set init.part=laplacian", ["no effect", "init.run"]),
        ("train pqn --method PQN:S --set laplacian.lr=0.1", ["no effect", "did you mean lr?"]),
        ("train pqn --method PQN:S --set laplacian.control=wide", ["no Laplacian branch"]),
        ("train pqn --method F:S-BP --set laplacian.clip=4", ["no importance weights"]),
        ("train pqn --set laplacian.pretrain_decay=true", ["no pretraining"]),
        ("train grid --set buffer_episodes=5", ["remedies.policy_corrected=false"]),
        ("train grid --agent dqn --set ppo.lr=0.1", ["agent=ppo?"]),
        ("train grid --set dual_lr=0.1", ["agdo has no duals"]),
        ("train grid --set control=wide --set encoder.lr=0.1", ["no gradient step"]),
        ("train features --set method=PQN:S", ["needs rewards"]),
        ("study quick --only nothing", ["'nothing'", "seed 0"]),
        ("study papr", ["'papr'", "'paper'"]),
        ("report --study quick", ["no results"]),
        ("report --scores absent.csv --out out", ["absent.csv"]),
    ],
)
def test_bad_input_gets_one_line_and_starts_nothing(command, words):
    line = refusal(*command.split())
    assert all(word in line for word in words), line
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "name", ["battle_zone", "BattleZone", "ALE/BattleZone-v5", "BattleZoneNoFrameskip-v4"]
)
def test_spellings_of_a_game(name):
    assert resolve_pqn({"env": name}).env == "battle_zone"


def test_a_gymnasium_id_is_not_taken_for_the_atari_game_of_that_name():
    assert resolve_pqn({"env": "Blackjack-v1"}).env == "Blackjack-v1"
    assert resolve_pqn({"env": "ALE/Blackjack-v5"}).env == "blackjack"


def test_params_as_people_type_them():
    text = (
        "studies:\r\n  s:\r\n    pqn:\r\n      envs: Pong\r\n      seeds: 3\r\n      settings:\r\n"
    )
    text += "        {lr: 1e-4, steps: 5e7, laplacian.pretrain_steps: 50_000_000}\r\n\r\n"
    Path("params.yaml").write_bytes(text.encode("utf-8-sig"))
    settings = plan(*read_params(Path("params.yaml")).find("s"))[0].settings
    assert (settings.lr, settings.steps, settings.seed) == (1e-4, 50_000_000, 3)
    assert settings.laplacian.pretrain_steps == 50_000_000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("studies:\n  s:\n\tpqn: {}", "line 3"),
        ("study:\xa0a\n\nstudies:\n  s: {}", "line 1: a no-break space"),
        ("study: a\nstudy: b", "duplicate key"),
        ("studies: {s: {pqn: {envs: [pong], seeds: [0], method: x}}}", "did you mean 'methods'"),
        ("studies: {s: {pqn: {envs: [pong, Pong], seeds: [0]}}}", "twice"),
        ("studies: {s: {pqn: {envs: [pong], seeds: [0], settings: {seed: 1}}}}", "`seeds`"),
        (f"studies: {{s: {{pqn: {{envs: [pong], seeds: {list(range(2001))}}}}}}}", "20,010 runs"),
        (
            "studies: {s: {pqn: {envs: CartPole-v1, seeds: 0, sweep: {atari.sticky: [0, 1]}}}}",
            "atari.sticky would have no effect",
        ),
        ("studies: &a {s: *a}", "line 1: the anchor &a refers to itself"),
        ("a: &a {<<: *a}", "refers to itself"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(99)),
            "expand to over 1,000,000",
        ),
        ("studies:\n  s: {note: 2026-02-30}", "line 2: 2026-02-30 is an impossible date"),
        ("studies:\n<<<<<<< HEAD\n  s: {}\n=======\n>>>>>>> b", "line 2: .* git conflict marker"),
        ("study: !!int x", "invalid literal"),
        ("[" * 600 + "]" * 600, "nested too deeply"),
        (
            "executor: {kind: slurm, slurm: {minutes: 2, warning_seconds: 120}}\nstudies: {}",
            "minutes 2 is no longer than slurm.warning_seconds 120",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_params(text, words):
    Path("params.yaml").write_text(text)
    with pytest.raises(UserError, match=words):
        plan(*read_params(Path("params.yaml")).find("s"))


@pytest.mark.parametrize("name", PARAMS.studies)
def test_every_shipped_study_plans_and_its_settings_resolve_to_themselves(name):
    jobs = plan(*PARAMS.find(name))
    for job in jobs[:: len(jobs) // 20 + 1]:
        if resolve := {"pqn": resolve_pqn, "features": resolve_features, "grid": resolve_grid}.get(
            job.kind
        ):
            assert resolve(job.settings.model_dump(mode="json")) == job.settings


def test_the_paper_study_is_the_papers():
    jobs = plan(*PARAMS.find("paper"))
    status = laprl("study", "paper", "--dry-run")
    assert "pqn: 1,495 planned; 0 in the tables" in status and "no pace is measured yet" in status
    settings = jobs[0].settings
    assert (settings.steps, settings.rollout_size, settings.laplacian.dim) == (5e7, 4096, 512)
    grids = [job.settings for job in jobs if job.kind == "grid"]
    assert not any(any(s.remedies.model_dump().values()) or s.encoder.fourier for s in grids)
    assert len(chains(jobs)) == 1495 + 5 * (4 + 8 + 3 + 3 + 3)  # ablations share their baseline


def test_the_small_preset_alone_gives_laplacian_only_methods_their_own_settings():
    def chosen(method, **given):
        settings = resolve_pqn({"env": "breakout", "method": method, **given})
        return settings.laplacian.dim, settings.epochs

    assert chosen("l:sa-uni") == chosen("L:S-BP") == (256, 8)
    assert chosen("F:SA-UNI") == chosen("PQN:S-2x") == (32, 2)
    assert chosen("L:S-BP", laplacian={"dim": 8}, epochs=1) == (8, 1)
    for other in ({"preset": "paper"}, {"env": "CartPole-v1"}, {"env": "grid:GridRoom-4"}):
        assert chosen("L:S-BP", **other) == chosen("F:S-BP", **other)


def test_identity_follows_what_decides_the_result():
    def ids(**settings):
        study = {
            "envs": ["pong"],
            "methods": ["PQN:S", "L:S-BP"],
            "seeds": [0],
            "settings": settings,
        }
        return [job.folder for job in plan("s", Study.parse({"pqn": study}))]

    assert ids(threads=3, device="cpu", checkpoint_seconds=1) == ids()
    assert not set(ids(lr=2e-3)) & set(ids())
    assert [a == b for a, b in zip(ids(laplacian={"lr": 1}), ids(), strict=True)] == [True, False]


def test_labels_stay_as_they_were_typed():
    variants = "{1.1: {}, 1.10: {dim: 4}, 010: {}, true: {}, 2026-01-01: {}}"
    experiments = f"{{e: {{maps: GridMaze-9, variants: {variants}}}}}"
    grid = f"{{seeds: 0, experiments: {experiments}}}"
    Path("params.yaml").write_text(f"studies: {{s: {{note: 2026-12-27, grid: {grid}}}}}")
    name, study = read_params(Path("params.yaml")).find("s")
    labels = [job.keys["variant"] for job in plan(name, study)]
    assert (labels, study.note) == (["1.1", "1.10", "010", "true", "2026-01-01"], "2026-12-27")


def test_two_maps_with_one_file_name_stay_two():
    files = {"a/m.txt": "." * 12, "b/m.txt": "." * 13, "b/GridMaze-9.txt": "." * 14}
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    maps = [*files, "GridMaze-9"]
    grid = {"seeds": 0, "experiments": {"e": {"maps": maps, "variants": {"v": {}}}}}
    pqn = {"envs": [f"grid:{name}" for name in maps], "methods": "PQN:S", "seeds": 0}
    jobs = plan("s", Study.parse({"pqn": pqn, "grid": grid}))
    names = ["a/m.txt", "b/m.txt", "GridMaze-9 (from a file)", "GridMaze-9"]
    assert [job.keys.get("map") or job.keys["game"][5:] for job in jobs] == 2 * names
    assert len({job.folder for job in jobs}) == 8


def test_an_ale_id_brings_its_sticky_actions_and_stays_apart_from_the_bare_game():
    names = ["pong", "ALE/Pong-v5", "BreakoutNoFrameskip-v4", "Boxing-v0"]
    jobs = plan("s", Study.parse({"pqn": {"envs": names, "methods": "PQN:S", "seeds": 0}}))
    played = {job.keys["game"]: job.settings.atari.sticky for job in jobs}
    assert played == {"pong": 0, "ALE/Pong-v5": 0.25, "breakout": 0, "boxing": 0.25}
    assert resolve_pqn({"env": "ALE/Pong-v5", "atari.sticky": 0.1}).atari.sticky == 0.1


def test_a_shared_setting_need_suit_only_some_runs():
    pqn = {"envs": ["pong", "CartPole-v1"], "methods": ["PQN:S", "L:S-BP"], "seeds": 0}
    pqn["settings"] = {"atari.sticky": 0.5, "laplacian.control": "whitened"}
    runs = [job.settings for job in plan("s", Study.parse({"pqn": pqn}))]
    assert [run.atari.sticky for run in runs] == [0.5, 0.5, 0, 0]
    assert [run.laplacian.control for run in runs] == ["none", "whitened"] * 2


def test_allos_dual_rate_is_that_of_the_authors_code_under_our_half():
    assert resolve_grid({"preset": "paper", "objective": "allo"}).dual_lr == 5e-5


def test_a_config_that_is_a_list_is_named():
    Path("run").mkdir()
    Path("run/config.json").write_text("[1]")
    assert "config.json is damaged" in refusal("train", "grid", "--out", "run")


def test_a_sweep_expands_every_method_and_variant():
    sweep = {"laplacian": {"dim": [4, 8]}, "lr": [0.1]}
    pqn = {"envs": "CartPole-v1", "methods": "l:s-bp", "variants": {"v": {}}, "seeds": 0}
    grid = {"seeds": 0, "experiments": {"e": {"maps": "GridMaze-9", "sweep": {"slip": [0, 0.5]}}}}
    study = Study.parse({"pqn": pqn | {"sweep": sweep, "shapley_episodes": 0}, "grid": grid})
    jobs = plan("s", study)
    assert [job.keys.get("method") or job.keys["variant"] for job in jobs[::2]] == [
        "L:S-BP (laplacian.dim=4, lr=0.1)",
        "F:SA-UNI (v, laplacian.dim=4, lr=0.1)",
        "slip=0",
    ]
    assert [job.settings.laplacian.dim for job in jobs[:4]] == [4, 8, 4, 8]
    assert [job.settings.slip for job in jobs[4:]] == [0, 0.5]
    point = {"line": "L:S-BP (lr=0.1)", "setting": "laplacian.dim", "at": 4}
    assert study.swept()["sweeps"][0] == {"method": jobs[0].keys["method"], **point}
    huge = pqn | {"sweep": {name: list(range(1000)) for name in "abc"}}
    with pytest.raises(UserError, match="2,000,000,000 runs"):
        plan("s", Study.parse({"pqn": huge}))


def test_control_takes_shorter_returns_among_discrete_states():
    lambdas = [resolve_pqn({"env": env}).q_lambda for env in ("CartPole-v1", "FrozenLake-v1")]
    assert lambdas == [0.9, 0.5]
    assert resolve_pqn({"env": "FrozenLake-v1", "q_lambda": 0.9}).q_lambda == 0.9
