"""The critic network and the loss that the adversarial objectives share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.layers import use_fast_linear
from rsvae.models.conditional import call
from rsvae.models.model import Model

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class ImageCritic(nn.Sequential):
    """A trunk and a dense layer. The trunk of a conditional model also takes the labels."""

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        trunk, head = self
        outputs: Tensor = head(call(trunk, images, labels))
        return outputs


def image_critic(model: Model, outputs: int = 1) -> nn.Module:
    """Returns a critic from images to `outputs` values, built like the model's encoder."""
    trunk, features, _ = model.new_networks()
    for parent in list(trunk.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.ReLU):  # A dead unit would give the generator no gradient.
                setattr(parent, name, nn.LeakyReLU(0.2, inplace=True))
            # The critic trains on mixed batches, but the generator's loss passes it generated
            # images only. Batch statistics would make it a different function in each case.
            if isinstance(child, BATCH_NORMS):
                setattr(parent, name, nn.Identity())
    return use_fast_linear(ImageCritic(trunk, nn.Linear(features, outputs)))


def logistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Returns the critic's GAN loss from its logits. The best logits are the log density ratio."""
    return functional.softplus(-positive).mean() + functional.softplus(negative).mean()


def on_both(
    critic: nn.Module, first: Tensor, second: Tensor, labels: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Returns the critic's outputs on two batches of equal size, from one forward pass."""
    twice = None if labels is None else labels.repeat(2)
    on_first, on_second = call(critic, torch.cat([first, second]), twice).float().chunk(2)
    return on_first, on_second
