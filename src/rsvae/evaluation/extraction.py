"""Runs images through a feature network, and stores the features."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from rsvae.config.registry import EXTRACTORS
from rsvae.util import files, runtime
from rsvae.util.downloads import cache_dir
from rsvae.util.fingerprints import short_hash
from rsvae.util.loading import load
from rsvae.util.pixels import Pixels, in_batches, joined
from rsvae.util.progress import with_progress

GPU_BATCH = 256
AUTOCAST = {"float16": torch.float16, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Features:
    """Feature vectors (n, d), and the `origin` of the `Extractor` that computed them."""

    values: torch.Tensor
    origin: dict[str, str]

    def save(self, path: Path) -> None:
        files.write(path, safetensors.torch.save({"features": self.values}, self.origin))

    @classmethod
    def load(cls, path: Path) -> "Features":
        with safetensors.safe_open(path, "pt") as file:
            return cls(file.get_tensor("features"), dict(sorted(file.metadata().items())))


class Extractor:
    """A feature network of the registry, loaded on a device.

    `origin` identifies it by its name, its precision and the SHA-256 of its weights file. For
    Inception it also has `tensors_sha256`, which does not depend on how the file was saved.

    `precision` is float32, tf32, float16 or bfloat16. Where the device has no TF32, tf32 is
    computed and recorded as float32. `compiled` runs the network through `torch.compile`.
    """

    def __init__(
        self,
        name: str,
        weights: Path,
        device: torch.device,
        precision: str = "float32",
        compiled: bool = False,
    ) -> None:
        precision = runtime.actual_precision(precision, device)
        self.network = load(EXTRACTORS[name].code)(weights).eval().to(device)
        self.device, self.layout = device, runtime.layout(device, precision)
        self.network.to(memory_format=self.layout)
        self.batch_size = EXTRACTORS[name].cpu_batch if device.type == "cpu" else GPU_BATCH
        checksum = files.sha256(weights / "model.safetensors" if weights.is_dir() else weights)
        self.origin = {"network": name, "weights_sha256": checksum, "precision": precision}
        if name == "inception":
            self.origin["tensors_sha256"] = self.network.tensors_sha256
        if compiled:
            self.network.compile()

    @torch.no_grad()
    def __call__(self, batches: Iterable[Pixels], count: int, name: str = "images") -> Features:
        """Returns the features of `count` uint8 images. `name` labels the progress bar."""
        precision = self.origin["precision"]
        split = (part for pixels in batches for part in in_batches(pixels, self.batch_size))
        parts = with_progress(f"{self.origin['network']} features of {name}", split, count)
        with (
            torch.autocast(self.device.type, AUTOCAST.get(precision), precision in AUTOCAST),
            runtime.tf32(precision == "tf32"),
        ):
            return Features(
                torch.from_numpy(joined(map(self._features, parts), count)), self.origin
            )

    def _features(self, images: Pixels) -> NDArray[np.float32]:
        rgb = torch.from_numpy(images).to(self.device).float().div_(255).expand(-1, 3, -1, -1)
        outputs: torch.Tensor = self.network(rgb.contiguous(memory_format=self.layout))
        return outputs.float().cpu().numpy()


def tf32_marker(extractor: str, gpu_name: str) -> Path:
    """Returns the file that `rsvae check` creates if a network's TF32 features pass on a GPU."""
    return cache_dir() / "tf32_features" / short_hash([extractor, gpu_name, torch.__version__])


def write_features(
    *,
    weights: Path,
    images: Path,
    features: Path,
    extractor: str,
    count: int,
    precision: str,
    device: str,
) -> None:
    """Writes the features of the first `count` images of the .npy `images` to `features`."""
    extract = Extractor(extractor, weights, runtime.prepare(device), precision)
    first = np.load(images, mmap_mode="r")[:count]
    extract([first], len(first), str(images)).save(features)
