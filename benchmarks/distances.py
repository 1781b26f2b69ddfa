"""Times each distance with its gradient, without `runtime.prepare`, as in a user's own loop."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product

import torch
from torch import Tensor, nn

from benchmarks.peers import DEVICE
from benchmarks.timing import Work, report_ratio, time_in_turns
from rsvae.distances import Energy, RadonSobolevLoss, radon_sobolev, sigreg, sliced_wasserstein

Distance = Callable[[Tensor], Tensor]


def geomloss_energy(x: Tensor) -> Tensor:
    from geomloss import SamplesLoss

    loss: Tensor = SamplesLoss("energy", backend="tensorized")(x, torch.randn_like(x))
    return loss.mean() if loss.ndim else loss


def pot_sliced(x: Tensor) -> Tensor:
    import ot

    root: Tensor = ot.sliced_wasserstein_distance(x, torch.randn_like(x), n_projections=1000)
    return root**2


def lightly_sigreg(x: Tensor) -> Tensor:
    loss: Tensor = _lightly_module()(x)
    return loss


@cache
def _lightly_module() -> nn.Module:
    from lightly.loss import SIGReg

    module: nn.Module = SIGReg(num_vectors=1024).to(DEVICE)
    return module


def mean_sigreg(x: Tensor) -> Tensor:
    return sigreg(x, directions=1024).mean()


def one_by_one(x: Tensor) -> Tensor:
    return torch.stack([radon_sobolev(sample) for sample in x]).mean()


def with_gradient(distance: Distance, shape: tuple[int, ...]) -> Work:
    x = torch.randn(shape, device=DEVICE, requires_grad=True)
    distance(x).backward()
    return lambda: distance(x).backward()


def seconds(shape: tuple[int, ...], *distances: Distance, repeats: int) -> list[float]:
    set_ups = (partial(with_gradient, distance, shape) for distance in distances)
    return [time for time, _ in time_in_turns(*set_ups, rounds=7, repeats=repeats)]


def label(work: str, shape: tuple[int, ...]) -> str:
    return f"{work}, {'×'.join(map(str, shape))}"


def run_on_gpu() -> None:
    """Times the plain path and the Triton kernel against both peers."""
    ours = {"Exact RS": RadonSobolevLoss(), "Exact RS, fused": RadonSobolevLoss(Energy(fused=True))}
    peers = {"geomloss energy": geomloss_energy, "lightly's SIGReg": lightly_sigreg}
    for shape in (469, 8), (391, 64), (4, 256, 128), (4, 512, 512), (4096, 64), (16384, 64):
        both: dict[str, Distance] = {**ours, **peers}
        times = dict(zip(both, seconds(shape, *both.values(), repeats=20), strict=True))
        for work, peer in product(ours, peers):
            report_ratio(label(work, shape), times[work], peer, times[peer])


def run() -> None:
    exact, loss = "Exact RS to N(0, I)", RadonSobolevLoss()
    for shape, repeats in ((469, 8), 50), ((391, 64), 50), ((4096, 64), 1):
        ours, peer = seconds(shape, radon_sobolev, geomloss_energy, repeats=repeats)
        report_ratio(label(exact, shape), ours, "geomloss energy", peer)

    ours, peer = seconds((469, 8), sliced_wasserstein, pot_sliced, repeats=5)
    report_ratio(label("SW, 1000 directions", (469, 8)), ours, "POT", peer)

    for views in (4, 256, 128), (4, 512, 512):
        ours, our_sigreg, peer = seconds(views, loss, mean_sigreg, lightly_sigreg, repeats=1)
        report_ratio(label(exact, views), ours, "lightly's SIGReg, 1024 directions", peer)
        report_ratio(label("SIGReg, 1024 directions", views), our_sigreg, "lightly's", peer)

    for batch, repeats in ((64, 32, 8), 10), ((4, 256, 128), 20), ((4, 512, 512), 5):
        ours, peer = seconds(batch, loss, one_by_one, repeats=repeats)
        report_ratio(label(exact, batch), ours, "a loop over the samples", peer)
