"""Penalised optimal transport: equation 7 of the cookbook report, algorithm A1 of Turinici."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from rsvae import distances
from rsvae.errors import InputError
from rsvae.models import critics
from rsvae.models.costs import cost_of
from rsvae.models.model import Model
from rsvae.models.objective import Objective
from rsvae.models.user_code import user_function
from rsvae.settings import Penalty, Settings


class Transport(Objective):
    """E c(X, G(Z)) + λ D(Q_Z, N(0, I)), for any cost c, penalty D and encoder."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.cost = cost_of(settings)
        self.penalty: Callable[[Tensor], Tensor] = self._adversarial
        if settings.penalty.name == "adversarial":
            self.critic = critics.code_critic(model.latent_dim)
        else:
            self.penalty = distance_of(settings.penalty)

    def loss(self, images: Tensor) -> Tensor:
        codes = self.codes(images)
        weight, cost_weight = self.settings.weight, self.settings.cost_weight
        if not cost_weight:
            return weight * self.penalty(codes)
        cost = cost_weight * self.cost(self.logits(codes), images)
        return cost + weight * self.penalty(codes) if weight else cost

    def critic_loss(self, images: Tensor) -> Tensor:
        assert self.critic is not None
        with torch.no_grad():
            codes = self.codes(images)
        return critics.logistic_loss(*critics.judge(self.critic, self.prior(images), codes))

    def _adversarial(self, codes: Tensor) -> Tensor:
        """The non-saturating stand-in for D_GAN (8)."""
        assert self.critic is not None
        return functional.softplus(-self.critic(codes).float()).mean()


def distance_of(penalty: Penalty) -> Callable[[Tensor], Tensor]:
    """The function of a batch of codes that the settings name."""
    family = partial(distances.radon_sobolev, unbiased=penalty.unbiased)
    built_in: dict[str, Callable[[Tensor], Tensor]] = {
        "energy": partial(family, kernel=distances.Energy(penalty.beta, penalty.normal)),
        "sobolev": partial(family, kernel=distances.Sobolev(penalty.s, penalty.projection_dim)),
        "sliced_wasserstein": partial(distances.sliced_wasserstein, directions=penalty.directions),
        "cramer_wold": distances.cramer_wold,
        "mmd": distances.mmd,
    }
    if penalty.name in built_in:
        return built_in[penalty.name]
    function = user_function(penalty.name)

    def users(codes: Tensor) -> Tensor:
        with torch.autocast(codes.device.type, enabled=False):
            value = function(codes)
        if not isinstance(value, Tensor) or value.ndim or not value.requires_grad:
            raise InputError(f"{penalty.name} must return one number, as a tensor with a gradient")
        return value

    return users
