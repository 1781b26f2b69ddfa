"""The paper's loss: algorithm A1 of Turinici (2021), and equation 7 of the cookbook report."""

import torch
from torch import Tensor

from rsvae.accel.cuda_graphs import SideStreams
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives.objective import Objective
from rsvae.util.errors import InputError
from rsvae.util.loading import load

_STREAMS = SideStreams()


class Transport(Objective):
    """Reconstruction error plus λ times a distance from the batch's latents to N(0, I)."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.distance = load(settings.penalty.entry.code)

    def loss(self, images: Tensor) -> Tensor:
        latents, weight = self.codes(images), self.settings.weight
        if not weight:
            return self.reconstruction_loss(latents, images)
        if not self.settings.cost_weight:
            return weight * self.penalty(latents)
        if SideStreams.enabled:
            return self._loss_in_cuda_graph(latents, images)

        reconstruction = self.reconstruction_loss(latents, images)
        distance = self.penalty(latents)
        return reconstruction + weight * distance

    def penalty(self, latents: Tensor) -> Tensor:
        """Returns the distance from the latents (n, latent_dim) to N(0, I), in float32."""
        penalty = self.settings.penalty
        with torch.autocast(latents.device.type, enabled=False):
            value = self.distance(latents, **penalty.options)
        lost_gradient = latents.requires_grad and not getattr(value, "requires_grad", False)
        if not isinstance(value, Tensor) or value.ndim or lost_gradient:
            raise InputError(f"{penalty.name} must return one number, as a tensor with a gradient")
        return value

    def _loss_in_cuda_graph(self, latents: Tensor, images: Tensor) -> Tensor:
        """Returns the same sum as `loss`, with its two terms computed in parallel."""
        reconstruction, weighted_distance = _STREAMS.run(
            lambda: self.reconstruction_loss(latents, images),
            lambda: self.settings.weight * self.penalty(latents),
        )
        return reconstruction + weighted_distance
