"""The Radon-Sobolev distances as penalties, with a kernel built from the config's options."""

from typing import Any

from torch import Tensor

from rsvae.distances import Energy, Sobolev, radon_sobolev


def energy(latents: Tensor, *, unbiased: bool, **options: Any) -> Tensor:
    """Returns the distance to N(0, I) with the kernel `Energy(**options)`, as in the paper."""
    return radon_sobolev(latents, kernel=Energy(**options), unbiased=unbiased)


def sobolev(latents: Tensor, *, unbiased: bool, **options: Any) -> Tensor:
    """Returns the distance to N(0, I) with the kernel `Sobolev(**options)`."""
    return radon_sobolev(latents, kernel=Sobolev(**options), unbiased=unbiased)
