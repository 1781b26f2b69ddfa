"""`image_penalty: critic`: a small PatchGAN critic, which scores each region of an image."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.patches import COMPARED_IMAGES, Patches, patch_distance


class PatchCritic(Patches):
    """Adds the non-saturating GAN loss and, if `patch_weight` is set, the patch distance."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        width = settings.critic_width
        convolutions = [
            nn.Conv2d(model.shape[0], width, 4, stride=2, padding=1),
            nn.Conv2d(width, 2 * width, 4, stride=2, padding=1),
            nn.Conv2d(2 * width, width, 3, padding=1),
            nn.Conv2d(width, 1, 1),
        ]
        layers: list[nn.Module] = []
        for layer in convolutions:
            if settings.critic_norm == "spectral":
                spectral_norm(layer)
            layers += [layer, nn.LeakyReLU(0.2, inplace=True)]
        self.critic = nn.Sequential(*layers[:-1])

    def image_term(self, generated: Tensor, real: Tensor) -> Tensor:
        gan_loss = functional.softplus(-self.critic(generated).float()).mean()
        term = self.settings.image_weight * gan_loss
        if self.settings.patch_weight:
            return term + self.settings.patch_weight * patch_distance(generated, real)
        return term

    def critic_loss(self, images: Tensor) -> Tensor:
        real = images[:COMPARED_IMAGES]
        with torch.no_grad():
            generated = self.generated(real)
        return critics.logistic_loss(*critics.on_both(self.critic, real, generated))
