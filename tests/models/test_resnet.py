"""The residual networks, and which network a size gets."""

import pytest
import torch

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.models.resnet import resnet
from rsvae.util.errors import InputError


@pytest.mark.parametrize(
    "shape", [(1, 16, 16), (3, 28, 33), (3, 16, 512), (1, 511, 17), (3, 512, 512)]
)
def test_a_resnet_takes_any_sides_and_reads_every_pixel(shape):
    trunk, decoder = resnet(shape, 5, width=2)
    images = torch.rand(2, *shape, generator=torch.manual_seed(0), requires_grad=True)
    trunk(images).square().sum().backward()
    assert images.grad.abs().sum((0, 1)).all()
    assert decoder(torch.randn(2, 5)).shape == images.shape


def test_the_decoder_for_cifar_starts_at_4_by_4_and_halves_its_channels():
    x, shapes = torch.zeros(2, 5), []
    for layer in resnet((3, 32, 32), 5, width=3)[1][:5]:
        x = layer(x)
        shapes.append(tuple(x.shape[1:]))
    assert shapes[1:] == [(24, 4, 4), (12, 8, 8), (6, 16, 16), (3, 32, 32)]


def test_above_128_pixels_auto_is_the_resnet_and_the_papers_networks_are_refused():
    assert Settings().network_code((3, 128, 128)).endswith(":conv")
    assert Settings().network_code((1, 16, 129)).endswith(":resnet")
    with pytest.raises(InputError, match="network: resnet"):
        Model(Settings(network="conv"), (3, 16, 129))
