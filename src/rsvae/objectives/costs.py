"""Reconstruction costs of the decoder's logits: summed over pixels, averaged over the batch."""

import math
from collections.abc import Callable
from functools import partial

from torch import Tensor
from torch.nn import functional

from rsvae.accel.layers import summed_cross_entropy
from rsvae.config.settings import Settings
from rsvae.util.errors import InputError
from rsvae.util.loading import load


def cost_of(settings: Settings) -> Callable[[Tensor, Tensor], Tensor]:
    """Returns the cost that the settings name, as a function of the logits and the images."""
    function, part = load(settings.cost_code), settings.cost
    if not part.is_user_function:
        return partial(function, settings=settings)

    def mean_cost(logits: Tensor, images: Tensor) -> Tensor:
        costs = function(logits.sigmoid(), images, **part.options)
        if not isinstance(costs, Tensor) or costs.shape != (len(images),):
            raise InputError(f"{part.name} must return a tensor with one cost for each image")
        return costs.mean()

    return mean_cost


def squared(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    """Returns the squared error, which is the paper's cost."""
    return functional.mse_loss(logits.sigmoid(), images, reduction="sum") / len(images)


def absolute(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    """Returns the absolute error."""
    return functional.l1_loss(logits.sigmoid(), images, reduction="sum") / len(images)


def bernoulli(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    """Returns the binary cross-entropy."""
    return summed_cross_entropy(logits, images) / len(images)


def gaussian(logits: Tensor, images: Tensor, settings: Settings) -> Tensor:
    """Returns the negative log-likelihood of a normal with variance `decoder_variance`."""
    variance = settings.decoder_variance
    constant = images[0].numel() / 2 * math.log(2 * math.pi * variance)
    return squared(logits, images, settings) / (2 * variance) + constant
