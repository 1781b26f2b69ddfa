"""Penalised transport with a critic of the codes: equation 8 of the cookbook report."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.config.settings import Settings
from rsvae.models.layers import perceptron
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.transport import Transport


class Adversarial(Transport):
    """The critic has four layers of 512, as in Tolstikhin et al. (2018)."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        layers = perceptron(model.latent_dim, 512, 512, 512, 512)
        self.critic = nn.Sequential(*layers, nn.Linear(512, 1))

    def penalty(self, codes: Tensor) -> Tensor:
        """The non-saturating stand-in for D_GAN."""
        return functional.softplus(-self.critic(codes).float()).mean()

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            codes = self.codes(images)
        return critics.logistic_loss(*critics.judge(self.critic, self.prior(images), codes))
