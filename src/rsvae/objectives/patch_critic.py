"""The term on images as a small critic, which scores each place of an image by its surroundings."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.patches import COMPARED_IMAGES, Patches, patch_distance


class PatchCritic(Patches):
    """With the non-saturating loss and, if `patch_weight` is set, the patches' distance too."""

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
        self.critic.to(memory_format=torch.channels_last)

    def image_term(self, generated: Tensor, real: Tensor) -> Tensor:
        doubt = functional.softplus(-self.critic(generated).float()).mean()
        term = self.settings.image_weight * doubt
        if self.settings.patch_weight:
            return term + self.settings.patch_weight * patch_distance(generated, real)
        return term

    def critic_loss(self, images: Tensor) -> Tensor:
        real = images[:COMPARED_IMAGES]
        with torch.no_grad():
            generated = self.generated(real)
        return critics.logistic_loss(*critics.judge(self.critic, real, generated))
