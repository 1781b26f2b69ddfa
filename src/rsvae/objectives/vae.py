"""The variational auto-encoder (Kingma and Welling, 2013): equation 9 of the cookbook report."""

import torch
from torch import Tensor

from rsvae.models.encoders import GaussianEncoder
from rsvae.objectives.objective import Objective


class Vae(Objective):
    """Reconstruction cost plus λ times the KL divergence from Q(Z | X) to N(0, I)."""

    def loss(self, images: Tensor) -> Tensor:
        assert isinstance(self.model.encoder, GaussianEncoder)
        mean, log_variance = self.model.encoder.moments(images, self.condition(images))
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + log_variance.expm1() - log_variance).sum(1).mean() / 2
        reconstruction = self.log("reconstruction", self.reconstruction_loss(latents, images))
        return reconstruction + self.log("kl", self.settings.weight * divergence)
