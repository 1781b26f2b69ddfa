"""The bias, time and gradient noise of each latent distance, by dimension."""

import time
from collections.abc import Callable
from functools import partial

import pandas as pd
import torch
from scipy.stats import chi
from torch import Tensor

from rsvae.distances import Energy, Sobolev, cramer_wold, mmd, radon_sobolev, sliced_wasserstein, xi
from rsvae.util import runtime

Distance = Callable[[Tensor], Tensor]

DIMENSIONS = (2, 4, 8, 16, 32, 64, 128, 256)
POINTS, SCALE, REPEATS = 469, 1.2, 10
APPROXIMATIONS = {"rs": Energy(normal="paper"), "rs_coarse": Energy(normal="coarse")}
# Each distance is named after the model that uses it.
DISTANCES: dict[str, Distance] = {
    "rs_exact": radon_sobolev,
    **{name: partial(radon_sobolev, kernel=kernel) for name, kernel in APPROXIMATIONS.items()},
    "rs_h1": partial(radon_sobolev, kernel=Sobolev()),
    "cw": cramer_wold,
    "sw": sliced_wasserstein,
    "wae_mmd": mmd,
}


def run() -> pd.DataFrame:
    runtime.prepare("cpu")
    torch.manual_seed(0)
    batches = {dim: SCALE * torch.randn(POINTS, dim) for dim in DIMENSIONS}
    cells = [(name, dim) for dim in DIMENSIONS for name in DISTANCES]
    measured = measure([(DISTANCES[name], batches[dim]) for name, dim in cells])
    method, rows = {"points": POINTS, "scale": SCALE, "repeats": REPEATS}, []
    for (name, dim), costs in zip(cells, measured, strict=True):
        bias = mean_bias(APPROXIMATIONS[name], dim) if name in APPROXIMATIONS else None
        rows.append({"distance": name, "dim": dim, **method, "bias": bias, **costs})
    return pd.DataFrame(rows)


def mean_bias(kernel: Energy, dim: int) -> float:
    """Returns the mean error of the kernel's approximation to ξ, over points from N(0, I)."""
    radii = torch.linspace(0, dim**0.5 + 10, 4001, dtype=torch.float64)
    density = torch.from_numpy(chi.pdf(radii.numpy(), dim))
    return torch.trapezoid((xi(radii, dim, kernel=kernel) - xi(radii, dim)) * density, radii).item()


def measure(cases: list[tuple[Distance, Tensor]]) -> list[dict[str, float | None]]:
    """Returns the time, noise and doubling of each (distance, batch).

    The repeats are interleaved, so that a burst of load cannot slow all repeats of one case.
    """
    rounds = [[_timed_gradient(*case) for case in cases] for _ in range(REPEATS)]
    return [
        {"milliseconds": 1000 * min(seconds for seconds, _ in calls)}
        | _noise_and_doubling(distance, batch, [gradient for _, gradient in calls])
        for (distance, batch), *calls in zip(cases, *rounds, strict=True)
    ]


def _timed_gradient(distance: Distance, batch: Tensor) -> tuple[float, Tensor]:
    batch = batch.clone().requires_grad_()
    start = time.process_time()
    (gradient,) = torch.autograd.grad(distance(batch), batch)
    return time.process_time() - start, gradient


def _noise_and_doubling(
    distance: Distance, batch: Tensor, gradients: list[Tensor]
) -> dict[str, float | None]:
    """Returns the gradient's noise-to-signal ratio and, without noise, the effect of doubling.

    Doubling lists each point twice. The distribution stays the same, so a true distance does too.
    """
    stacked = torch.stack(gradients).double()
    variance = stacked.var(0).sum()
    # Noise adds variance / REPEATS to the squared norm of the mean gradient.
    signal = stacked.mean(0).square().sum() - variance / REPEATS
    noise = (variance / signal).sqrt().item()
    doubled = None
    if not noise:
        doubled = (distance(batch.double().repeat(2, 1)) / distance(batch.double())).item() - 1
    return {"noise": noise, "doubling": doubled}
