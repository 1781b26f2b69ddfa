"""The trace: the test error and the latent distances, measured during training."""

import torch
from torch import Tensor

from rsvae.distances import Energy, cramer_wold, radon_sobolev, sliced_wasserstein, xi
from rsvae.models.model import Model, to_unit_range
from rsvae.util.sizes import MAX_TEST_IMAGES

Row = dict[str, float]
COLUMNS = ("epoch", "reconstruction", "rs", "rs_paper", "sw", "cw", "seconds")


def is_traced(epoch: float) -> bool:
    """Returns whether this epoch is measured. The paper measures the first and every fifth."""
    return epoch == 1 or epoch % 5 == 0


def measure(model: Model, images: Tensor, seed: int) -> Row:
    """Returns the images' mean squared error and the distances from their latents to N(0, I).

    All the images form one sample. A stochastic encoder gets zero noise for the error, and noise
    from `seed` for the distances. A model without an encoder gives an empty row.
    """
    if model.encoder is None:
        return {}
    images, generator = images[:MAX_TEST_IMAGES], torch.Generator().manual_seed(seed)
    latents = model.encode(images)
    batches = zip(latents.split(model.batch_size), images.split(model.batch_size), strict=True)
    errors = [model.decode(z).sub_(to_unit_range(x)).square_().sum() for z, x in batches]
    if model.encoder.noise_dim:
        latents = model.encode(images, generator=generator)
    exact = radon_sobolev(latents).item()
    # The paper's equation 20 approximates only ξ, the distance from one point to N(0, I).
    radii, dim = latents.double().norm(dim=1), model.latent_dim
    bias = (xi(radii, dim, kernel=Energy(normal="paper")) - xi(radii, dim)).mean().item()
    return {
        "reconstruction": torch.stack(errors).double().sum().item() / len(images),
        "rs": exact,
        "rs_paper": exact + bias,
        "sw": sliced_wasserstein(latents, generator=generator).item(),
        "cw": cramer_wold(latents).item(),
    }
