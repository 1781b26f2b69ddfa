"""WAE-GAN and AAE, whose penalty is a critic of the latents: equation 8 of the cookbook report."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.layers import use_fast_linear
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.transport import Transport


class Adversarial(Transport):
    """`Transport` with a critic of four 512-unit layers, as in Tolstikhin et al. (2018)."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        hidden: list[nn.Module] = []
        for inputs in (model.latent_dim, 512, 512, 512):
            hidden += [use_fast_linear(nn.Linear(inputs, 512)), nn.ReLU(inplace=True)]
        self.critic = nn.Sequential(*hidden, nn.Linear(512, 1))

    def penalty(self, latents: Tensor) -> Tensor:
        """Returns the non-saturating GAN loss of the latents."""
        return functional.softplus(-self.critic(latents).float()).mean()

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            latents = self.codes(images)
        return critics.logistic_loss(*critics.on_both(self.critic, self.prior(images), latents))
