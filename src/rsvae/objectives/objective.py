"""The base class of all training objectives."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.conditional import call
from rsvae.models.model import Model
from rsvae.objectives.costs import cost_of
from rsvae.util.errors import InputError
from rsvae.util.loading import load


class Objective(nn.Module):
    """A training loss: the model minimises `loss`, and a `critic`, if set, `critic_loss`.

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

    def begin_step(self, labels: Tensor | None) -> None:
        """Sets `labels`, and forgets the terms that the previous step logged."""
        self.terms.clear()
        if labels is not None:
            self.labels = labels

    def loss(self, images: Tensor) -> Tensor:
        """Returns the model's loss on a batch, as a scalar."""
        raise NotImplementedError

    def critic_loss(self, images: Tensor) -> Tensor:
        """Returns the critic's loss on a batch, as a scalar."""
        raise NotImplementedError

    def log(self, name: str, value: Tensor) -> Tensor:
        """Records the scalar `value` in the trace's column for `name`, and returns it unchanged."""
        if not isinstance(value, Tensor) or value.ndim:
            raise InputError(f"the term {name!r} must be a tensor with one number: log its mean")
        self.terms[f"loss_{name}"] = value.detach()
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


class _WithoutEpochs(Settings):
    """Hides `epochs`, since a run with more epochs continues from this run's checkpoint."""

    def __getattribute__(self, name: str) -> Any:
        if name == "epochs":
            raise InputError(
                "an objective cannot read settings.epochs, since a run can be continued for more "
                "epochs: pass the length of your schedule as an option of the objective"
            )
        return super().__getattribute__(name)


def new_objective(model: Model, settings: Settings) -> Objective:
    """Returns the objective that the settings name, which may be a class of the user's."""
    kind, part = load(settings.objective_code), settings.objective
    if not (isinstance(kind, type) and issubclass(kind, Objective)):
        raise InputError(f"{part.name} must be a subclass of rsvae.objectives.Objective")
    try:
        inspect.signature(kind).bind(model, settings, **part.options)
    except TypeError as error:
        raise InputError(f"{part.name}: {error}. Options are arguments of its __init__") from None
    if part.is_user_function:
        settings = _WithoutEpochs.model_construct(**dict(settings))
    objective = kind(model, settings, **part.options)
    if settings.critic_steps > 1 and objective.critic is None:
        raise InputError(f"critic_steps must be 1, as {part.name} has no critic")
    return objective
