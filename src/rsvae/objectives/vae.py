"""The variational auto-encoder (Kingma and Welling, 2013): equation 9 of the cookbook report."""

import torch
from torch import Tensor

from rsvae.config.settings import Settings
from rsvae.models.encoders import GaussianEncoder
from rsvae.models.model import Model
from rsvae.objectives.costs import cost_of
from rsvae.objectives.objective import Objective


class Vae(Objective):
    """E [−log p(X | Z)] + λ E KL(Q(Z | X), N(0, I))."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.cost = cost_of(settings)

    def loss(self, images: Tensor) -> Tensor:
        assert isinstance(self.model.encoder, GaussianEncoder)
        mean, log_variance = self.model.encoder.moments(images)
        codes = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + log_variance.expm1() - log_variance).sum(1).mean() / 2
        cost = self.cost(self.logits(codes), images)
        return self.settings.cost_weight * cost + self.settings.weight * divergence
