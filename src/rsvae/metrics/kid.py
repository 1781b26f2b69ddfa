"""The kernel distance: KID, when the features are Inception's."""

import torch
from torch import Tensor

from rsvae.metrics.feature_sets import BLOCK, FeatureSet, checked


def kernel_distance(a: FeatureSet, b: FeatureSet) -> tuple[float, float]:
    """Unbiased squared MMD with the kernel (x·y / d + 1)³ (Bińkowski et al., 2018), and its error.

    The estimate uses every pair, so it is the limit of the usual mean over random subsets. Its
    standard error is the jackknife's, and not the spread between subsets, which depends on their
    size.
    """
    a, b = checked(a, b, least=3)
    a_across, b_across = _kernel_sums(a, b)
    estimate, variance = -2 * a_across.sum() / (len(a) * len(b)), a.new_zeros(())
    for features, across, others in ((a, a_across, len(b)), (b, b_across, len(a))):
        n, within = len(features), _kernel_sums(features, None)[0]
        estimate += within.sum() / (n * (n - 1))
        # The estimate without each point in turn, up to a constant.
        left_out = 2 * (across / others - within / (n - 2)) / (n - 1)
        variance += (n - 1) * left_out.var(correction=0)
    return float(estimate), float(variance.sqrt())


def _kernel_sums(a: Tensor, b: Tensor | None) -> tuple[Tensor, Tensor]:
    """Row and column sums of the kernel matrix. Without b: a's own, less the diagonal."""
    other = a if b is None else b
    rows, columns = a.new_zeros(len(a)), a.new_zeros(len(other))
    for i in range(0, len(a), BLOCK):
        for j in range(i if b is None else 0, len(other), BLOCK):
            kernel = torch.mm(a[i : i + BLOCK], other[j : j + BLOCK].T)
            kernel.div_(a.shape[1]).add_(1).pow_(3)
            if b is None and i == j:
                kernel.triu_(1)
            rows[i : i + BLOCK] += kernel.sum(1)
            columns[j : j + BLOCK] += kernel.sum(0)
    return (rows + columns, rows + columns) if b is None else (rows, columns)
