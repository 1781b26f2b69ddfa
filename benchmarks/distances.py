"""Value plus gradient, as in a user's own loop: the process is not set up in any way."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import Work, race, report_ratio
from rsvae.distances import radon_sobolev, sliced_wasserstein


def geomloss_energy(x: Tensor) -> Tensor:
    from geomloss import SamplesLoss

    loss: Tensor = SamplesLoss("energy", backend="tensorized")(x, torch.randn_like(x))
    return loss


def pot_sliced(x: Tensor) -> Tensor:
    import ot

    root: Tensor = ot.sliced_wasserstein_distance(x, torch.randn_like(x), n_projections=1000)
    return root**2


def with_gradient(distance: Callable[[Tensor], Tensor], count: int, dim: int) -> Work:
    x = torch.randn(count, dim, requires_grad=True)
    distance(x).backward()
    return lambda: distance(x).backward()


def run() -> None:
    exact = ("Exact RS to N(0, I)", radon_sobolev, "geomloss energy", geomloss_energy)
    sliced = ("SW, 1000 directions", sliced_wasserstein, "POT", pot_sliced)
    for (name, ours, peer, theirs), count, dim, repeats in (
        (exact, 469, 8, 50),
        (exact, 391, 64, 50),
        (exact, 4096, 64, 1),
        (sliced, 469, 8, 5),
    ):
        rivals = (partial(with_gradient, distance, count, dim) for distance in (ours, theirs))
        (fast, _), (slow, _) = race(*rivals, rounds=7, repeats=repeats)
        report_ratio(f"{name}, {count}×{dim}", fast, peer, slow)
