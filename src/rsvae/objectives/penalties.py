"""The Radon-Sobolev family as penalties: the options of a config, turned into a kernel."""

from typing import Any

from torch import Tensor

from rsvae.distances import Energy, Sobolev, radon_sobolev


def energy(codes: Tensor, *, unbiased: bool, **options: Any) -> Tensor:
    return radon_sobolev(codes, kernel=Energy(**options), unbiased=unbiased)


def sobolev(codes: Tensor, *, unbiased: bool, **options: Any) -> Tensor:
    return radon_sobolev(codes, kernel=Sobolev(**options), unbiased=unbiased)
