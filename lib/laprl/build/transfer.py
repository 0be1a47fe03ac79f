"""Copy the weights of one run's network into another's."""

from typing import Any

from torch import Tensor

from laprl.envs.names import family
from laprl.settings.errors import UserError

Weights = dict[str, Tensor]
PARTS = {"laplacian": "Laplacian", "td": "TD"}
WHITENING = "laplacian.whitening."


def copy_weights(source: Any, theirs: Weights, settings: Any, network: Any) -> list[Any]:
    """Load into `network` the weights of the run with the settings `source`.

    In another environment, an action's own weights are copied if both have that action. The result
    lists the branches that come from the same environment, and so are centred already.
    """
    ours, centred = network.state_dict(), []
    if settings.kind != "grid":
        part = settings.init.part
        part = "laplacian" if part == "all" and source.kind == "features" else part
        if part != "all":
            theirs, ours = (
                {k: w[k] for k in w if k.startswith(f"{part}.")} for w in (theirs, ours)
            )
            if not (theirs and ours):
                lacking = settings.method if theirs else source.method
                raise UserError(f"init.run: {lacking} has no {PARTS[part]} branch")
        theirs = _with_our_whitening(theirs, ours)
        if source.env == settings.env:
            centred = [network.laplacian] * (part != "td") + [*network.td] * (part != "laplacian")
        else:
            last = [name for name in ours if name.startswith("head.")][-2:]
            for name in theirs.keys() & ours.keys():
                if name.endswith("film.actions") or (name in last and len(ours[name]) > 1):
                    theirs[name] = _by_action(theirs[name], ours[name], source.env, settings.env)
    for name in sorted({*theirs, *ours}):
        there, here = (tuple(w[name].shape) if name in w else "absent" for w in (theirs, ours))
        if there != here:
            raise UserError(
                f"init.run: the networks differ: {name} is {there} in {settings.init.run}, and "
                f"{here} here; they need the same branches, encoder, widths and observations"
            )
    network.load_state_dict(theirs, strict=False)
    return centred


def _with_our_whitening(theirs: Weights, ours: Weights) -> Weights:
    """Give the same features, whether or not each network ends in a whitening matrix."""
    if f"{WHITENING}matrix" in ours:
        return {name: ours[name] for name in ours if name.startswith(WHITENING)} | theirs
    kept = {name: value for name, value in theirs.items() if not name.startswith(WHITENING)}
    if (matrix := theirs.get(f"{WHITENING}matrix")) is not None:
        for name in ("laplacian.output.weight", "laplacian.output.bias"):
            kept[name] = matrix.T @ theirs[name]
    return kept


def _by_action(theirs: Tensor, ours: Tensor, source: str, env: str) -> Tensor:
    """Match Atari's actions by their meaning, and others by number if there are as many."""
    if theirs.shape[1:] != ours.shape[1:]:
        return theirs
    if not family(source) == family(env) == "atari":
        return theirs if len(theirs) == len(ours) else ours
    from laprl.envs.atari import action_names

    known, mixed = action_names(source), ours.clone()
    for row, name in enumerate(action_names(env)):
        if name in known:
            mixed[row] = theirs[known.index(name)]
    return mixed
