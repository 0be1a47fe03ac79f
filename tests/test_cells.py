"""Which of the cells that ran decide whether a run at the keyboard goes on, or starts anew."""

import pytest

from laprl.runs.cells import in_effect

SETUP = "import torch\nfrom laprl.training import Run\nweights = {'td': 1}"
LOSS = "criterion = mse_loss\ndef loss(x):\n    return weights['td'] * criterion(x)"
STEP = "step = partial(loss, scale=2)"
TRAIN = "run = Run(job, cfg)\nnetwork = build()\nfor number in run.loop('train', 9):\n    step()"
LOOK = "results = evaluate(network)\nprint(results)"
FIRST = [SETUP, LOSS, STEP, TRAIN]
EDITED = LOSS.replace("mse", "l1")


@pytest.mark.parametrize(
    "later",
    [
        [TRAIN],
        [LOOK, "print(results['score'])", "run.folder", "(", TRAIN],
        FIRST,
        [EDITED, STEP, TRAIN, LOOK, LOSS, STEP, TRAIN],
    ],
    ids=["again", "after a look", "run all", "edited and undone"],
)
def test_these_go_on(later):
    assert in_effect(FIRST + later) == FIRST


@pytest.mark.parametrize(
    "later",
    [
        [EDITED, STEP],
        ["criterion = l1_loss"],
        ["weights['td'] = 2"],
        ["weights.update(td=2)"],
        ["criterion = make_criterion(network)"],
        [STEP.replace("2", "3")],
        [STEP + "\ncriterion = l1_loss", STEP],
    ],
)
def test_these_start_anew(later):
    assert in_effect([*FIRST, *later, TRAIN]) != FIRST


def test_an_edit_is_known_again_after_a_restart_and_a_skipped_cell_is_not_hidden():
    restarted = [SETUP, EDITED, STEP, TRAIN]
    assert in_effect([*FIRST, LOOK, EDITED, STEP, TRAIN]) == restarted
    assert in_effect([*FIRST, EDITED, TRAIN]) == [SETUP, LOSS, STEP, EDITED, TRAIN]
    assert in_effect(["x = 1", "x = 2 * x", "x = 2 * x", TRAIN]).count("x = 2 * x") == 2
