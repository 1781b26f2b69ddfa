"""The networks and the loss that adversarial objectives share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.models.linear import Linear
from rsvae.models.model import Model


def image_critic(model: Model, outputs: int = 1) -> nn.Module:
    """The model's encoder architecture, with leaky units: a dead one would teach nothing."""
    trunk, features, _ = model.new_networks()
    for parent in list(trunk.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.ReLU):
                setattr(parent, name, nn.LeakyReLU(0.2, inplace=True))
            # The critic sees real and generated images in one batch, and the generator its own
            # alone. A batch's statistics would make those two different functions.
            if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d | nn.SyncBatchNorm):
                setattr(parent, name, nn.Identity())
    critic = nn.Sequential(trunk, Linear(features, outputs))
    critic.to(memory_format=torch.channels_last)
    return critic


def logistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Minus the GAN objective (3). The logits that minimise it are log(positive / negative)."""
    return functional.softplus(-positive).mean() + functional.softplus(negative).mean()


def judge(critic: nn.Module, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The critic's outputs on two batches of one size, from one pass."""
    on_first, on_second = critic(torch.cat([first, second])).float().chunk(2)
    return on_first, on_second
