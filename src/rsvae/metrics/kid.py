"""The kernel distance: KID, when the features are Inception's."""

from typing import NamedTuple

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import FeatureSet, checked, dot_products, for_products


def kernel_distance(a: FeatureSet, b: FeatureSet) -> tuple[float, float]:
    """Unbiased squared MMD with the kernel (x·y / d + 1)³ (Bińkowski et al., 2018), and its error.

    The estimate uses every pair, so it is the limit of the usual mean over random subsets. Its
    standard error is the jackknife's, and not the spread between subsets, which depends on their
    size.
    """
    first, second = _centred(*checked(a, b, least=3))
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
    """x·y / d + 1 is the product of two points' `offsets` over d, plus each one's `shift`."""

    offsets: Tensor
    shifts: Tensor


def _centred(a: Tensor, b: Tensor) -> tuple[_Centred, _Centred]:
    """The part that all points share stays in float64, so float32 rounds only the small rest."""
    mean, dim = a.mean(0), a.shape[1]
    first, second = (
        _Centred(offsets, exact @ mean / dim + (mean @ mean / dim + 1) / 2)
        for offsets, exact in zip(for_products(a.sub_(mean), b.sub_(mean)), (a, b), strict=True)
    )
    return first, second


def _kernel_sums(a: _Centred, b: _Centred | None) -> tuple[Tensor, Tensor]:
    """Row and column sums of the kernel matrix. Without b: a's own, less the diagonal."""
    other = a if b is None else b
    of_rows, of_columns = torch.zeros_like(a.shifts), torch.zeros_like(other.shifts)
    for rows, columns, dots in dot_products(a.offsets, None if b is None else b.offsets):
        kernel = dots.double().div_(a.offsets.shape[1])
        kernel.add_(a.shifts[rows, None]).add_(other.shifts[columns]).pow_(3)
        if b is None and rows == columns:
            kernel.triu_(1)
        of_rows[rows] += kernel.sum(1)
        of_columns[columns] += kernel.sum(0)
    return (of_rows + of_columns,) * 2 if b is None else (of_rows, of_columns)
