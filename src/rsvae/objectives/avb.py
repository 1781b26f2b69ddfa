"""Adversarial variational Bayes (Mescheder et al., 2017): equation 10 of the cookbook report."""

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.layers import perceptron
from rsvae.models.linear import Linear
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.costs import cost_of
from rsvae.objectives.objective import Objective
from rsvae.objectives.softplus import Softplus

WIDTH = 256


class RatioCritic(nn.Module):
    """f(x)·g(z) + T(x) + T(z) + |z|²/2, which learns log q(z | x) − log p(z).

    The last term is −log p(z) up to a constant, so only log q is left to learn.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.of_images = critics.image_critic(model, WIDTH + 1)
        self.of_codes = nn.Sequential(
            *perceptron(model.latent_dim, WIDTH, WIDTH, activation=Softplus),
            Linear(WIDTH, WIDTH + 1),
        )

    def forward(self, images: Tensor, codes: Tensor) -> Tensor:
        """Codes have shape (..., n, latent_dim), so that several draws share one pass of images."""
        f, g = self.of_images(images).float(), self.of_codes(codes).float()
        product = (f[..., 1:] * g[..., 1:]).sum(-1)
        ratio: Tensor = product + f[..., 0] + g[..., 0] + codes.square().sum(-1) / 2
        return ratio


class Avb(Objective):
    """The VAE's bound, with a critic's estimate in place of the KL term."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.cost = cost_of(settings)
        self.critic = RatioCritic(model)

    def loss(self, images: Tensor) -> Tensor:
        codes = self.codes(images)
        divergence: Tensor = self.critic(images, codes).mean()
        cost = self.cost(self.logits(codes), images)
        return self.settings.cost_weight * cost + self.settings.weight * divergence

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            codes = torch.stack([self.codes(images), self.prior(images)])
        return critics.logistic_loss(*self.critic(images, codes))
