"""Start a run from the weights of a finished one. Nothing but its weights and settings is read."""

from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings
from laprl.settings.resolve import weights_digest
from laprl.settings.stored import parse_stored


def start_from(settings: PQNSettings | GridSettings, network: nn.Module) -> list[Any]:
    """Copy into `network` the weights that `settings.init` names, if it names any.

    The result lists the branches that come from the same environment, and so are centred already.
    """
    if settings.init.run is None:
        return []
    from laprl.build.transfer import copy_weights

    folder = Path(settings.init.run)
    if not ((folder / store.SUMMARY).exists() and (folder / store.WEIGHTS).exists()):
        raise UserError(f"init.run: {folder} holds no finished run with weights")
    if weights_digest(folder) != settings.init.weights:
        raise UserError(f"init.run: the weights in {folder} have changed since the launch")
    source = parse_stored(store.read_record(folder / store.CONFIG)["settings"])
    if type(source) is not type(settings):
        raise UserError(f"init.run: {folder} is another kind of run")
    weights = safetensors.torch.load_file(folder / store.WEIGHTS)
    return copy_weights(source, weights, settings, network)


def steps_before(settings: PQNSettings) -> int:
    """Count the steps of experience that an agent has had before its own budget begins.

    They are those of pretraining, of a wide read-out, and of the runs that it starts from.
    """
    lap, size = settings.laplacian, settings.rollout_size
    steps = lap.pretrain_steps // size * size
    if lap.wide_start or lap.control == "wide":
        steps += -(-lap.wide_steps // size) * size
    if settings.init.run is not None:
        summary, config = (
            store.read_record(Path(settings.init.run, name))
            for name in (store.SUMMARY, store.CONFIG)
        )
        pretraining = config["settings"]["laplacian"]["pretrain_steps"]  # Format 1 has only this.
        steps += summary["steps"] + summary.get("steps_before", pretraining)
    return steps
