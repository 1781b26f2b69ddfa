"""Error and latent distances on the test images, as training goes."""

import torch
from torch import Tensor

from rsvae.distances import Energy, cramer_wold, radon_sobolev, sliced_wasserstein, xi
from rsvae.models.model import Model, to_unit_range
from rsvae.util.sizes import MAX_TEST_IMAGES

Row = dict[str, float]
COLUMNS = ("epoch", "reconstruction", "rs", "rs_paper", "sw", "cw", "seconds")


def is_traced(epoch: float) -> bool:
    return epoch == 1 or epoch % 5 == 0


def measure(model: Model, images: Tensor, seed: int) -> Row:
    """The test images count as one sample. A model without an encoder has nothing to measure.

    The error is that of a random encoder's centre, and the distances are those of its draws.
    """
    if model.encoder is None:
        return {}
    images, generator = images[:MAX_TEST_IMAGES], torch.Generator().manual_seed(seed)
    codes = model.encode(images)
    batches = zip(codes.split(model.batch_size), images.split(model.batch_size), strict=True)
    errors = [model.decode(z).sub_(to_unit_range(x)).square_().sum() for z, x in batches]
    if model.encoder.noise_dim:
        codes = model.encode(images, generator=generator)
    exact = radon_sobolev(codes).item()
    # Equation 20 differs from the exact distance only in each point's own term.
    radii, dim = codes.double().norm(dim=1), model.latent_dim
    bias = (xi(radii, dim, kernel=Energy(normal="paper")) - xi(radii, dim)).mean().item()
    return {
        "reconstruction": torch.stack(errors).double().sum().item() / len(images),
        "rs": exact,
        "rs_paper": exact + bias,
        "sw": sliced_wasserstein(codes, generator=generator).item(),
        "cw": cramer_wold(codes).item(),
    }
