"""The trace: the test error, the latent distances and the mean training losses, by epoch."""

import math

import torch
from torch import Tensor

from rsvae.distances import Energy, cramer_wold, radon_sobolev, sliced_wasserstein, xi
from rsvae.models.model import Model, to_unit_range

Row = dict[str, float]
METRICS = ("reconstruction", "rs", "rs_paper", "sw", "cw")
# The first columns of trace.csv. The losses follow them.
COLUMNS = ("epoch", *METRICS, "seconds")


class Means:
    """The mean of each named loss over an epoch's steps.

    A loss's sum and count are one tensor that is updated in place, so a CUDA graph can run `add`.
    """

    def __init__(self, device: torch.device) -> None:
        self.totals: dict[str, Tensor] = {}
        self.one = torch.ones((), device=device)

    def add(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            if name not in self.totals:
                self.totals[name] = self.one.new_zeros(2, dtype=torch.float64)
            self.totals[name] += torch.stack([value, self.one])

    def reset(self) -> None:
        for total in self.totals.values():
            total.zero_()

    def means(self) -> Row:
        return {name: total / count for name, (total, count) in self.state().items() if count}

    def state(self) -> dict[str, list[float]]:
        return {name: total.tolist() for name, total in self.totals.items()}

    def load_state(self, state: dict[str, list[float]]) -> None:
        self.totals = {k: self.one.new_tensor(v, dtype=torch.float64) for k, v in state.items()}


def is_traced(epoch: float) -> bool:
    """Returns whether this epoch is measured. The paper measures the first and every fifth."""
    return epoch == 1 or epoch % 5 == 0


def measure(model: Model, images: Tensor, seed: int, labels: Tensor | None = None) -> Row:
    """Returns the images' mean squared error and the distances from their latents to N(0, I).

    All the images form one sample. A stochastic encoder gets zero noise for the error, and noise
    from `seed` for the distances. A model without an encoder gives an empty row.
    """
    if model.encoder is None:
        return {}
    generator = torch.Generator().manual_seed(seed)
    latents, size = model.encode(images, labels=labels), model.batch_size
    errors = latents.new_empty(math.ceil(len(images) / size))
    for number in range(len(errors)):
        part = slice(number * size, (number + 1) * size)
        decoded = model.decode(latents[part], labels=None if labels is None else labels[part])
        errors[number] = decoded.sub_(to_unit_range(images[part].to(model.device))).square_().sum()
    if model.encoder.noise_dim:
        latents = model.encode(images, labels=labels, generator=generator)
    exact = radon_sobolev(latents).item()
    # The paper's equation 20 approximates only ξ, the distance from one point to N(0, I).
    radii, dim = latents.double().norm(dim=1), model.latent_dim
    bias = (xi(radii, dim, kernel=Energy(normal="paper")) - xi(radii, dim)).mean().item()
    return {
        "reconstruction": errors.double().sum().item() / len(images),
        "rs": exact,
        "rs_paper": exact + bias,
        "sw": sliced_wasserstein(latents, generator=generator).item(),
        "cw": cramer_wold(latents).item(),
    }
