"""Every distance as a function of one or two samples, for the tests in tests/distances."""

from functools import partial

import torch

from rsvae.distances import (
    Energy,
    Sobolev,
    cramer_wold,
    mmd,
    radon_sobolev,
    sigreg,
    sliced_wasserstein,
)


def seeded(distance, **options):
    return lambda *samples: distance(*samples, generator=torch.manual_seed(0), **options)


BETWEEN = {
    "energy": radon_sobolev,
    "beta_0.3": partial(radon_sobolev, kernel=Energy(0.3)),
    "beta_1.5": partial(radon_sobolev, kernel=Energy(1.5)),
    "h1": partial(radon_sobolev, kernel=Sobolev()),
    "rough": partial(radon_sobolev, kernel=Sobolev(1.1, 2)),
    "unbiased": partial(radon_sobolev, unbiased=True),
    "sw": seeded(sliced_wasserstein, directions=20),
    "mmd": seeded(mmd),
}
TO_NORMAL = BETWEEN | {
    "paper": partial(radon_sobolev, kernel=Energy(normal="paper")),
    "coarse": partial(radon_sobolev, kernel=Energy(normal="coarse")),
    "cw": cramer_wold,
    "sigreg": seeded(sigreg, directions=20),
}

AWKWARD = {
    "far": lambda: torch.randn(600, 8) + 1e4,
    "clusters": lambda: 1e-3 * torch.randn(600, 8) + 100 * torch.randn(3, 8).repeat(200, 1),
    "near_duplicates": lambda: torch.randn(300, 8).repeat(2, 1) + 1e-5 * torch.randn(600, 8),
    "tiny": lambda: 1e-25 * torch.randn(100, 8),
}


def pretend(monkeypatch, device):
    """Makes CPU tensors take the code paths of "cuda" or "mps"."""
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(torch.Tensor, f"is_{device}", True, raising=False)


def with_gradient(distance, x, *others):
    x = x.detach().requires_grad_()
    value = distance(x, *others)
    return value.detach(), torch.autograd.grad(value.sum(), x)[0]


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)
