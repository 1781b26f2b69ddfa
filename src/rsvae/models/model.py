"""`Model`: a decoder from N(0, I) to images and, except for GANs, an encoder."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rsvae.accel.layers import set_layout, use_fast_linear
from rsvae.config.registry import NETWORKS
from rsvae.config.settings import Architecture
from rsvae.models import checks, conditional
from rsvae.models.encoders import Encoder, new_encoder
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.loading import load
from rsvae.util.sizes import Shape, check_sides, is_like_mnist

# Sets the batch size outside training.
PIXELS_PER_BATCH = 2**19
Labels = int | Sequence[int] | Tensor | NDArray[Any]


class Model(nn.Module):
    """A generative model of images of `shape` (channels, height, width).

    `encode`, `decode`, `reconstruct` and `sample` work in batches, keep no gradient, and return
    floats on the model's device. For gradients, call `encoder` and `decoder`, which returns logits.

    `classes` is the number of classes of a conditional model, and 0 for any other. `class_shares`
    holds each class's share of the training images. A conditional model's methods take `labels`:
    one class number for all images, or one for each.
    """

    class_shares: Tensor

    def __init__(
        self, architecture: Architecture, shape: Shape, class_shares: Tensor | None = None
    ) -> None:
        super().__init__()
        check_sides(*shape[1:])
        self.architecture, self.shape = architecture, shape
        self.latent_dim = architecture.latent_dim or (8 if is_like_mnist(shape) else 64)
        self.classes = 0 if class_shares is None else len(class_shares)
        if architecture.conditional != bool(self.classes):
            raise ValueError("class_shares is required for a conditional model, and for no other")
        self.register_buffer("class_shares", class_shares)
        trunk, features, self.decoder = self.new_networks()
        self.encoder: Encoder | None = None
        if architecture.encoder != "none":
            self.encoder = new_encoder(architecture.encoder, trunk, features, self.latent_dim)
            _glorot_init(self.encoder.head)
        self.float()
        use_fast_linear(self)
        set_layout(self, torch.channels_last)  # oneDNN's fastest layout for convolutions.

    def new_networks(self) -> tuple[nn.Module, int, nn.Module]:
        """Returns an untrained encoder trunk, the width of its output, and a decoder."""
        network, name = self.architecture.network, self.architecture.network_code(self.shape)
        inputs = self.latent_dim + (conditional.EMBEDDING_DIM if self.classes else 0)
        trunk, decoder = load(name)(self.shape, inputs, **network.options)
        features = checks.check_outputs(name, trunk.eval(), decoder.eval(), self.shape, inputs)
        if network.is_user_function:
            checks.check_logits(name, decoder, inputs)
        elif name != NETWORKS["resnet"]:
            _glorot_init(trunk)
            _glorot_init(decoder)
        if self.classes:
            outputs = max(256, 2 * self.latent_dim)
            trunk = conditional.ConditionalTrunk(trunk, features, outputs, self.classes)
            features, decoder = outputs, conditional.ConditionalDecoder(decoder, self.classes)
        return trunk.train(), features, decoder.train()

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    @property
    def batch_size(self) -> int:
        """The number of images that pass through a network at once outside training."""
        return PIXELS_PER_BATCH // (self.shape[1] * self.shape[2])

    def encode(
        self,
        images: Tensor | NDArray[Any],
        *,
        labels: Labels | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Returns the images' latents, of shape (n, latent_dim).

        Args:
            images: Shape (n, channels, height, width). Integers in [0, 255] or floats in [0, 1].
            labels: The images' classes, which a conditional model requires.
            generator: If given, a stochastic encoder samples from Q(Z | X). Otherwise its
                noise is zero.
        """
        encoder, images = self.encoder, as_tensor(images)
        if encoder is None:
            raise InputError("this model is a GAN, which has no encoder")
        checks.check_images(images, self.shape)
        if not images.is_floating_point() and images.dtype != torch.bool:
            images = images.to(torch.uint8)

        def encode(batch: Tensor, labels: Tensor | None) -> Tensor:
            noise = self._normal(len(batch), encoder.noise_dim, generator) if generator else None
            latents: Tensor = encoder(to_unit_range(batch), noise, labels)
            return latents

        return self._in_batches(encode, images, labels)

    def decode(self, codes: Tensor | NDArray[Any], *, labels: Labels | None = None) -> Tensor:
        """Returns the images in [0, 1] that latents decode to.

        Args:
            codes: The latents, of shape (n, latent_dim).
            labels: The classes to decode them as, which a conditional model requires.
        """
        codes = as_tensor(codes)
        if codes.shape[1:] != (self.latent_dim,):
            raise InputError(f"expected latents (n, {self.latent_dim}), got {tuple(codes.shape)}")

        def decode(batch: Tensor, labels: Tensor | None) -> Tensor:
            return conditional.call(self.decoder, batch.float(), labels).sigmoid()

        return self._in_batches(decode, codes, labels)

    def reconstruct(self, images: Tensor | NDArray[Any], *, labels: Labels | None = None) -> Tensor:
        """Returns `decode(encode(images))`. A conditional model requires the images' `labels`."""
        return self.decode(self.encode(images, labels=labels), labels=labels)

    def sample(
        self, count: int, labels: Labels | None = None, *, generator: torch.Generator | None = None
    ) -> Tensor:
        """Returns new images in [0, 1], decoded from latents that are drawn from N(0, I).

        Args:
            count: The number of images.
            labels: Their classes, for a conditional model. By default they are drawn in the
                proportions of the training images.
            generator: The source of the random numbers. By default torch's global one.
        """
        if self.device.type == "cpu":
            require_memory(f"a sample of {count:,} images", 4 * count * math.prod(self.shape))
        latents = self._normal(count, self.latent_dim, generator)
        if self.classes and labels is None:
            shares = self.class_shares.to(generator.device if generator else self.device)
            labels = shares.multinomial(count, True, generator=generator) if count else 0
        return self.decode(latents, labels=labels)

    def _normal(self, count: int, dim: int, generator: torch.Generator | None) -> Tensor:
        device = generator.device if generator else self.device
        drawn = torch.randn(count, dim, generator=generator, device=device, dtype=torch.float32)
        return drawn.to(self.device)

    @torch.no_grad()
    def _in_batches(
        self,
        function: Callable[[Tensor, Tensor | None], Tensor],
        inputs: Tensor,
        labels: Labels | None,
    ) -> Tensor:
        """Returns the function's outputs for all inputs and labels, computed batch by batch."""
        checked = conditional.checked_labels(labels, len(inputs), self.classes)
        for start in range(0, max(len(inputs), 1), self.batch_size):
            part = slice(start, start + self.batch_size)
            part_labels = None if checked is None else checked[part].to(self.device)
            batch = function(inputs[part].to(self.device), part_labels)
            # A list of small results would fragment the heap, and memory use would keep growing.
            if not start:
                outputs = batch.new_empty(len(inputs), *batch.shape[1:])
            outputs[part] = batch
        return outputs


def to_unit_range(images: Tensor) -> Tensor:
    """Returns float32 images in [0, 1], from uint8 images or floats in that range."""
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def to_bytes(images: Tensor) -> Tensor:
    """Returns uint8 images, rounded from floats in [0, 1]."""
    return images.mul(255).round_().clamp_(0, 255).to(torch.uint8)


def as_tensor(values: Tensor | NDArray[Any]) -> Tensor:
    """Returns the values as a tensor. uint8 images are not copied, so they can be a memory map."""
    if isinstance(values, Tensor):
        return values
    # torch accepts no negative strides, and warns about a read-only array. uint8 images are
    # converted to floats before any network sees them, so nothing writes to them.
    array = np.require(values, requirements="C")
    if array.dtype != np.uint8:
        array = np.require(array, requirements="W")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def _glorot_init(network: nn.Module) -> None:
    """Sets Glorot-uniform weights and zero biases, as Keras does in the author's code."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
