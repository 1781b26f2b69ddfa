"""Adversarial variational Bayes (Mescheder et al., 2017): equation 10 of the cookbook report."""

import torch
from torch import Tensor, nn

from rsvae.accel.layers import Softplus, use_fast_linear
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.objective import Objective

WIDTH = 256


class RatioCritic(nn.Module):
    """Estimates log q(z | x) − log p(z) as f(x)·g(z) + f₀(x) + g₀(z) + |z|²/2.

    The last term is −log p(z) up to a constant, so the networks only have to learn log q.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        # Checkpoints store the two networks under these names.
        self.of_images = critics.image_critic(model, WIDTH + 1)
        self.of_codes = nn.Sequential(
            nn.Linear(model.latent_dim, WIDTH), Softplus(),
            nn.Linear(WIDTH, WIDTH), Softplus(),
            nn.Linear(WIDTH, WIDTH + 1),
        )  # fmt: skip

    def forward(self, images: Tensor, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        """Returns log-ratios (..., n) for n images and latents of shape (..., n, latent_dim)."""
        f, g = self.of_images(images, labels).float(), self.of_codes(latents).float()
        dot = (f[..., 1:] * g[..., 1:]).sum(-1)
        log_ratio: Tensor = dot + f[..., 0] + g[..., 0] + latents.square().sum(-1) / 2
        return log_ratio


class Avb(Objective):
    """The VAE's loss, with a critic's estimate in place of the KL divergence."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.critic = use_fast_linear(RatioCritic(model))

    def loss(self, images: Tensor) -> Tensor:
        latents = self.codes(images)
        divergence: Tensor = self.critic(images, latents, self.condition(images)).mean()
        reconstruction = self.log("reconstruction", self.reconstruction_loss(latents, images))
        return reconstruction + self.log("kl", self.settings.weight * divergence)

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            latents = torch.stack([self.codes(images), self.prior(images)])
        return critics.logistic_loss(*self.critic(images, latents, self.condition(images)))
