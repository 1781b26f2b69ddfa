"""`Model`: a decoder from N(0, I) to images and, except for GANs, an encoder."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rsvae.accel.layers import set_layout, use_fast_linear
from rsvae.config.settings import Architecture
from rsvae.models import checks
from rsvae.models.encoders import Encoder, new_encoder
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.sizes import Shape, check_sides, is_like_mnist

# Sets the batch size outside training.
PIXELS_PER_BATCH = 2**19


class Model(nn.Module):
    """A generative model of images of `shape` (channels, height, width).

    `encode`, `decode`, `reconstruct` and `sample` work in batches, keep no gradient, and return
    floats on the model's device. For gradients, call `encoder` and `decoder`, which returns logits.
    """

    def __init__(self, architecture: Architecture, shape: Shape) -> None:
        super().__init__()
        check_sides(*shape[1:])
        self.architecture, self.shape = architecture, shape
        self.latent_dim = architecture.latent_dim or (8 if is_like_mnist(shape) else 64)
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
        trunk, decoder = load(name)(self.shape, self.latent_dim, **network.options)
        with torch.no_grad():
            features = trunk.eval()(torch.zeros(2, *self.shape))
            decoded = decoder.eval()(torch.zeros(2, self.latent_dim))
        checks.check_outputs(name, features, decoded, self.shape)
        if network.is_user_function:
            checks.check_logits(name, decoder, self.latent_dim)
        else:
            _glorot_init(trunk)
            _glorot_init(decoder)
        return trunk.train(), features.shape[1], decoder.train()

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    @property
    def batch_size(self) -> int:
        """The number of images that pass through a network at once outside training."""
        return PIXELS_PER_BATCH // (self.shape[1] * self.shape[2])

    def encode(
        self, images: Tensor | NDArray[Any], *, generator: torch.Generator | None = None
    ) -> Tensor:
        """Returns the images' latents, of shape (n, latent_dim).

        Args:
            images: Shape (n, channels, height, width). Integers in [0, 255] or floats in [0, 1].
            generator: If given, a stochastic encoder samples from Q(Z | X). Otherwise its
                noise is zero.
        """
        encoder, images = self.encoder, _as_tensor(images)
        if encoder is None:
            raise InputError("this model is a GAN, which has no encoder")
        checks.check_images(images, self.shape)
        if not images.is_floating_point() and images.dtype != torch.bool:
            images = images.to(torch.uint8)

        def encode(batch: Tensor) -> Tensor:
            noise = self._normal(len(batch), encoder.noise_dim, generator) if generator else None
            latents: Tensor = encoder(to_unit_range(batch), noise)
            return latents

        return self._in_batches(encode, images)

    def decode(self, codes: Tensor | NDArray[Any]) -> Tensor:
        """Returns the images in [0, 1] that the latents `codes` (n, latent_dim) decode to."""
        codes = _as_tensor(codes)
        if codes.shape[1:] != (self.latent_dim,):
            raise InputError(f"expected latents (n, {self.latent_dim}), got {tuple(codes.shape)}")
        return self._in_batches(lambda z: self.decoder(z.float()).sigmoid().contiguous(), codes)

    def reconstruct(self, images: Tensor | NDArray[Any]) -> Tensor:
        """Returns `decode(encode(images))`."""
        return self.decode(self.encode(images))

    def sample(self, count: int, *, generator: torch.Generator | None = None) -> Tensor:
        """Returns `count` new images in [0, 1], from latents that `generator` draws in N(0, I)."""
        if self.device.type == "cpu":
            checks.check_sample_fits(count, self.shape)
        return self.decode(self._normal(count, self.latent_dim, generator))

    def _normal(self, count: int, dim: int, generator: torch.Generator | None) -> Tensor:
        device = generator.device if generator else self.device
        drawn = torch.randn(count, dim, generator=generator, device=device, dtype=torch.float32)
        return drawn.to(self.device)

    @torch.no_grad()
    def _in_batches(self, function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        batches = inputs.split(self.batch_size)
        return torch.cat([function(batch.to(self.device)) for batch in batches])


def to_unit_range(images: Tensor) -> Tensor:
    """Returns float32 images in [0, 1], from uint8 images or floats in that range."""
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def to_bytes(images: Tensor) -> Tensor:
    """Returns uint8 images, rounded from floats in [0, 1]."""
    return images.mul(255).round_().clamp_(0, 255).to(torch.uint8)


def _as_tensor(values: Tensor | NDArray[Any]) -> Tensor:
    if isinstance(values, Tensor):
        return values
    # torch accepts neither negative strides nor a read-only array.
    return torch.from_numpy(np.require(values, requirements=["C", "W"]))


def _glorot_init(network: nn.Module) -> None:
    """Sets Glorot-uniform weights and zero biases, as Keras does in the author's code."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
