"""The GAN (Goodfellow et al., 2014): equation 3 of the cookbook report."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.objective import Objective


class Gan(Objective):
    """Trains the decoder as the generator, with the non-saturating loss."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.critic = critics.image_critic(model)
        # Without spectral normalisation (Miyato et al., 2018), all samples collapse to one image.
        for layer in list(self.critic.modules()):
            # If the weight is not a parameter, the user's network already normalises it.
            has_plain_weight = "weight" in dict(layer.named_parameters(recurse=False))
            if has_plain_weight and isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
                nn.utils.parametrizations.spectral_norm(layer)

    def loss(self, images: Tensor) -> Tensor:
        logits = self.critic(self.generated(images), self.condition(images))
        return functional.softplus(-logits.float()).mean()

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            generated = self.generated(images)
        logits = critics.on_both(self.critic, images, generated, self.condition(images))
        return critics.logistic_loss(*logits)
