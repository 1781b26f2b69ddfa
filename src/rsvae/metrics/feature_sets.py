"""The check that every score makes of its arguments."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.base.errors import InputError

FeatureSet = Tensor | NDArray[Any]
# Rows of a matrix over pairs that are held at once.
BLOCK = 1024


def checked(a: FeatureSet, b: FeatureSet, *, least: int) -> tuple[Tensor, Tensor]:
    """Both sets in float64, on the first one's device."""
    first = torch.as_tensor(a).detach().double()
    second = torch.as_tensor(b).detach().to(first)
    for name, features in (("first", first), ("second", second)):
        if features.ndim != 2 or len(features) < least:
            raise InputError(
                f"the {name} set must have shape (n, features) with n at least {least}, "
                f"not {tuple(features.shape)}"
            )
        if not features.isfinite().all():
            raise InputError(f"the {name} set holds NaN or infinite features")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"the sets have {first.shape[1]} and {second.shape[1]} features")
    return first, second
