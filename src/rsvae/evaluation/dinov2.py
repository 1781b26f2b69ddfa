"""DINOv2's class token as features (Oquab et al., 2023; as a score, Stein et al., 2023)."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.layers import use_fast_linear
from rsvae.util.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dinov2(nn.Module):
    """Maps RGB images in [0, 1] to features, after resizing them to 224 × 224 with no crop."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        from transformers import Dinov2Model  # `weights.locate` checks that it is installed.

        loaded: Any = Dinov2Model.from_pretrained(
            folder, use_safetensors=True, local_files_only=True, output_loading_info=True
        )
        self.network, loading = loaded
        if loading["missing_keys"]:  # transformers would fill them with random numbers.
            raise InputError(f"{folder} does not hold a DINOv2 model")
        use_fast_linear(self.network)
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        resized = functional.interpolate(images, (224, 224), mode="bicubic", antialias=True)
        features: Tensor = self.network((resized.clamp(0, 1) - self.mean) / self.std).pooler_output
        return features
