"""The cost c(x, G(z)) of a reconstruction: summed over pixels, averaged over the batch."""

import math
from collections.abc import Callable
from functools import partial

from torch import Tensor
from torch.nn import functional

from rsvae.config.settings import Settings
from rsvae.objectives.softplus import softplus
from rsvae.util.errors import InputError
from rsvae.util.loading import load

Cost = Callable[[Tensor, Tensor], Tensor]


def squared(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    return functional.mse_loss(logits.sigmoid(), images, reduction="sum") / len(images)


def absolute(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    return functional.l1_loss(logits.sigmoid(), images, reduction="sum") / len(images)


def bernoulli(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    if logits.is_cpu:
        total = softplus(logits).sum() - (logits * images).sum()
    else:
        total = functional.binary_cross_entropy_with_logits(logits, images, reduction="sum")
    return total / len(images)


def gaussian(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    variance = settings.decoder_variance
    constant = images[0].numel() / 2 * math.log(2 * math.pi * variance)
    return squared(logits, images, settings) / (2 * variance) + constant


def cost_of(settings: Settings) -> Cost:
    """The cost that the settings name, as a function of the decoder's logits and the images."""
    function = load(settings.cost_code)
    if not settings.cost.is_users:
        return partial(function, settings=settings)

    def users(logits: Tensor, images: Tensor) -> Tensor:
        costs = function(logits.sigmoid(), images, **settings.cost.options)
        if not isinstance(costs, Tensor) or costs.shape != (len(images),):
            raise InputError(f"{settings.cost.name} must return a tensor: one cost for each image")
        return costs.mean()

    return users
