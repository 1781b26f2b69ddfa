"""A convolution with fixed weights and its ReLU, as one call of oneDNN."""

import torch
from torch import Tensor, nn

from rsvae.accel.matmul import suits_onednn

# Private: torch's compiler emits them for frozen networks.
_FUSED = getattr(torch.ops.mkldnn, "_convolution_pointwise", None)
_PACK = getattr(torch.ops.mkldnn, "_reorder_convolution_weight", None)


class RectifiedConvolution(nn.Module):
    """torch would rearrange the weights at each call and, on one thread, give 1×1 ones to MKL."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.packed: Tensor | None = None

    def forward(self, maps: Tensor) -> Tensor:
        layer = self.convolution
        if _FUSED is None or _PACK is None or torch.is_grad_enabled() or not suits_onednn(maps):
            return torch.relu_(layer(maps))
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        if self.packed is None:
            self.packed = _PACK(layer.weight, *geometry, maps.shape)
        rectified: Tensor = _FUSED.default(maps, self.packed, layer.bias, *geometry, "relu", [], "")
        return rectified
