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


def with_gradient(distance, x, *others):
    x = x.detach().requires_grad_()
    value = distance(x, *others)
    return value.detach(), torch.autograd.grad(value.sum(), x)[0]


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)
