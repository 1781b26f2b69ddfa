"""The fused convolution and ReLU against torch's own layers."""

import pytest
import torch

from rsvae.accel import conv_relu
from rsvae.accel.matmul import suits_onednn


@pytest.mark.parametrize("missing", [None, "_FUSED", "_PACK"])
@pytest.mark.parametrize("geometry", [(1,), (3, 2), ((1, 7), 1, (0, 3))])
def test_it_matches_torch_with_or_without_the_private_operators(monkeypatch, missing, geometry):
    if missing:
        monkeypatch.setattr(conv_relu, missing, None)
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(8, 20, *geometry)
    fused = conv_relu.FusedConvReLU(plain)
    for count in (4, 1):
        inputs = torch.randn(count, 8, 9, 11).contiguous(memory_format=torch.channels_last)
        with torch.no_grad():
            torch.testing.assert_close(fused(inputs), plain(inputs).relu())
    assert (fused.packed is not None) == (not missing and suits_onednn(inputs))
    assert fused(inputs).requires_grad
