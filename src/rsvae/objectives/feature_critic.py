"""`image_penalty: features`: the Radon-Sobolev distance between a critic's features of images.

The critic learns features in which real and generated images differ, and the decoder brings the
two sets of features together. No pretrained network takes part.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from rsvae.config.settings import Settings
from rsvae.distances import radon_sobolev
from rsvae.models.conditional import call
from rsvae.models.model import Model
from rsvae.models.resnet import levels
from rsvae.objectives.augmentations import Augmentations
from rsvae.objectives.patches import COMPARED_IMAGES, Patches
from rsvae.objectives.transport import in_float32

FEATURES = 16
# The spectral norm of each of the critic's layers. At 1, activations shrink from layer to layer.
GAIN = 1.6
# The critic pushes two real images' features apart until their squared distance is MAX_REAL_SPREAD.
# It pulls two generated images' features together until theirs is MIN_GENERATED_SPREAD.
MAX_REAL_SPREAD, MIN_GENERATED_SPREAD = 4.0, 0.25


class FeatureCritic(Patches):
    """`Transport` plus the distance between the features of generated and real images.

    A step calls `critic_loss` and then `loss`, and both use one forward pass of the model.
    """

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.critic = Critic(model, settings.critic_width)
        self.augment = Augmentations(settings.critic_augment)

    def critic_loss(self, images: Tensor) -> Tensor:
        """Returns the repulsive loss of Wang, Sun and Halgamuge (2019), with a Gaussian kernel."""
        real, latents = images[:COMPARED_IMAGES], self.codes(images)
        # Reconstructions and samples share a batch, and so BatchNorm's statistics.
        both = torch.cat([latents, self.prior(real)])
        decoded = call(self.model.decoder, both, self._labels(images, real)).float()
        logits, samples = decoded[: len(images)], decoded[len(images) :].sigmoid()

        of_real, of_samples = self._features(real, samples.detach()).chunk(2)
        self.forward_pass = latents, logits, samples, of_real.detach()
        real_term = _mean_kernel(of_real, high=MAX_REAL_SPREAD)
        return real_term - _mean_kernel(of_samples, low=MIN_GENERATED_SPREAD)

    def loss(self, images: Tensor) -> Tensor:
        (latents, logits, samples, of_real), settings = self.forward_pass, self.settings
        del self.forward_pass
        loss = self.log("reconstruction", settings.cost_weight * self.cost(logits, images))
        loss = loss + self.log("penalty", settings.weight * self.penalty(latents))

        # The image term's gradient on the pixels is rescaled to `image_weight` times the norm of
        # the reconstruction gradient, so the weight does not depend on the images' size.
        error_norm = 2 / len(images) * (logits.detach().sigmoid() - images).norm()
        norm = self.ramp * settings.image_weight * error_norm
        samples.register_hook(lambda gradient: gradient * (norm / (gradient.norm() + 1e-20)))
        of_samples = self._features(samples)
        with in_float32(of_samples):
            distance = radon_sobolev(of_samples, of_real, unbiased=True)
        return self._with_label_term(loss + self.log("image", distance), latents)

    def _features(self, *batches: Tensor) -> Tensor:
        """Returns the features of the augmented batches, from one forward pass of the critic."""
        images = self.augment(torch.cat(batches))
        return call(self.critic, images, self._labels(*batches)).float()

    def _labels(self, *batches: Tensor) -> Tensor | None:
        """Returns labels for the concatenated batches. Each batch of n takes the first n labels."""
        if not self.model.classes:
            return None
        return torch.cat([self.labels[: len(batch)] for batch in batches])


class Critic(nn.Module):
    """Convolutions that halve the image as the ResNet does, and a dense layer to the features."""

    def __init__(self, model: Model, width: int) -> None:
        super().__init__()
        stages = levels(model.shape, width)
        convolutions = [nn.Conv2d(model.shape[0], width, 3, padding=1)]
        for (inputs, (rows, columns)), (outputs, _) in pairwise(stages):
            kernel = 4 - rows % 2, 4 - columns % 2  # An odd side is rounded up.
            convolutions.append(nn.Conv2d(inputs, outputs, kernel, stride=2, padding=1))
            convolutions.append(nn.Conv2d(outputs, outputs, 3, padding=1))
        self.trunk = nn.Sequential()
        for convolution in convolutions:
            self.trunk.extend([_normalised(convolution), nn.LeakyReLU(0.1, inplace=True)])
        channels, (rows, columns) = stages[-1]
        self.head = _normalised(nn.Linear(channels * rows * columns, FEATURES))
        # A conditional critic scales each channel by a factor that depends on the class.
        self.scales = nn.Parameter(torch.ones(model.classes, channels)) if model.classes else None

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        activations = self.trunk(2 * images - 1)
        if self.scales is not None and labels is not None:
            activations = activations * functional.embedding(labels, self.scales)[..., None, None]
        features: Tensor = self.head(activations.flatten(1))
        return features


class _Gain(nn.Module):
    def forward(self, weight: Tensor) -> Tensor:
        return GAIN * weight


def _normalised(layer: nn.Module) -> nn.Module:
    return parametrize.register_parametrization(spectral_norm(layer), "weight", _Gain())


def _mean_kernel(points: Tensor, low: float | None = None, high: float | None = None) -> Tensor:
    """Returns the mean of exp(−d² / 2) over pairs of different points, with d² clamped."""
    kernel = (-(points[:, None] - points).square().sum(2).clamp(low, high) / 2).exp()
    # `Tensor.trace` cannot be captured in a CUDA graph.
    return (kernel.sum() - kernel.diagonal().sum()) / (len(points) * (len(points) - 1))
