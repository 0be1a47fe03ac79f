"""Turn an encoder's outputs into ordered, orthonormal features, and measure their health."""

import torch
from jaxtyping import Float
from torch import Tensor

from laprl.laplacian.batch import Matrix

RANK_TOLERANCE = 1e-6
"""Directions with less variance than this, relative to the largest, are float32 round-off."""


def rayleigh_ritz(
    dirichlet: Matrix, gram: Matrix, signs: Matrix | None = None
) -> tuple[Float[Tensor, " d"], Matrix]:
    """Find the best eigenvectors within the features' span, by solving dirichlet·v = λ·gram·v.

    `features @ rotation` is orthonormal and smoothest first. If the features span fewer than d
    dimensions, the missing columns are zero and their eigenvalues are NaN. Each column agrees in
    sign with that of `signs`, or else with the raw feature of its index.
    """
    dirichlet, gram = dirichlet.double(), gram.double()
    variance, directions = torch.linalg.eigh(gram)
    kept = variance > RANK_TOLERANCE * variance[-1]
    whiten = directions[:, kept] / variance[kept].sqrt()
    values, vectors = torch.linalg.eigh(whiten.T @ dirichlet @ whiten)
    eigenvalues, rotation = torch.full_like(variance, torch.nan), torch.zeros_like(gram)
    eigenvalues[: len(values)], rotation[:, : len(values)] = values.clamp(min=0), whiten @ vectors
    inner = (gram @ rotation).diag() if signs is None else (signs * (gram @ rotation)).sum(0)
    return eigenvalues, rotation * torch.where(inner < 0, -1.0, 1.0)


def relative_squares(changes: list[Tensor], moments: Tensor) -> list[float]:
    """Measure changes to a stacked Dirichlet and Gram matrix, as a share of `moments` themselves.

    Each is a sum of squares over all directions. The constant has next to no roughness to take a
    share of, so it is measured as the next feature is.
    """
    values, rotation = rayleigh_ritz(*moments)
    values = values.nan_to_num(1)
    scaled = rotation / values.clamp(min=float(values[:2].max()) + 1e-12).sqrt()
    bases = torch.stack([scaled, rotation])
    return [float((bases.mT @ change @ bases).square().sum()) for change in changes]


def agreement(first: Matrix, second: Matrix, gram: Matrix) -> Float[Tensor, " d"]:
    """Give the cosine between two read-outs' features, index by index. A missing one gives 0."""

    def inner(a: Tensor, b: Tensor) -> Tensor:
        return (a * (gram.double() @ b)).sum(0)

    norms = (inner(first, first) * inner(second, second)).sqrt()
    return (inner(first, second).abs() / norms).nan_to_num(0).clamp(max=1)


def effective_rank(gram: Matrix) -> float:
    """Count the dimensions that the features fill, which is d if they are orthonormal.

    It is exp of the entropy of the Gram matrix's normalised eigenvalues.
    """
    variance = torch.linalg.eigvalsh(gram.double()).clamp(min=0)
    return float(torch.special.entr(variance / variance.sum()).sum().exp())


def orthogonality_error(gram: Matrix) -> float:
    """Measure ‖Gram − I‖_F / √d, which is 0 for orthonormal features and 1 if all are zero."""
    identity = torch.eye(len(gram), device=gram.device)
    return float((gram - identity).norm() / len(gram) ** 0.5)


def feature_drift(before: Tensor, after: Tensor) -> float:
    """Measure how far the same observations' features have moved, relative to their size."""
    return float((after - before).norm() / before.norm())
