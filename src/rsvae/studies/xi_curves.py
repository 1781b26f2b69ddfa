"""The exact ξ against the paper's approximation (equation 20), with two derivatives."""

import pandas as pd
import torch
from scipy.stats import chi

from rsvae.distances import Energy, xi

KERNELS = {"exact": Energy(), "paper": Energy(normal="paper")}


def run() -> pd.DataFrame:
    return pd.concat([curves(8), curves(64)])


def curves(dim: int) -> pd.DataFrame:
    """Returns the curves by radius `a`, and the density of a normal point's radius."""
    a = torch.linspace(0, 20, 401, dtype=torch.float64, requires_grad=True)
    radii = a.detach().numpy()
    table = pd.DataFrame({"dim": dim, "a": radii, "density": chi.pdf(radii, dim)})
    for name, kernel in KERNELS.items():
        value = xi(a, dim, kernel=kernel)
        (first,) = torch.autograd.grad(value.sum(), a, create_graph=True)
        (second,) = torch.autograd.grad(first.sum(), a)
        for order, curve in enumerate((value, first, second)):
            table[f"{name}{order}"] = curve.detach().numpy()
    return table
