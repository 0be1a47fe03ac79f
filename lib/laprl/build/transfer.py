"""Start a run from the weights of a finished one."""

from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from laprl.envs.atari import action_names
from laprl.envs.names import family
from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings


def start_from(settings: PQNSettings | GridSettings, network: nn.Module) -> None:
    """Copy into `network` what `settings.init` names, if it names anything.

    In another environment, an action's own weights are copied if both have that action.
    """
    init = settings.init
    if init.run is None:
        return
    if store.weights_digest(Path(init.run)) != init.weights:
        raise UserError(f"init.run: the weights in {init.run} have changed since the launch")
    source = store.read_record(Path(init.run, store.CONFIG))["settings"]
    theirs = safetensors.torch.load_file(Path(init.run, store.WEIGHTS))
    ours = network.state_dict()
    if ("method" in source) != isinstance(settings, PQNSettings):
        raise UserError(f"init.run: {init.run} is another kind of run")
    if isinstance(settings, PQNSettings):
        if init.part == "laplacian":
            theirs, ours = (
                {k: w[k] for k in w if k.startswith("laplacian.")} for w in (theirs, ours)
            )
            if not (theirs and ours):
                lacking = settings.method if theirs else source["method"]
                raise UserError(f"init.part: {lacking} has no Laplacian branch")
        if source["env"] != settings.env:
            last = [name for name in ours if name.startswith("head.")][-2:]
            for name in theirs.keys() & ours.keys():
                if name.endswith("film.actions") or (name in last and len(ours[name]) > 1):
                    theirs[name] = _by_action(theirs[name], ours[name], source["env"], settings.env)
    for name in sorted({*theirs, *ours}):
        there, here = (tuple(w[name].shape) if name in w else "absent" for w in (theirs, ours))
        if there != here:
            raise UserError(
                f"init.run: the networks differ: {name} is {there} in {init.run}, and {here} "
                "here; they need the same branches, encoder, widths and shape of observation"
            )
    network.load_state_dict(theirs, strict=False)


def keeps_centre(settings: PQNSettings, laplacian: bool) -> bool:
    """Whether a branch starts from a run in the same environment, and so has its centre already."""
    init = settings.init
    if init.run is None or not (laplacian or init.part == "all"):
        return False
    return store.read_record(Path(init.run, store.CONFIG))["settings"]["env"] == settings.env


def _by_action(theirs: Tensor, ours: Tensor, source: str, env: str) -> Tensor:
    """Atari's actions match by meaning. Others match by number, if there are as many."""
    if theirs.shape[1:] != ours.shape[1:]:
        return theirs
    if not family(source) == family(env) == "atari":
        return theirs if len(theirs) == len(ours) else ours
    known, mixed = action_names(source), ours.clone()
    for row, name in enumerate(action_names(env)):
        if name in known:
            mixed[row] = theirs[known.index(name)]
    return mixed
