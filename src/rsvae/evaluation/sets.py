"""The features of a set of images, and their file."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from rsvae.util import files


@dataclass(frozen=True)
class Features:
    values: Tensor
    origin: dict[str, str]
    """The network's name, the SHA-256 of its weights, and the precision."""

    def save(self, path: Path) -> None:
        files.write(path, safetensors.torch.save({"features": self.values}, self.origin))

    @classmethod
    def load(cls, path: Path) -> "Features":
        with safetensors.safe_open(path, "pt") as file:
            return cls(file.get_tensor("features"), dict(sorted(file.metadata().items())))
