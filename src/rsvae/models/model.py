"""A generative model: a decoder of N(0, I) and, for most, an encoder."""

import math
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rsvae.config.settings import Architecture
from rsvae.models import checks
from rsvae.models.encoders import new_encoder
from rsvae.models.layers import glorot
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.loading import USER_FUNCTION, load
from rsvae.util.sizes import Shape, check_sides, is_like_mnist

# Pixels that pass through a network at once outside training.
PIXELS_AT_ONCE = 2**19


class Model(nn.Module):
    """Images have shape (n, channels, height, width), as integers to 255 or floats in [0, 1].

    `encode`, `decode`, `reconstruct` and `sample` work in batches, keep no gradient, and return
    floats on the model's device. For gradients, call `encoder` and `decoder` (which gives logits).
    """

    def __init__(self, architecture: Architecture, shape: Shape) -> None:
        super().__init__()
        check_sides(*shape[1:])
        self.shape, self.network = shape, architecture.network_code(shape)
        self.network_options = architecture.network.options
        self.latent_dim = architecture.latent_dim or (8 if is_like_mnist(shape) else 64)
        trunk, features, self.decoder = self.new_networks()
        self.encoder = new_encoder(architecture.encoder, trunk, features, self.latent_dim)
        # oneDNN's fastest layout for convolutions.
        self.float().to(memory_format=torch.channels_last)

    def new_networks(self) -> tuple[nn.Module, int, nn.Module]:
        """An untrained encoder trunk, the width of its output, and a decoder."""
        trunk, decoder = load(self.network)(self.shape, self.latent_dim, **self.network_options)
        is_users = USER_FUNCTION.fullmatch(self.network)
        if not is_users:
            glorot(trunk)
            glorot(decoder)
        with torch.no_grad():
            features = trunk.eval()(torch.zeros(2, *self.shape)).shape[1:]
            decoded = tuple(decoder.eval()(torch.zeros(2, self.latent_dim)).shape[1:])
        if len(features) != 1 or decoded != self.shape:
            raise InputError(
                f"{self.network}: the encoder must give a vector and the decoder an image of "
                f"shape {self.shape}, not {tuple(features)} and {decoded}"
            )
        if is_users and checks.ends_in_activation(decoder, self.latent_dim):
            raise InputError(f"{self.network}: the decoder must end in logits, with no activation")
        return trunk.train(), features[0], decoder.train()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(
        self, images: Tensor | NDArray[Any], *, generator: torch.Generator | None = None
    ) -> Tensor:
        """Codes (n, latent_dim). With a generator, a random encoder draws them from Q(Z | X)."""
        encoder, images = self.encoder, checks.as_images(images)
        if encoder is None:
            raise InputError("this model is a GAN, which has no encoder")
        if tuple(images.shape[1:]) != self.shape:
            raise InputError(f"the model takes images {self.shape}, not {tuple(images.shape[1:])}")

        def encode(batch: Tensor) -> Tensor:
            noise = self._normal(len(batch), encoder.noise_dim, generator) if generator else None
            codes: Tensor = encoder(to_unit_range(batch), noise)
            return codes

        return self._in_batches(encode, images)

    def decode(self, codes: Tensor | NDArray[Any]) -> Tensor:
        """Images in [0, 1]: the decoder's means."""
        codes = checks.as_tensor(codes)
        if codes.shape[1:] != (self.latent_dim,):
            raise InputError(f"codes have shape (n, {self.latent_dim}), not {tuple(codes.shape)}")
        return self._in_batches(lambda z: self.decoder(z.float()).sigmoid().contiguous(), codes)

    def reconstruct(self, images: Tensor | NDArray[Any]) -> Tensor:
        return self.decode(self.encode(images))

    def sample(self, count: int, *, generator: torch.Generator | None = None) -> Tensor:
        """New images, from codes drawn from N(0, I)."""
        if self.device.type == "cpu":
            require_memory(f"a sample of {count:,} images", 4 * count * math.prod(self.shape))
        return self.decode(self._normal(count, self.latent_dim, generator))

    @property
    def batch_size(self) -> int:
        return PIXELS_AT_ONCE // (self.shape[1] * self.shape[2])

    def _normal(self, count: int, dim: int, generator: torch.Generator | None) -> Tensor:
        device = generator.device if generator else self.device
        drawn = torch.randn(count, dim, generator=generator, device=device, dtype=torch.float32)
        return drawn.to(self.device)

    @torch.no_grad()
    def _in_batches(self, function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        batches = inputs.split(self.batch_size)
        return torch.cat([function(batch.to(self.device)) for batch in batches])


def to_unit_range(images: Tensor) -> Tensor:
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def to_bytes(images: Tensor) -> Tensor:
    """Pixels in [0, 1], rounded to 8 bits."""
    return images.mul(255).round_().clamp_(0, 255).to(torch.uint8)
