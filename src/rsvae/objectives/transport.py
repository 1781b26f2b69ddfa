"""Penalised optimal transport: equation 7 of the cookbook report, algorithm A1 of Turinici."""

import torch
from torch import Tensor

from rsvae.accel.streams import Fork
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives.costs import cost_of
from rsvae.objectives.objective import Objective
from rsvae.util.errors import InputError
from rsvae.util.loading import load

_TERMS = Fork()


class Transport(Objective):
    """E c(X, G(Z)) + λ D(Q_Z, N(0, I)), for any cost c, penalty D and encoder."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.cost = cost_of(settings)
        self.distance = load(settings.penalty.entry.code)

    def loss(self, images: Tensor) -> Tensor:
        codes = self.codes(images)
        weight, cost_weight = self.settings.weight, self.settings.cost_weight

        def cost() -> Tensor:
            return cost_weight * self.cost(self.logits(codes), images)

        def penalty() -> Tensor:
            return weight * self.penalty(codes)

        if weight and cost_weight:
            return torch.add(*_TERMS(cost, penalty))
        return cost() if cost_weight else penalty()

    def penalty(self, codes: Tensor) -> Tensor:
        chosen = self.settings.penalty
        with torch.autocast(codes.device.type, enabled=False):
            value = self.distance(codes, **chosen.options)
        lost_gradient = codes.requires_grad and not getattr(value, "requires_grad", False)
        if not isinstance(value, Tensor) or value.ndim or lost_gradient:
            raise InputError(f"{chosen.name} must return one number, as a tensor with a gradient")
        return value
