"""Squared distances between samples, or from a sample to N(0, I). Needs torch and nothing else.

Samples are tensors of shape (..., points, dimension). Every distance returns a tensor of shape
(...) on their device, in float32 or, for float64 input, in float64.
"""

from .cramer_wold import cramer_wold
from .kernels import Energy, Kernel, Sobolev, xi
from .loss import RadonSobolevLoss
from .mmd import mmd
from .radon_sobolev import radon_sobolev
from .sigreg import sigreg
from .sliced_wasserstein import sliced_wasserstein

__all__ = [
    "Energy",
    "Kernel",
    "RadonSobolevLoss",
    "Sobolev",
    "cramer_wold",
    "mmd",
    "radon_sobolev",
    "sigreg",
    "sliced_wasserstein",
    "xi",
]
