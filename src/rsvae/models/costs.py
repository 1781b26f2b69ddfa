"""The cost c(x, G(z)) of a reconstruction: summed over pixels, averaged over the batch."""

import math
from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from rsvae.errors import InputError
from rsvae.models.user_code import user_function
from rsvae.settings import Settings

Cost = Callable[[Tensor, Tensor], Tensor]


def squared(logits: Tensor, images: Tensor) -> Tensor:
    return functional.mse_loss(logits.sigmoid(), images, reduction="sum") / len(images)


def absolute(logits: Tensor, images: Tensor) -> Tensor:
    return functional.l1_loss(logits.sigmoid(), images, reduction="sum") / len(images)


def bernoulli(logits: Tensor, images: Tensor) -> Tensor:
    total = functional.binary_cross_entropy_with_logits(logits, images, reduction="sum")
    return total / len(images)


def cost_of(settings: Settings) -> Cost:
    """The cost that the settings name, as a function of the decoder's logits and the images."""

    def gaussian(logits: Tensor, images: Tensor) -> Tensor:
        variance = settings.decoder_variance
        constant = images[0].numel() / 2 * math.log(2 * math.pi * variance)
        return squared(logits, images) / (2 * variance) + constant

    built_in = {cost.__name__: cost for cost in (squared, absolute, bernoulli, gaussian)}
    if settings.cost in built_in:
        return built_in[settings.cost]
    per_image = user_function(settings.cost)

    def users(logits: Tensor, images: Tensor) -> Tensor:
        costs = per_image(logits.sigmoid(), images)
        if not isinstance(costs, Tensor) or costs.shape != (len(images),):
            raise InputError(f"{settings.cost} must return a tensor with one cost for each image")
        return costs.mean()

    return users
