"""What every score does with its arguments: check them, and multiply them in blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.accel.matmul import product, suits_onednn
from rsvae.util.errors import InputError

FeatureSet = Tensor | NDArray[Any]
# The side of the part of a matrix over pairs that is held at once.
BLOCK = 512
# With fewer features, the products are too small a share of the work for float32 to pay.
MIN_FEATURES_FOR_FLOAT32 = 64


def checked(a: FeatureSet, b: FeatureSet, *, least: int) -> tuple[Tensor, Tensor]:
    """Copies of both sets, which the caller may change: in float64, on the first one's device."""
    first = _copy(a)
    second = _copy(b).to(first.device)
    for name, features in (("first", first), ("second", second)):
        if features.ndim != 2 or len(features) < least or not features.numel():
            raise InputError(
                f"the {name} set must have shape (n, features) with n at least {least}, "
                f"not {tuple(features.shape)}"
            )
        if not _largest(features).isfinite():
            raise InputError(f"the {name} set holds NaN or infinite features")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"the sets have {first.shape[1]} and {second.shape[1]} features")
    return first, second


def for_products(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The sets in float32 where that is faster, is really float32, and holds their squares."""
    onednn: Any = torch.backends.mkldnn
    if (
        a.shape[1] >= MIN_FEATURES_FOR_FLOAT32
        and suits_onednn(a[:1].float())
        and onednn.matmul.fp32_precision in ("none", "ieee")
        and 1e-10 < max(_largest(a), _largest(b)) < 1e10
    ):
        return a.float(), b.float()
    return a, b


def dot_products(a: Tensor, b: Tensor | None = None) -> Iterator[tuple[slice, slice, Tensor]]:
    """The rows, the columns and the values of each block of a bᵀ.

    Without b, those blocks of a aᵀ that are on or above the diagonal.
    """
    other = a if b is None else b
    multiply = product if a.dtype == torch.float32 else torch.nn.functional.linear
    for i in range(0, len(a), BLOCK):
        for j in range(i if b is None else 0, len(other), BLOCK):
            rows, columns = slice(i, i + BLOCK), slice(j, j + BLOCK)
            yield rows, columns, multiply(a[rows], other[columns])


def _copy(features: FeatureSet) -> Tensor:
    if isinstance(features, Tensor):
        return features.detach().to(torch.float64, memory_format=torch.contiguous_format, copy=True)
    return torch.from_numpy(np.array(features, dtype=np.float64, order="C"))


def _largest(features: Tensor) -> Tensor:
    return torch.stack(features.aminmax()).abs().max()
