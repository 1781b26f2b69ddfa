"""The 2015 Inception network that defines FID, built from pytorch-fid's blocks."""

import hashlib
import pickle
from pathlib import Path

import torch
import torchvision
from pytorch_fid import inception as blocks
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.conv_relu import FusedConvReLU
from rsvae.evaluation.weights import INCEPTION
from rsvae.util.errors import InputError


class Inception(nn.Module):
    """Maps RGB images in [0, 1] to the 2048 features of the last pooling layer."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        network = untrained()
        try:
            # The unused head must match too: only its size tells this network from torchvision's.
            network.load_state_dict(torch.load(weights, "cpu", weights_only=True))
        except (OSError, EOFError, KeyError, RuntimeError, TypeError, pickle.UnpicklingError):
            raise InputError(
                f"{weights} is missing, cut off, or not the FID Inception network: "
                f"put {INCEPTION.mirrors[0]}{INCEPTION.name} there"
            ) from None
        self.tensors_sha256 = _hash_tensors(network.eval())
        for parent in list(network.modules()):
            for name, child in parent.named_children():
                if isinstance(child, torchvision.models.inception.BasicConv2d):
                    folded = nn.utils.fuse_conv_bn_eval(child.conv, child.bn)
                    setattr(parent, name, FusedConvReLU(folded))
        *layers, _dropout, _classifier = network.children()
        self.layers = nn.Sequential(*layers, nn.Flatten())

    def forward(self, images: Tensor) -> Tensor:
        resized = functional.interpolate(images, (299, 299), mode="bilinear")
        features: Tensor = self.layers(2 * resized - 1)
        return features


def untrained() -> nn.Module:
    """Returns the network without its weights, which pytorch-fid's constructor would download."""
    network: nn.Module = torchvision.models.Inception3(1008, aux_logits=False, init_weights=False)
    network.Mixed_5b = blocks.FIDInceptionA(192, pool_features=32)
    network.Mixed_5c = blocks.FIDInceptionA(256, pool_features=64)
    network.Mixed_5d = blocks.FIDInceptionA(288, pool_features=64)
    for letter, channels in zip("bcde", (128, 160, 160, 192), strict=True):
        setattr(network, f"Mixed_6{letter}", blocks.FIDInceptionC(768, channels_7x7=channels))
    network.Mixed_7b = blocks.FIDInceptionE_1(1280)
    network.Mixed_7c = blocks.FIDInceptionE_2(2048)
    return network


def _hash_tensors(network: nn.Module) -> str:
    """Returns the SHA-256 of the names and float32 values of the tensors that FID uses."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        if not name.startswith("fc.") and not name.endswith(".num_batches_tracked"):
            digest.update(name.encode() + tensor.numpy().astype("<f4").tobytes())
    return digest.hexdigest()
