"""Laplacian representation learning for reinforcement learning.

The names listed here are the public library. The subpackages serve the notebooks.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from laprl._moved import OldPaths

if TYPE_CHECKING:
    from laprl.laplacian.learner import LaplacianLearner
    from laprl.laplacian.objectives import AGDO, ALLO, GDO, GGDO
    from laprl.laplacian.pairs import temporal_pairs
    from laprl.laplacian.score import cosine_score
    from laprl.laplacian.spectrum import exact_spectrum

__all__ = [
    "AGDO",
    "ALLO",
    "GDO",
    "GGDO",
    "LaplacianLearner",
    "cosine_score",
    "exact_spectrum",
    "temporal_pairs",
]

sys.meta_path.append(OldPaths())

HOMES = {
    **dict.fromkeys(["AGDO", "ALLO", "GDO", "GGDO"], "laplacian.objectives"),
    "LaplacianLearner": "laplacian.learner",
    "cosine_score": "laplacian.score",
    "exact_spectrum": "laplacian.spectrum",
    "temporal_pairs": "laplacian.pairs",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without loading PyTorch."""
    if name in HOMES:
        return getattr(import_module(f"laprl.{HOMES[name]}"), name)
    raise AttributeError(f"module 'laprl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
