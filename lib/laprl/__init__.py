"""Laplacian representation learning for reinforcement learning.

The names listed here are the public library. The subpackages serve the notebooks.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from laprl._moved import OldPaths

if TYPE_CHECKING:
    from laprl.laplacian.learner import LaplacianLearner
    from laprl.laplacian.objectives import AGDO, ALLO, GDO, GGDO, Objective
    from laprl.laplacian.pairs import temporal_pairs, transition_pairs
    from laprl.laplacian.rayleigh import Rayleigh
    from laprl.laplacian.score import cosine_score
    from laprl.laplacian.spectrum import exact_spectrum
    from laprl.laplacian.wide import wide_read_out
    from laprl.study.inspection import load_run

__all__ = [
    "AGDO",
    "ALLO",
    "GDO",
    "GGDO",
    "LaplacianLearner",
    "Objective",
    "Rayleigh",
    "cosine_score",
    "exact_spectrum",
    "load_run",
    "temporal_pairs",
    "transition_pairs",
    "wide_read_out",
]

sys.meta_path.append(OldPaths())

HOMES = {
    **dict.fromkeys(["AGDO", "ALLO", "GDO", "GGDO", "Objective"], "laplacian.objectives"),
    "LaplacianLearner": "laplacian.learner",
    "Rayleigh": "laplacian.rayleigh",
    "wide_read_out": "laplacian.wide",
    "cosine_score": "laplacian.score",
    "exact_spectrum": "laplacian.spectrum",
    **dict.fromkeys(["temporal_pairs", "transition_pairs"], "laplacian.pairs"),
    "load_run": "study.inspection",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without loading PyTorch."""
    if name in HOMES:
        return getattr(import_module(f"laprl.{HOMES[name]}"), name)
    raise AttributeError(f"module 'laprl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
