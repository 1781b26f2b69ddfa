"""The kernel distance, which is KID when the features are Inception's."""

from typing import NamedTuple

import torch
from torch import Tensor

from rsvae.metrics.pairwise import FeatureSet, checked_copies, dot_products, to_fast_dtype


def kernel_distance(a: FeatureSet, b: FeatureSet) -> tuple[float, float]:
    """Returns the kernel distance of two sets (Bińkowski et al., 2018), and its standard error.

    It is the unbiased squared MMD with the kernel (x·y / d + 1)³. It uses every pair of points,
    so it is the limit of the usual mean over random subsets. The standard error is a jackknife
    estimate, unlike the usual spread between subsets, which depends on their size.

    Args:
        a: Features, a tensor or array of shape (n, d), with n at least 3.
        b: Features of shape (m, d), with m at least 3.
    """
    first, second = _centred(*checked_copies(a, b, min_points=3))
    a_across, b_across = _kernel_sums(first, second)
    estimate, variance = -2 * a_across.sum() / (len(a) * len(b)), a_across.new_zeros(())
    for features, across, others in ((first, a_across, len(b)), (second, b_across, len(a))):
        n, within = len(across), _kernel_sums(features, None)[0]
        estimate += within.sum() / (n * (n - 1))
        # The estimate without each point in turn, up to a constant.
        left_out = 2 * (across / others - within / (n - 2)) / (n - 1)
        variance += (n - 1) * left_out.var(correction=0)
    return float(estimate), float(variance.sqrt())


class _Centred(NamedTuple):
    """Points in a form where x·y / d + 1 = offset_x · offset_y / d + shift_x + shift_y."""

    offsets: Tensor
    shifts: Tensor


def _centred(a: Tensor, b: Tensor) -> tuple[_Centred, _Centred]:
    """Splits off the mean in float64, so that float32 rounds only the small offsets from it."""
    mean, dim = a.mean(0), a.shape[1]
    first, second = (
        _Centred(offsets, exact @ mean / dim + (mean @ mean / dim + 1) / 2)
        for offsets, exact in zip(to_fast_dtype(a.sub_(mean), b.sub_(mean)), (a, b), strict=True)
    )
    return first, second


def _kernel_sums(a: _Centred, b: _Centred | None) -> tuple[Tensor, Tensor]:
    """Returns the row and column sums of k(a, b), or without b, of k(a, a) off its diagonal."""
    other = a if b is None else b
    row_sums, column_sums = torch.zeros_like(a.shifts), torch.zeros_like(other.shifts)
    for rows, columns, dots in dot_products(a.offsets, None if b is None else b.offsets):
        kernel = dots.double().div_(a.offsets.shape[1])
        kernel.add_(a.shifts[rows, None]).add_(other.shifts[columns]).pow_(3)
        if b is None and rows == columns:
            kernel.triu_(1)
        row_sums[rows] += kernel.sum(1)
        column_sums[columns] += kernel.sum(0)
    return (row_sums + column_sums,) * 2 if b is None else (row_sums, column_sums)
