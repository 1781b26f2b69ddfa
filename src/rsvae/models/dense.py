"""The MNIST and Fashion-MNIST networks of Turinici (2021), appendix B."""

import math

from torch import nn

from rsvae.util.sizes import Shape


def dense(shape: Shape, latent_dim: int) -> tuple[nn.Module, nn.Module]:
    """Returns the encoder's trunk and the decoder for images of `shape` (channels, height, width).

    `Model` adds the encoder's last layer, from 200 to `latent_dim`, and the decoder's sigmoid.
    """
    pixels = math.prod(shape)
    trunk = nn.Sequential(
        nn.Flatten(),
        nn.Linear(pixels, 200), nn.ReLU(inplace=True),
        nn.Linear(200, 200), nn.ReLU(inplace=True),
        nn.Linear(200, 200), nn.ReLU(inplace=True),
    )  # fmt: skip
    decoder = nn.Sequential(
        nn.Linear(latent_dim, 200), nn.ReLU(inplace=True),
        nn.Linear(200, 200), nn.ReLU(inplace=True),
        nn.Linear(200, 200), nn.ReLU(inplace=True),
        nn.Linear(200, pixels),
        nn.Unflatten(1, shape),
    )  # fmt: skip
    return trunk, decoder
