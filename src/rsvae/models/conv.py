"""The CIFAR-10 networks of Turinici (2021), appendix B, extended to other image sizes.

The comments give each layer's output for CIFAR-10.
"""

import math

from torch import nn

from rsvae.accel.convolutions import use_fast_convolutions
from rsvae.util.sizes import Shape


def conv(shape: Shape, latent_dim: int) -> tuple[nn.Module, nn.Module]:
    """Returns the encoder's trunk and the decoder for images of `shape` (channels, height, width).

    `Model` adds the encoder's last layer, from 128 to `latent_dim`, and the decoder's sigmoid.
    """
    return use_fast_convolutions(trunk(shape)), use_fast_convolutions(decoder(shape, latent_dim))


def trunk(shape: Shape) -> nn.Sequential:
    """Returns the encoder without its last layer."""
    channels, extra = shape[0], _extra_strides(shape)
    rows, columns = ((side - 1) // 2 ** (1 + extra) - 2 for side in shape[1:])
    downsampling = []  # Empty for CIFAR-10.
    for _ in range(extra):
        downsampling += [nn.Conv2d(32, 32, 4, stride=2, padding=1), nn.ReLU(inplace=True)]
    return nn.Sequential(
        nn.Conv2d(channels, channels, 2), nn.ReLU(inplace=True),      # 3×31×31
        nn.Conv2d(channels, 32, 2, stride=2), nn.ReLU(inplace=True),  # 32×15×15
        *downsampling,
        nn.Conv2d(32, 32, 2), nn.ReLU(inplace=True),                  # 32×14×14
        nn.Conv2d(32, 32, 2), nn.ReLU(inplace=True),                  # 32×13×13
        nn.Flatten(),
        nn.Linear(32 * rows * columns, 128), nn.ReLU(inplace=True),   # 128
    )  # fmt: skip


def decoder(shape: Shape, latent_dim: int) -> nn.Sequential:
    """Returns the decoder, which maps latents to logits."""
    (channels, height, width), extra = shape, _extra_strides(shape)
    scale = 2 ** (1 + extra)
    rows, columns = math.ceil(height / scale), math.ceil(width / scale)
    upsampling = []  # Empty for CIFAR-10.
    for _ in range(extra):
        upsampling += [nn.ConvTranspose2d(32, 32, 4, stride=2, padding=1), nn.ReLU(inplace=True)]
    layers = nn.Sequential(
        nn.Linear(latent_dim, 128), nn.ReLU(inplace=True),               # 128
        nn.Linear(128, 32 * rows * columns), nn.ReLU(inplace=True),      # 8192
        nn.Unflatten(1, (32, rows, columns)),                            # 32×16×16
        nn.ConvTranspose2d(32, 32, 2), _crop_and_relu(),                 # 32×16×16
        nn.ConvTranspose2d(32, 32, 2), _crop_and_relu(),                 # 32×16×16
        *upsampling,
        nn.ConvTranspose2d(32, 32, 3, stride=2), nn.ReLU(inplace=True),  # 32×33×33
        # The paper calls this layer transposed, but that would give 34×34 pixels.
        nn.Conv2d(32, channels, 2),                                      # 3×32×32
    )  # fmt: skip
    if height % scale or width % scale:  # Negative padding crops to the image's size.
        layers.append(nn.ZeroPad2d((0, width - scale * columns, 0, height - scale * rows)))
    return layers


def _crop_and_relu() -> nn.Module:
    """Drops the last row and column, as Keras's `padding="same"` does in the author's code."""
    return nn.Sequential(nn.ZeroPad2d((0, -1, 0, -1)), nn.ReLU(inplace=True))


def _extra_strides(shape: Shape) -> int:
    """Returns the number of added stride-2 layers: one for each doubling of size past 48 pixels."""
    _, height, width = shape
    doublings = max(0, math.ceil(math.log2(math.sqrt(height * width) / 48)))
    # The shorter side must keep at least 8 pixels.
    return min(doublings, int(math.log2(min(height, width) / 8)))
