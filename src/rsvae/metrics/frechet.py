"""The Fréchet distance, which is FID when the features are Inception's."""

import torch
from torch import Tensor

from rsvae.metrics.pairwise import FeatureSet, checked_copies, dot_products


def frechet_distance(a: FeatureSet, b: FeatureSet) -> float:
    """Returns the squared W₂ distance between Gaussians fitted to two sets (Heusel et al., 2017).

    With means m and covariances S, it is |m_a − m_b|² + tr(S_a + S_b − 2 (S_a S_b)^½), in float64.

    Args:
        a: Features, a tensor or array of shape (n, d), with n at least 2.
        b: Features of shape (m, d), with m at least 2.

    >>> round(frechet_distance(torch.tensor([[-1.0], [1.0]]), torch.tensor([[1.0], [5.0]])), 9)
    11.0
    """
    a, b = checked_copies(a, b, min_points=2)
    mean_a, mean_b = a.mean(0), b.mean(0)
    root_a, root_b = _covariance_root(a.sub_(mean_a)), _covariance_root(b.sub_(mean_b))
    # With S = RᵀR, the eigenvalues of S_a S_b are the squared singular values of R_a R_bᵀ. They
    # come from a symmetric matrix, so a singular covariance needs no jitter.
    cross = root_a @ root_b.T if len(root_a) <= len(root_b) else root_b @ root_a.T
    squares = torch.linalg.eigvalsh(_gram(cross))
    # The square root would turn the rounding noise of a zero eigenvalue into an error of 1e-8.
    cross_trace = squares[squares > squares[-1] * torch.finfo(squares.dtype).eps].sqrt().sum()
    trace = root_a.square().sum() + root_b.square().sum() - 2 * cross_trace
    return max(float((mean_a - mean_b).square().sum() + trace), 0.0)


def _covariance_root(centred: Tensor) -> Tensor:
    """Returns R such that RᵀR is the covariance, with no more rows than there are features."""
    centred.div_((len(centred) - 1) ** 0.5)
    if len(centred) <= centred.shape[1]:
        return centred
    root: Tensor
    root, singular = torch.linalg.cholesky_ex(_gram(centred.T), upper=True)
    if singular:
        root = torch.linalg.qr(centred, mode="r").R
    return root


def _gram(a: Tensor) -> Tensor:
    """Returns a aᵀ, computing only the blocks on and above the diagonal."""
    gram = a.new_empty(len(a), len(a))
    for rows, columns, dots in dot_products(a):
        gram[columns, rows], gram[rows, columns] = dots.T, dots
    return gram
