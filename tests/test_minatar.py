"""MinAtar, from its names to its report."""

import numpy as np
import pandas as pd
import pytest
from commands import laprl, refusal, sets, summary
from minatar import Environment

from laprl import load_run
from laprl.agents.evaluation import evaluate, play
from laprl.build.pqn import make_envs, make_network
from laprl.envs.minatar import MinAtar
from laprl.envs.names import MINATAR
from laprl.report.atari_data import load_results
from laprl.report.scores import DATA, game_id
from laprl.settings.resolve import resolve_pqn

GAMES = [name.partition(":")[2] for name in MINATAR]


@pytest.mark.parametrize("game", GAMES)
def test_every_step_is_the_authors(game):
    envs, theirs, rng = MinAtar(game, 2, 40), Environment(game), np.random.default_rng(0)
    envs.reset(np.array([1, 2]))
    envs.step(np.array([1, 1]))  # The next reset must forget it.
    seen, length, score, games = envs.reset(np.array([3, 4])), 0, 0, 0
    theirs.seed(4)
    theirs.reset()
    for actions in rng.integers(envs.num_actions, size=(300, 2)):
        np.testing.assert_array_equal(seen[1], 255 * theirs.state())
        step = envs.step(actions)
        reward, over = theirs.act(theirs.minimal_action_set()[actions[1]])
        seen, length, score = step.observation, length + 1, score + reward
        cut = length == 40 and not over
        assert (step.reward[1], step.score[1]) == (reward, score)
        assert (step.terminal[1], step.timed_out[1], step.reset[1]) == (over, cut, over or cut)
        if cut:
            np.testing.assert_array_equal(step.last_observation[-1], 255 * theirs.state())
        if over or cut:
            theirs.reset()
            length, score, games = 0, 0, games + 1
    assert games >= 7


@pytest.mark.parametrize("game", GAMES)
def test_random_play_scores_what_the_reports_assume(game):
    stored = pd.read_csv(DATA / "minatar_random_scores.csv", index_col=0).loc[f"minatar:{game}"]
    envs, rng, count = MinAtar(game, 10), np.random.default_rng(0), int(stored.games / 20)
    found = evaluate(play(envs, lambda _: rng.integers(envs.num_actions, size=10), count, rng))
    assert found["score"] == pytest.approx(stored.random, abs=3 * stored["std"] / count**0.5)


@pytest.mark.parametrize("name", ["MinAtar:SpaceInvaders", " minatar/space-invaders"])
def test_a_game_in_any_spelling(name):
    for spelling in (name, "SpaceInvaders-MinAtar"):
        assert resolve_pqn({"env": spelling}).env == game_id(spelling) == "minatar:space_invaders"


def test_an_unknown_game_is_refused_with_the_nearest(elsewhere):
    assert "minatar:breakout" in refusal("train", "pqn", "--env", "minatar:brekout")


def test_the_preset_builds_pqns_published_network():
    settings = resolve_pqn({"env": "minatar:breakout", "method": "PQN:S"})
    network = make_network(settings, make_envs(settings, 1))
    convolution, dense, head = (3 * 3 * 4 + 3) * 16, (8 * 8 * 16 + 3) * 128, 129 * 3
    assert sum(part.numel() for part in network.parameters()) == convolution + dense + head


def test_a_fusion_run_takes_the_packages_own_observations(tmp_path):
    settings = {"env": "minatar:seaquest", "steps": 1024, "num_envs": 32, "minibatches": 2}
    laprl("train", "pqn", "--out", tmp_path, *sets(settings | {"evaluation.episodes": 3}))
    assert summary(tmp_path)["episodes"] == 3
    run, state = load_run(tmp_path), Environment("seaquest").state()
    assert run.features(state).shape == (6, 128)
    assert run.act([state] * 2).shape == (2,)
    assert run.play(max_steps=3).frames[0].shape == (240, 240, 3)


def test_scores_are_normalised_from_random_play_to_the_baseline(tmp_path):
    """Random play scores 0.37 in Breakout, and 0.38 in Freeway."""
    rows = ["PQN:S,Breakout-MinAtar,0,8.37", "PQN:S,minatar:breakout,1,12.37"]
    rows += ["L:S-BP,minatar:breakout,0,2.87", "PQN:S,minatar:freeway,0,0"]
    rows += ["L:S-BP,minatar:freeway,0,3", "L:S-BP,minatar:asterix,0,3"]
    (path := tmp_path / "scores.csv").write_text("\n".join(["method,game,seed,score", *rows]))
    results = load_results(path)
    assert list(results.normalised.score) == pytest.approx([0.8, 1.2, 0.25])
    assert set(results.raw.game) == {"minatar:freeway", "minatar:asterix"}
    assert results.scale == "Normalised score"
    assert "1 is PQN:S's mean" in results.aggregate_caption()
    assert not any("references given" in note for note in results.notes())

    (given := tmp_path / "mine.csv").write_text("game,random,human\nminatar:breakout,0,10")
    results = load_results(path, references=given)
    assert results.normalised.score.iloc[0] == pytest.approx(0.837)
    assert "PQN:S's mean" not in results.aggregate_caption()
