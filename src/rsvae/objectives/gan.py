"""The generative adversarial network (Goodfellow et al., 2014): equation 3 of the report."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.objective import Objective


class Gan(Objective):
    """The decoder as generator, with the non-saturating loss."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.critic = critics.image_critic(model)
        # Left free, the critic wins at once and every code moves to its one favourite image.
        # Spectral normalisation (Miyato et al., 2018) bounds its slope.
        for layer in list(self.critic.modules()):
            # A weight that is computed, and so is no parameter, is normalised already.
            if isinstance(layer, nn.Linear | nn.Conv2d) and "weight" in layer._parameters:
                nn.utils.parametrizations.spectral_norm(layer)

    def loss(self, images: Tensor) -> Tensor:
        return functional.softplus(-self.critic(self.generated(images)).float()).mean()

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            generated = self.generated(images)
        return critics.logistic_loss(*critics.judge(self.critic, images, generated))
