"""A generative model: a decoder of N(0, I) and, for most, an encoder."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rsvae.errors import InputError
from rsvae.models import networks
from rsvae.models.networks import Shape
from rsvae.models.user_code import user_function
from rsvae.settings import Architecture, check_sides

NOISE_DIM = 32
# Pixels that pass through a network at once outside training.
PIXELS_AT_ONCE = 2**19


class Encoder(nn.Module):
    """Deterministic: z = e(x). The random encoders below return their centre without noise."""

    def __init__(self, trunk: nn.Module, head: nn.Module, noise_dim: int = 0) -> None:
        super().__init__()
        self.trunk, self.head, self.noise_dim = trunk, head, noise_dim

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        codes: Tensor = self.head(self.trunk(images))
        return codes

    def draw(self, images: Tensor) -> Tensor:
        """Codes drawn from Q(Z | X)."""
        codes: Tensor = self(images, torch.randn(len(images), self.noise_dim, device=images.device))
        return codes


class GaussianEncoder(Encoder):
    """z = m(x) + s(x) ε."""

    def moments(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log of the variance."""
        mean, log_variance = self.head(self.trunk(images)).float().chunk(2, dim=1)
        return mean, log_variance

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        mean, log_variance = self.moments(images)
        return mean if noise is None else mean + (log_variance / 2).exp() * noise


class ImplicitEncoder(Encoder):
    """z = e(x, ε), with the noise entering one hidden layer before the code."""

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        noise = images.new_zeros(len(images), self.noise_dim) if noise is None else noise
        codes: Tensor = self.head(torch.cat([self.trunk(images), noise], dim=1))
        return codes


class Model(nn.Module):
    """Images have shape (n, channels, height, width), as uint8 or as floats in [0, 1].

    `encode`, `decode`, `reconstruct` and `sample` work in batches, keep no gradient, and return
    floats on the model's device. For gradients, call `encoder` and `decoder` (which gives logits).
    """

    def __init__(self, architecture: Architecture, shape: Shape) -> None:
        super().__init__()
        channels, height, width = self.shape = shape
        check_sides(height, width)
        small = channels == 1 and height * width <= 32 * 32
        self.latent_dim = architecture.latent_dim or (8 if small else 64)
        automatic = "dense" if small else "conv"
        self.network = automatic if architecture.network == "auto" else architecture.network
        trunk, features, self.decoder = self.new_networks()
        self.encoder = _encoder(architecture.encoder, trunk, features, self.latent_dim)
        # oneDNN's and cuDNN's fastest layout for convolutions.
        self.to(memory_format=torch.channels_last)

    def new_networks(self) -> tuple[nn.Module, int, nn.Module]:
        """An untrained encoder trunk, the width of its output, and a decoder."""
        built_in = {"dense": networks.dense, "conv": networks.conv}.get(self.network)
        trunk, decoder = (built_in or user_function(self.network))(self.shape, self.latent_dim)
        if built_in:
            networks.glorot(trunk)
            networks.glorot(decoder)
        with torch.no_grad():
            features = trunk.eval()(torch.zeros(2, *self.shape)).shape[1:]
            decoded = tuple(decoder.eval()(torch.zeros(2, self.latent_dim)).shape[1:])
        if len(features) != 1 or decoded != self.shape:
            raise InputError(
                f"{self.network}: the encoder must give a vector and the decoder an image of "
                f"shape {self.shape}, not {tuple(features)} and {decoded}"
            )
        layers = [layer for layer in decoder.modules() if not isinstance(layer, nn.Unflatten)]
        if isinstance(layers[-1], nn.Sigmoid | nn.Tanh):
            raise InputError(f"{self.network}: the decoder must end in logits, with no activation")
        return trunk.train(), features[0], decoder.train()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(self, images: Tensor, *, generator: torch.Generator | None = None) -> Tensor:
        """Codes (n, latent_dim). With a generator, a random encoder draws them from Q(Z | X)."""
        encoder = self.encoder
        if encoder is None:
            raise InputError("this model is a GAN, which has no encoder")
        if tuple(images.shape[1:]) != self.shape:
            raise InputError(f"the model takes images {self.shape}, not {tuple(images.shape[1:])}")

        def encode(batch: Tensor) -> Tensor:
            noise = self._normal(len(batch), encoder.noise_dim, generator) if generator else None
            codes: Tensor = encoder(to_unit_range(batch), noise)
            return codes

        return self._in_batches(encode, images)

    def decode(self, codes: Tensor) -> Tensor:
        """Images in [0, 1]: the decoder's means."""
        return self._in_batches(lambda z: self.decoder(z.float()).sigmoid().contiguous(), codes)

    def reconstruct(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images))

    def sample(self, count: int, *, generator: torch.Generator | None = None) -> Tensor:
        """New images, from codes drawn from N(0, I)."""
        return self.decode(self._normal(count, self.latent_dim, generator))

    @property
    def batch_size(self) -> int:
        return PIXELS_AT_ONCE // (self.shape[1] * self.shape[2])

    def _normal(self, count: int, dim: int, generator: torch.Generator | None) -> Tensor:
        device = generator.device if generator else self.device
        return torch.randn(count, dim, generator=generator, device=device).to(self.device)

    @torch.no_grad()
    def _in_batches(self, function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        batches = inputs.split(self.batch_size)
        return torch.cat([function(batch.to(self.device)) for batch in batches])


def to_unit_range(images: Tensor) -> Tensor:
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def to_bytes(images: Tensor) -> Tensor:
    """Pixels in [0, 1], rounded to 8 bits."""
    return images.mul(255).round_().clamp_(0, 255).to(torch.uint8)


def _encoder(kind: str, trunk: nn.Module, features: int, latent_dim: int) -> Encoder | None:
    if kind == "none":
        return None
    if kind == "deterministic":
        encoder = Encoder(trunk, nn.Linear(features, latent_dim))
    elif kind == "gaussian":
        encoder = GaussianEncoder(trunk, nn.Linear(features, 2 * latent_dim), latent_dim)
    else:
        layers = *networks.perceptron(features + NOISE_DIM, 200), nn.Linear(200, latent_dim)
        encoder = ImplicitEncoder(trunk, nn.Sequential(*layers), NOISE_DIM)
    networks.glorot(encoder.head)
    return encoder
