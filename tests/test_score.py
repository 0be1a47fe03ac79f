"""The scores and the read-out, on a cycle whose eigenspaces are planes."""

import numpy as np
import pytest
import torch

from laprl import cosine_score, exact_spectrum
from laprl.laplacian.readout import (
    effective_rank,
    feature_drift,
    orthogonality_error,
    rayleigh_ritz,
)
from laprl.laplacian.score import eigenvalue_error, subspace_score

CHAIN = (np.roll(np.eye(10), 1, 1) + np.roll(np.eye(10), -1, 1)) / 2
SPECTRUM = exact_spectrum(CHAIN)
EXACT = SPECTRUM.eigenvectors


@pytest.mark.parametrize("seed", range(5))
def test_score_is_one_under_signs_and_rotations_within_an_eigenspace(seed):
    rng, features = np.random.default_rng(seed), EXACT[:, :5].copy()
    for plane in (slice(1, 3), slice(3, 5)):
        features[:, plane] @= np.linalg.qr(rng.normal(size=(2, 2)))[0]
    features = (features * rng.choice([-3, -1, 2], 5))[:, :4]  # The last plane is cut.
    np.testing.assert_allclose(cosine_score(features, exact_spectrum(CHAIN, 4)), 1)
    assert subspace_score(features, exact_spectrum(CHAIN, 4)) == pytest.approx(1)


def test_score_never_exceeds_one():
    rng = np.random.default_rng(0)
    for noise in np.logspace(-16, 2, 100):
        features = EXACT + noise * rng.normal(size=EXACT.shape)
        scores = np.append(cosine_score(features, SPECTRUM), subspace_score(features, SPECTRUM))
        assert ((scores >= 0) & (scores <= 1)).all()


def test_cosines_by_hand_under_an_uneven_distribution():
    spectrum = exact_spectrum([[0.9, 0.1], [0.4, 0.6]])  # ρ = (0.8, 0.2)
    np.testing.assert_allclose(cosine_score([[1, 1], [0, 0]], spectrum), np.sqrt([0.8, 0.2]))
    np.testing.assert_allclose(cosine_score(torch.zeros(2, 2), spectrum), 0)


def test_subspace_score_forgives_order_but_not_repeats():
    assert cosine_score(EXACT[:, [1, 0, 2]], SPECTRUM) == pytest.approx([0, 0, 1], abs=1e-12)
    assert subspace_score(EXACT[:, [1, 0, 2]], SPECTRUM) == pytest.approx(1)
    assert subspace_score(EXACT[:, [0, 1, 1]], SPECTRUM) == pytest.approx(2 / 3)


def test_eigenvalue_error_is_relative_and_skips_the_zero():
    learned = SPECTRUM.eigenvalues[:3] * [1, 1.1, 0.7] + [5, 0, 0]
    assert eigenvalue_error(learned, SPECTRUM) == pytest.approx(0.2)


def test_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"expected shape \(10, d\).*got \(3, 10\)"):
        cosine_score(EXACT[:, :3].T, SPECTRUM)


@pytest.mark.parametrize("rank", [5, 3])
def test_rayleigh_ritz_unmixes_eigenvectors_and_marks_missing_ones(rank):
    mixed = EXACT[:, :rank] @ np.random.default_rng(0).normal(size=(rank, 5))
    moments = mixed.T @ (np.eye(10) - CHAIN) @ mixed / 10, mixed.T @ mixed / 10
    values, rotation = (part.numpy() for part in rayleigh_ritz(*map(torch.tensor, moments)))
    expected = np.where(np.arange(5) < rank, SPECTRUM.eigenvalues[:5], np.nan)
    np.testing.assert_allclose(values, expected, atol=1e-9)
    np.testing.assert_allclose(cosine_score(mixed @ rotation, SPECTRUM), np.arange(5) < rank)


def test_diagnostics_by_hand():
    half = torch.diag(torch.tensor([1.0, 1.0, 0.0, 0.0]))
    assert effective_rank(half) == pytest.approx(2)
    assert orthogonality_error(half) == pytest.approx(0.5**0.5)
    assert feature_drift(half, 1.5 * half) == pytest.approx(0.5)
