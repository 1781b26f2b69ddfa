"""What the training loop needs from an objective."""

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.model import Model


class Objective(nn.Module):
    """The model minimises `loss`. If there is a critic, it minimises `critic_loss` in turn."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.critic: nn.Module | None = None

    def begin_epoch(self, epoch: int) -> None:
        """For what changes as training goes. Epochs are counted from 1."""

    def loss(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def critic_loss(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def codes(self, images: Tensor) -> Tensor:
        """One draw from Q(Z | X) for each image."""
        assert self.model.encoder is not None
        return self.model.encoder.draw(images).float()

    def logits(self, codes: Tensor) -> Tensor:
        logits: Tensor = self.model.decoder(codes)
        return logits.float()

    def prior(self, images: Tensor) -> Tensor:
        """One draw from N(0, I) for each image."""
        return torch.randn(len(images), self.model.latent_dim, device=images.device)

    def generated(self, images: Tensor) -> Tensor:
        return self.logits(self.prior(images)).sigmoid()
