"""The base class of all training objectives."""

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.conditional import call
from rsvae.models.model import Model
from rsvae.objectives.costs import cost_of
from rsvae.util.errors import InputError


class Objective(nn.Module):
    """The model minimises `loss`. If a subclass sets `critic`, that minimises `critic_loss`.

    All methods take images of shape (n, channels, height, width) in [0, 1]. During a step,
    `labels` holds the batch's class numbers, with −1 for an unlabelled image. A subclass may take
    options from the config as further arguments of `__init__`, and have parameters of its own,
    which are trained with the model's.
    """

    labels: Tensor

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.critic: nn.Module | None = None
        self.terms: dict[str, Tensor] = {}
        if model.encoder is not None:
            self.cost = cost_of(settings)

    def begin_epoch(self, epoch: int) -> None:
        """Called before each epoch, counted from 1, for anything that changes during training."""

    def loss(self, images: Tensor) -> Tensor:
        """Returns the model's loss on a batch, as a scalar."""
        raise NotImplementedError

    def critic_loss(self, images: Tensor) -> Tensor:
        """Returns the critic's loss on a batch, as a scalar."""
        raise NotImplementedError

    def log(self, name: str, value: Tensor) -> Tensor:
        """Records a scalar for the trace's column `loss_NAME`, and returns it unchanged."""
        if not isinstance(value, Tensor) or value.ndim:
            raise InputError(f"the term {name!r} must be a tensor with one number: log its mean")
        self.terms[name] = value.detach()
        return value

    def condition(self, inputs: Tensor) -> Tensor | None:
        """Returns the batch's first `len(inputs)` labels if the model is conditional, else None."""
        return self.labels[: len(inputs)] if self.model.classes else None

    def codes(self, images: Tensor) -> Tensor:
        """Samples one latent for each image from the encoder, Q(Z | X)."""
        if self.model.encoder is None:
            raise InputError(f"{self.settings.objective.name} needs an encoder, got encoder: none")
        return self.model.encoder.draw(images, self.condition(images)).float()

    def prior(self, images: Tensor) -> Tensor:
        """Samples one latent for each image from N(0, I)."""
        return torch.randn(len(images), self.model.latent_dim, device=images.device)

    def logits(self, latents: Tensor) -> Tensor:
        """Returns the decoder's output for `latents`, before the sigmoid and in float32."""
        return call(self.model.decoder, latents, self.condition(latents)).float()

    def generated(self, images: Tensor) -> Tensor:
        """Returns as many new images as there are in the batch."""
        return self.logits(self.prior(images)).sigmoid()

    def reconstruction_loss(self, latents: Tensor, images: Tensor) -> Tensor:
        """Returns `cost_weight` times the mean cost of decoding the latents to the images."""
        return self.settings.cost_weight * self.cost(self.logits(latents), images)
