"""The three kinds of encoder. Each is a network's trunk plus a head that outputs the latent."""

import torch
from torch import Tensor, nn

from rsvae.models.conditional import call

# The size of the implicit encoder's noise input.
NOISE_DIM = 32


class Encoder(nn.Module):
    """The deterministic encoder z = e(x). Its stochastic subclasses use zero for missing noise.

    Only the encoder of a conditional model takes `labels`.
    """

    def __init__(self, trunk: nn.Module, head: nn.Module, noise_dim: int = 0) -> None:
        super().__init__()
        self.trunk, self.head, self.noise_dim = trunk, head, noise_dim

    def forward(
        self, images: Tensor, noise: Tensor | None = None, labels: Tensor | None = None
    ) -> Tensor:
        latents: Tensor = self.head(call(self.trunk, images, labels))
        return latents

    def draw(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        """Samples one latent for each image from Q(Z | X)."""
        noise = torch.randn(len(images), self.noise_dim, device=images.device)
        latents: Tensor = self(images, noise, labels)
        return latents


class GaussianEncoder(Encoder):
    """The VAE's encoder z = mean(x) + std(x) ε."""

    def moments(self, images: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the mean and the log-variance, each of shape (n, latent_dim)."""
        mean, log_variance = self.head(call(self.trunk, images, labels)).float().chunk(2, dim=1)
        return mean, log_variance

    def forward(
        self, images: Tensor, noise: Tensor | None = None, labels: Tensor | None = None
    ) -> Tensor:
        mean, log_variance = self.moments(images, labels)
        return mean if noise is None else mean + (log_variance / 2).exp() * noise


class ImplicitEncoder(Encoder):
    """The encoder z = e(x, ε), whose head takes the noise as a second input."""

    def forward(
        self, images: Tensor, noise: Tensor | None = None, labels: Tensor | None = None
    ) -> Tensor:
        noise = images.new_zeros(len(images), self.noise_dim) if noise is None else noise
        latents: Tensor = self.head(torch.cat([call(self.trunk, images, labels), noise], dim=1))
        return latents


def new_encoder(kind: str, trunk: nn.Module, features: int, latent_dim: int) -> Encoder:
    """Returns an encoder of that `kind`, on a trunk that outputs `features` values."""
    if kind == "deterministic":
        return Encoder(trunk, nn.Linear(features, latent_dim))
    if kind == "gaussian":
        return GaussianEncoder(trunk, nn.Linear(features, 2 * latent_dim), latent_dim)
    head = nn.Linear(features + NOISE_DIM, 200), nn.ReLU(inplace=True), nn.Linear(200, latent_dim)
    return ImplicitEncoder(trunk, nn.Sequential(*head), NOISE_DIM)
