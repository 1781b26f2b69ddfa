"""Squared distances between samples, or from a sample to N(0, I). Needs torch and nothing else.

A sample is a tensor of shape (points, dimension). Every function returns a scalar on the
sample's device, in float32 or, for float64 input, in float64.
"""

from .cramer_wold import cramer_wold
from .kernels import Energy, Kernel, Sobolev, xi
from .mmd import mmd
from .radon_sobolev import radon_sobolev
from .sliced_wasserstein import sliced_wasserstein

__all__ = [
    "Energy",
    "Kernel",
    "Sobolev",
    "cramer_wold",
    "mmd",
    "radon_sobolev",
    "sliced_wasserstein",
    "xi",
]
