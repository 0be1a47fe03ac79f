"""Laplacian representation learning for reinforcement learning.

The names listed here are the public library. The subpackages serve the notebooks.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from laprl.laplacian.episodes import episode_pairs
    from laprl.laplacian.graph import NoPairsError
    from laprl.laplacian.learner import LaplacianLearner
    from laprl.laplacian.objective import Objective
    from laprl.laplacian.objectives import AGDO, ALLO, GDO, GGDO
    from laprl.laplacian.pairs import temporal_pairs, transition_pairs
    from laprl.laplacian.rayleigh import Rayleigh
    from laprl.laplacian.score import cosine_score
    from laprl.laplacian.spectrum import exact_spectrum
    from laprl.laplacian.wide import wide_read_out
    from laprl.runs.finished import load_run

__all__ = [
    "AGDO",
    "ALLO",
    "GDO",
    "GGDO",
    "LaplacianLearner",
    "NoPairsError",
    "Objective",
    "Rayleigh",
    "cosine_score",
    "episode_pairs",
    "exact_spectrum",
    "load_run",
    "temporal_pairs",
    "transition_pairs",
    "wide_read_out",
]

HOMES = {
    **dict.fromkeys(["AGDO", "ALLO", "GDO", "GGDO"], "laplacian.objectives"),
    "NoPairsError": "laplacian.graph",
    "Objective": "laplacian.objective",
    "LaplacianLearner": "laplacian.learner",
    "Rayleigh": "laplacian.rayleigh",
    "wide_read_out": "laplacian.wide",
    "cosine_score": "laplacian.score",
    "exact_spectrum": "laplacian.spectrum",
    **dict.fromkeys(["temporal_pairs", "transition_pairs"], "laplacian.pairs"),
    "episode_pairs": "laplacian.episodes",
    "load_run": "runs.finished",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without loading PyTorch."""
    if name in HOMES:
        return getattr(import_module(f"laprl.{HOMES[name]}"), name)
    raise AttributeError(f"module 'laprl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
