"""The dense networks of Turinici (2021), appendix B."""

import math

from torch import nn

from rsvae.models.layers import perceptron
from rsvae.models.linear import Linear
from rsvae.util.sizes import Shape


def dense(shape: Shape, latent_dim: int) -> tuple[nn.Module, nn.Module]:
    """For MNIST, 784-200-200-200 and back."""
    pixels = math.prod(shape)
    encoder = nn.Sequential(nn.Flatten(), *perceptron(pixels, 200, 200, 200))
    decoder = nn.Sequential(
        *perceptron(latent_dim, 200, 200, 200), Linear(200, pixels), nn.Unflatten(1, shape)
    )
    return encoder, decoder
