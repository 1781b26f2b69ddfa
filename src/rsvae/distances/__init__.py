"""Squared distances between two samples, or from a sample to N(0, I). Only torch is needed.

A sample is a tensor of shape (..., K, N): K points in N dimensions. The leading dimensions of all
arguments broadcast. Each distance returns a tensor of shape (...) on the sample's device, in
float64 for float64 input and otherwise in float32.

Equation numbers refer to Turinici, "Radon Sobolev Variational Auto-Encoders" (2021).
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
