"""The mean and covariance of a set's features, in pytorch-fid's file: an .npz of mu and sigma."""

import json
import math
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rsvae.util import files
from rsvae.util.errors import InputError

# The array in which rsvae notes how the file was made. pytorch-fid passes over it.
NOTES = "rsvae"


class Moments(NamedTuple):
    name: str
    mu: Tensor
    sigma: Tensor
    notes: dict[str, Any]
    """`images`, `size` and `features`, if rsvae wrote the file."""

    @classmethod
    def of(cls, name: str, features: Tensor, notes: dict[str, Any]) -> "Moments":
        return cls(name, features.double().mean(0), features.double().T.cov(), notes)

    def save(self, path: Path) -> None:
        arrays = {"mu": self.mu.numpy(), "sigma": self.sigma.numpy()}
        with files.replacing(path) as partial:
            np.savez(
                partial, allow_pickle=False, **arrays, **{NOTES: np.array(json.dumps(self.notes))}
            )

    def points(self) -> Tensor:
        """A set with this very mean and covariance, and so with the same Fréchet distances."""
        variances, directions = torch.linalg.eigh(self.sigma)
        if variances[0] < -1e-4 * variances[-1].abs():
            raise InputError(
                f"{self.name}: sigma has a negative eigenvalue, so it is no covariance"
            )
        steps: Tensor = (directions * variances.clamp(min=0).sqrt()).T
        return self.mu + torch.cat([steps, -steps]) * math.sqrt(len(steps) - 0.5)


def read(source: str) -> Moments | None:
    """None for any other kind of source."""
    path = Path(source).expanduser()
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return None
    try:
        with np.load(path) as arrays:
            if not {"mu", "sigma"} <= {*arrays}:
                return None
            mu, sigma = (torch.tensor(arrays[name].astype(float)) for name in ("mu", "sigma"))
            notes = dict(json.loads(str(arrays.get(NOTES, "{}"))))
    except (ValueError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is damaged, or does not hold numbers: {error}") from None
    if mu.ndim != 1 or not len(mu) or sigma.shape != (len(mu), len(mu)):
        shapes = f"{tuple(mu.shape)} and {tuple(sigma.shape)}"
        raise InputError(f"{source}: mu and sigma must have shapes (d,) and (d, d), not {shapes}")
    if not (mu.isfinite().all() and sigma.isfinite().all()):
        raise InputError(f"{source} holds NaN or infinite values")
    return Moments(source, mu, sigma, notes)
