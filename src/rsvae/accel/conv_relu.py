"""A frozen convolution and its ReLU as one oneDNN call, which speeds up Inception on a CPU."""

import torch
from torch import Tensor, nn

from rsvae.accel.matmul import suits_onednn

# Private operators, which torch.compile emits for frozen networks. Without them, torch's run.
_FUSED = getattr(torch.ops.mkldnn, "_convolution_pointwise", None)
_PACK = getattr(torch.ops.mkldnn, "_reorder_convolution_weight", None)


class FusedConvReLU(nn.Module):
    """Computes `relu(conv(x))` for a convolution whose weights never change.

    It packs the weights into oneDNN's layout once. torch's own layer repacks them at every call,
    and on one thread sends 1×1 convolutions to MKL, which is slower.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.packed: Tensor | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        conv = self.conv
        if _FUSED is None or _PACK is None or torch.is_grad_enabled() or not suits_onednn(inputs):
            return torch.relu_(conv(inputs))
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if self.packed is None:
            self.packed = _PACK(conv.weight, *geometry, inputs.shape)
        outputs: Tensor = _FUSED.default(inputs, self.packed, conv.bias, *geometry, "relu", [], "")
        return outputs
