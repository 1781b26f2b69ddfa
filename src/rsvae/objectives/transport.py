"""The paper's loss: algorithm A1 of Turinici (2021), and equation 7 of the cookbook report."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from rsvae.accel.cuda_graphs import SideStreams
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives.objective import Objective
from rsvae.util import runtime
from rsvae.util.errors import InputError
from rsvae.util.loading import load

_STREAMS = SideStreams()


class Transport(Objective):
    """Reconstruction error plus λ times a distance from the batch's latents to N(0, I)."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.distance = load(settings.penalty.entry.code)

    def loss(self, images: Tensor) -> Tensor:
        latents = self.codes(images)
        return self._with_label_term(self._paper_loss(latents, images), latents)

    def _paper_loss(self, latents: Tensor, images: Tensor) -> Tensor:
        weight = self.settings.weight
        if not weight:
            return self.log("reconstruction", self.reconstruction_loss(latents, images))
        if not self.settings.cost_weight:
            return self.log("penalty", weight * self.penalty(latents))

        # In a CUDA graph, the two terms are computed in parallel.
        reconstruction, weighted_distance = _STREAMS.run(
            lambda: self.reconstruction_loss(latents, images),
            lambda: weight * self.penalty(latents),
        )
        return self.log("reconstruction", reconstruction) + self.log("penalty", weighted_distance)

    def penalty(self, latents: Tensor) -> Tensor:
        """Returns the distance from the latents (n, latent_dim) to N(0, I), in float32."""
        penalty = self.settings.penalty
        with in_float32(latents):
            value = self.distance(latents, **penalty.options)
        lost_gradient = latents.requires_grad and not getattr(value, "requires_grad", False)
        if not isinstance(value, Tensor) or value.ndim or lost_gradient:
            raise InputError(f"{penalty.name} must return one number, as a tensor with a gradient")
        return value

    def _with_label_term(self, loss: Tensor, latents: Tensor) -> Tensor:
        """Adds the weighted `label_term` to the loss, if the model is conditional."""
        if self.settings.conditional and self.settings.label_weight:
            return loss + self.log("label", self.settings.label_weight * self.label_term(latents))
        return loss

    def label_term(self, latents: Tensor) -> Tensor:
        """Estimates the mean RS distance from one class's latents to all latents.

        The penalty alone would let each class occupy its own region of the latent space. The
        decoder would then read the class from the latent, and ignore the label.
        """
        labels, count = self.labels[: len(latents)], len(latents)
        with in_float32(latents):
            centred = latents - latents.mean(0)
            others = 1 - torch.eye(count, device=latents.device)
            distances = torch.cdist(centred, centred) * others
        same_class = (labels[:, None] == labels) * others
        partners = same_class.sum(1)
        to_all = distances.sum(1) / (count - 1)
        to_class = (distances * same_class).sum(1) / partners.clamp_min(1)
        has_partner = partners > 0
        return ((to_all - to_class) * has_partner).sum() / has_partner.sum().clamp_min(1) / 2


@contextmanager
def in_float32(latents: Tensor) -> Iterator[None]:
    """Turns off bfloat16 and TF32, which are too coarse for the distances between latents."""
    with torch.autocast(latents.device.type, enabled=False), runtime.tf32(False):
        yield
