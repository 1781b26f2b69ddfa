"""The base class of all training objectives."""

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.util.errors import InputError
from rsvae.util.loading import load


class Objective(nn.Module):
    """The model minimises `loss`. If a subclass sets `critic`, that minimises `critic_loss`.

    All methods take images of shape (n, channels, height, width) in [0, 1].
    """

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.critic: nn.Module | None = None
        if model.encoder is not None:
            self.cost_function = load(settings.cost_code)

    def begin_epoch(self, epoch: int) -> None:
        """Called before each epoch, counted from 1, for anything that changes during training."""

    def loss(self, images: Tensor) -> Tensor:
        """Returns the model's loss on a batch, as a scalar."""
        raise NotImplementedError

    def critic_loss(self, images: Tensor) -> Tensor:
        """Returns the critic's loss on a batch, as a scalar."""
        raise NotImplementedError

    def codes(self, images: Tensor) -> Tensor:
        """Samples one latent for each image from the encoder, Q(Z | X)."""
        assert self.model.encoder is not None
        return self.model.encoder.draw(images).float()

    def prior(self, images: Tensor) -> Tensor:
        """Samples one latent for each image from N(0, I)."""
        return torch.randn(len(images), self.model.latent_dim, device=images.device)

    def logits(self, latents: Tensor) -> Tensor:
        """Returns the decoder's output for `latents`, before the sigmoid and in float32."""
        logits: Tensor = self.model.decoder(latents)
        return logits.float()

    def generated(self, images: Tensor) -> Tensor:
        """Returns as many new images as there are in the batch."""
        return self.logits(self.prior(images)).sigmoid()

    def reconstruction_loss(self, latents: Tensor, images: Tensor) -> Tensor:
        """Returns `cost_weight` times the mean cost of decoding the latents to the images."""
        logits, cost = self.logits(latents), self.settings.cost
        if not cost.is_user_function:
            mean: Tensor = self.cost_function(logits, images, self.settings)
            return self.settings.cost_weight * mean
        costs = self.cost_function(logits.sigmoid(), images, **cost.options)
        if not isinstance(costs, Tensor) or costs.shape != (len(images),):
            raise InputError(f"{cost.name} must return a tensor with one cost for each image")
        return self.settings.cost_weight * costs.mean()
