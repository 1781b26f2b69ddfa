"""The kinds of encoder: a network's trunk, with a last layer that gives the code."""

import torch
from torch import Tensor, nn

from rsvae.models.layers import glorot, perceptron
from rsvae.models.linear import Linear

NOISE_DIM = 32


class Encoder(nn.Module):
    """Deterministic: z = e(x). The random encoders below return their centre without noise."""

    def __init__(self, trunk: nn.Module, head: nn.Module, noise_dim: int = 0) -> None:
        super().__init__()
        self.trunk, self.head, self.noise_dim = trunk, head, noise_dim

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        codes: Tensor = self.head(self.trunk(images))
        return codes

    def draw(self, images: Tensor) -> Tensor:
        """Codes drawn from Q(Z | X)."""
        codes: Tensor = self(images, torch.randn(len(images), self.noise_dim, device=images.device))
        return codes


class GaussianEncoder(Encoder):
    """z = m(x) + s(x) ε."""

    def moments(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log of the variance."""
        mean, log_variance = self.head(self.trunk(images)).float().chunk(2, dim=1)
        return mean, log_variance

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        mean, log_variance = self.moments(images)
        return mean if noise is None else mean + (log_variance / 2).exp() * noise


class ImplicitEncoder(Encoder):
    """z = e(x, ε), with the noise entering one hidden layer before the code."""

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        noise = images.new_zeros(len(images), self.noise_dim) if noise is None else noise
        codes: Tensor = self.head(torch.cat([self.trunk(images), noise], dim=1))
        return codes


def new_encoder(kind: str, trunk: nn.Module, features: int, latent_dim: int) -> Encoder | None:
    if kind == "none":
        return None
    if kind == "deterministic":
        encoder = Encoder(trunk, Linear(features, latent_dim))
    elif kind == "gaussian":
        encoder = GaussianEncoder(trunk, Linear(features, 2 * latent_dim), latent_dim)
    else:
        layers = *perceptron(features + NOISE_DIM, 200), Linear(200, latent_dim)
        encoder = ImplicitEncoder(trunk, nn.Sequential(*layers), NOISE_DIM)
    glorot(encoder.head)
    return encoder
