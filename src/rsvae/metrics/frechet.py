"""The Fréchet distance."""

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import FeatureSet, checked


def frechet_distance(a: FeatureSet, b: FeatureSet) -> float:
    """Squared W₂ distance between normal laws fitted to two feature sets (Heusel et al., 2017).

    |m_a − m_b|² + tr(S_a + S_b − 2 (S_a S_b)^½), in float64, for shapes (n, d) and (m, d).

    >>> round(frechet_distance(torch.tensor([[-1.0], [1.0]]), torch.tensor([[1.0], [5.0]])), 9)
    11.0
    """
    a, b = checked(a, b, least=2)
    root_a, root_b = _covariance_root(a), _covariance_root(b)
    # With S = RᵀR, the eigenvalues of S_a S_b are the squared singular values of R_a R_bᵀ. They
    # come from a symmetric matrix, so a singular covariance needs no jitter.
    cross = root_a @ root_b.T if len(root_a) <= len(root_b) else root_b @ root_a.T
    squares = torch.linalg.eigvalsh(cross @ cross.T)
    # The root would turn the rounding noise of a zero eigenvalue into an error of 1e-8.
    shared = squares[squares > squares[-1] * torch.finfo(squares.dtype).eps].sqrt().sum()
    spread = root_a.square().sum() + root_b.square().sum() - 2 * shared
    return max(float((a.mean(0) - b.mean(0)).square().sum() + spread), 0.0)


def _covariance_root(features: Tensor) -> Tensor:
    """R such that RᵀR is the covariance, with at most as many rows as there are features."""
    centred: Tensor = (features - features.mean(0)).div_((len(features) - 1) ** 0.5)
    if len(centred) <= centred.shape[1]:
        return centred
    root: Tensor
    root, singular = torch.linalg.cholesky_ex(centred.T @ centred, upper=True)
    if singular:
        root = torch.linalg.qr(centred, mode="r").R
    return root
