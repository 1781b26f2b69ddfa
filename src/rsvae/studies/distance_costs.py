"""What each latent distance costs in bias, time and noise, by dimension."""

import time
from collections.abc import Callable
from functools import partial

import pandas as pd
import torch
from scipy.stats import chi
from torch import Tensor

from rsvae import distances, runtime
from rsvae.distances import Energy, Sobolev, radon_sobolev, xi

DIMENSIONS = (2, 4, 8, 16, 32, 64, 128, 256)
POINTS, SCALE, REPEATS = 469, 1.2, 10
APPROXIMATIONS = {"rs": Energy(normal="paper"), "rs_coarse": Energy(normal="coarse")}
# Under the names of the models that use them.
DISTANCES: dict[str, Callable[[Tensor], Tensor]] = {
    "rs_exact": radon_sobolev,
    **{name: partial(radon_sobolev, kernel=kernel) for name, kernel in APPROXIMATIONS.items()},
    "rs_h1": partial(radon_sobolev, kernel=Sobolev()),
    "cw": distances.cramer_wold,
    "sw": distances.sliced_wasserstein,
    "wae_mmd": distances.mmd,
}


def run() -> pd.DataFrame:
    runtime.prepare("cpu")
    torch.manual_seed(0)
    rows = []
    for dim in DIMENSIONS:
        batch = SCALE * torch.randn(POINTS, dim)
        for name, distance in DISTANCES.items():
            row = {
                "distance": name,
                "dim": dim,
                "points": POINTS,
                "scale": SCALE,
                "repeats": REPEATS,
            }
            bias = mean_bias(APPROXIMATIONS[name], dim) if name in APPROXIMATIONS else None
            rows.append(row | {"bias": bias} | measure(distance, batch))
    return pd.DataFrame(rows)


def mean_bias(kernel: Energy, dim: int) -> float:
    """The mean of the approximation's error over N(0, I)."""
    radii = torch.linspace(0, dim**0.5 + 10, 4001, dtype=torch.float64)
    density = torch.from_numpy(chi.pdf(radii.numpy(), dim))
    return torch.trapezoid((xi(radii, dim, kernel=kernel) - xi(radii, dim)) * density, radii).item()


def measure(distance: Callable[[Tensor], Tensor], batch: Tensor) -> dict[str, float | None]:
    batch = batch.clone().requires_grad_()
    seconds = []
    gradients: list[Tensor] = []
    for _ in range(REPEATS):
        began = time.process_time()
        gradients += torch.autograd.grad(distance(batch), batch)
        seconds.append(time.process_time() - began)
    stacked = torch.stack(gradients).double()
    variance = stacked.var(0).sum()
    # The mean of a few noisy gradients is longer than the true gradient, by this much.
    signal = stacked.mean(0).square().sum() - variance / REPEATS
    noise = (variance / signal).sqrt().item()
    # Listing each point twice is the same measure, but gives another bandwidth.
    doubled = (
        None
        if noise
        else (distance(batch.double().repeat(2, 1)) / distance(batch.double())).item() - 1
    )
    return {"milliseconds": 1000 * min(seconds), "noise": noise, "doubling": doubled}
