"""A method of the user's own, as one more column of a study; and reward-free runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import edit_notebook, laprl, refusal, sets
from safetensors.torch import load_file

from laprl import load_run
from laprl.runs import store
from laprl.studies import project

pytestmark = pytest.mark.usefixtures("elsewhere")
TINY = {"steps": 256, "num_envs": 8, "rollout_steps": 16, "network.width": 16}
PQN = TINY | {"minibatches": 2, "evaluation": {"episodes": 2, "max_steps": 50}}
AUX = {"method": "PQN:S", "label": "Aux", "notebook": "notebooks/auxiliary_loss.ipynb"}


def write_study(section="pqn", report=None, **runs):
    runs = {"envs": "CartPole-v1", "methods": "PQN:S", "seeds": [0], "settings": PQN} | runs
    study = {section: runs, "report": {"resamples": 100, "improvement_resamples": 100}}
    Path("params.yaml").write_text(json.dumps({"studies": {"s": study}}))


def trained(*flags):
    """The labels that a launch trains."""
    lines = laprl("study", "s", *flags).splitlines()
    return sorted(
        line.partition("done: ")[2].partition(" on ")[0] for line in lines if "done: " in line
    )


def test_a_copied_notebook_and_one_line_train_the_new_column_alone():
    laprl("init")
    write_study(seeds=[0, 1], shapley_episodes=1)
    assert trained() == ["PQN:S"] * 2
    mine = Path(shutil.copy("notebooks/train_pqn.ipynb", "notebooks/mine.ipynb"))
    edit_notebook(mine, "- returns).square()", "- cfg.extra['scale'] * returns).square()")
    variant = {"method": "F:S-BP", "label": "Mine", "notebook": str(mine), "extra.scale": 0.5}
    column = {
        "variants": {"mine": variant},
        "comparisons": {"gain": {"of": "mine", "minus": "PQN:S"}},
    }
    write_study(seeds=[0, 1], shapley_episodes=1, **column)
    assert trained() == ["Mine"] * 2 + ["Shapley values of Mine"] * 2

    laprl("report", "--study", "s")
    scores = pd.read_csv("results/s/scores.csv").groupby("method").score.mean()
    compared = pd.read_csv("results/s/tables/atari/comparisons.csv")
    assert compared.value.iloc[-1] == pytest.approx(scores["Mine"] - scores["PQN:S"])
    assert set(pd.read_csv("results/s/tables/atari/shapley.csv").method) == {"Mine"}

    edit_notebook(mine, "* returns)", "* returns / 2)")
    output = laprl("study", "s", "--dry-run")
    assert "stale (notebooks/mine.ipynb changed)" in output
    assert "to train: Mine" in output and "to train: PQN:S" not in output


def test_the_auxiliary_loss_is_pqn_at_weight_zero_and_its_weight_can_be_swept():
    write_study(variants={"aux": AUX}, sweep={"extra.weight": [0, 1]})
    output = laprl("study", "s")
    assert "PQN:S (extra.weight=0) and PQN:S (extra.weight=1) are one run" in output
    weights = {
        store.read_record(path / store.CONFIG)["settings"]["extra"].get("weight"): load_file(
            path / store.WEIGHTS
        )
        for path in Path().glob("results/s/runs/pqn/*/*/seed*")
    }
    torch.testing.assert_close(weights[0], weights[None])
    assert not weights[1]["td.0.encoder.0.0.weight"].allclose(weights[0]["td.0.encoder.0.0.weight"])
    assert pd.read_csv("results/s/scores.csv").method.tolist()[2:] == [
        f"Aux (extra.weight={w})" for w in (0, 1)
    ]


@pytest.mark.parametrize(
    ("variants", "words"),
    [
        (
            {"a": AUX | {"notebook": "notebooks/absent.ipynb"}},
            "absent.ipynb: there is no such file",
        ),
        ({"a": AUX | {"label": "pqn:s"}}, "the label 'pqn:s' is taken"),
        ({"a": AUX, "b": AUX}, "variant b: the label 'Aux' is taken"),
        ({"a": AUX | {"extra.wieght": 1}}, "extra.weight is not set"),
        ({"a": {"method": "PQN:S", "extra.weight": 1}}, "does not read cfg.extra"),
    ],
)
def test_a_bad_variant_gets_one_line_before_any_work(variants, words):
    write_study(variants=variants)
    assert words in refusal("study", "s")
    assert not Path("results").exists()


def test_a_setting_that_only_an_edited_notebook_reads_makes_two_runs():
    laprl("init")
    write_study(variants={"v": {"method": "PQN:S", "laplacian.objective_options": {"k": 2}}})
    assert "has no Laplacian branch" in refusal("study", "s")
    scaled = "- cfg.laplacian.objective_options.get('k', 1) * returns)"
    edit_notebook(project.notebook("train_pqn"), "- returns)", scaled)
    assert trained() == ["PQN:S", "PQN:S (v)"]
    assert pd.read_csv("results/s/curves.csv").groupby("step").td_loss.nunique().min() == 2


def test_a_reward_free_run_is_pqns_pretraining_and_an_agent_starts_from_it():
    branch = {"laplacian": {"objective": "rayleigh", "dim": 4}}
    write_study("features", methods=[], settings=TINY | branch)
    assert trained() == ["L:S-BP"]
    (folder,) = Path().glob("results/s/runs/features/*/*/seed*")
    (row,) = pd.read_csv("results/s/runs.csv").itertuples()
    assert (row.steps, np.isnan(row.score), row.fresh_rank > 1) == (256, True, True)
    assert pd.read_csv("results/s/scores.csv").empty
    assert trained("--outdated") == []

    agent = PQN | {
        "env": "CartPole-v1",
        "method": "L:S-BP",
        "laplacian.dim": 4,
        "laplacian.freeze": True,
    }
    pretraining = branch | {"laplacian.pretrain_steps": 256, "laplacian.pretrain_decay": True}
    laprl("train", "pqn", "--out", "pretrained", *sets(agent | pretraining))
    laprl(
        "train", "pqn", "--out", "started", *sets(agent | {"init.run": str(folder)})
    )  # No whitening.
    states, features = torch.randn(9, 4) / 4, load_run(folder)
    for other in ("pretrained", "started"):
        torch.testing.assert_close(
            load_run(other).network.laplacian(states),
            features.network.laplacian(states),
            atol=1e-3,
            rtol=1e-3,
        )
    with pytest.raises(ValueError, match="reward-free run: it has features, and no agent"):
        features.act(np.zeros(4))
    assert "did you mean laplacian.lr" in refusal("train", "features", "--set", "lr=0.1")
