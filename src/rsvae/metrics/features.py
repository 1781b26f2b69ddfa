"""Images to features, in batches."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from rsvae import files
from rsvae.data.collection import Collection
from rsvae.errors import InputError
from rsvae.models.model import to_unit_range
from rsvae.progress import progress

# On a CPU, small batches keep a large network's maps in the cache.
CPU_BATCH = {"inception": 4, "dinov2": 8, "classifier": 256}
GPU_BATCH = 256
LEAST_IMAGES = 4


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
            return cls(file.get_tensor("features"), file.metadata())


class Extractor:
    def __init__(
        self, name: str, weights: Path, device: torch.device, precision: str = "float32"
    ) -> None:
        self.network = _network(name, weights).eval().to(device)
        self.network.to(memory_format=torch.channels_last)
        self.device = device
        self.batch_size = CPU_BATCH[name] if device.type == "cpu" else GPU_BATCH
        checksum = files.sha256(weights / "model.safetensors" if weights.is_dir() else weights)
        self.origin = {"network": name, "weights_sha256": checksum, "precision": precision}

    @torch.no_grad()
    def __call__(self, images: Collection) -> Features:
        """Streams the images: only their features are kept."""
        halved = self.origin["precision"] == "bfloat16"
        values, done = torch.empty(0), 0
        with (
            progress(f"{self.origin['network']} features of {images.name}", len(images)) as report,
            torch.autocast(self.device.type, torch.bfloat16, enabled=halved),
        ):
            for pixels in images.batches():
                for batch in torch.from_numpy(pixels).split(self.batch_size):
                    colour = to_unit_range(batch.to(self.device)).expand(-1, 3, -1, -1)
                    some = self.network(colour.contiguous(memory_format=torch.channels_last))
                    values = values if done else torch.empty(len(images), some.shape[1])
                    values[done : done + len(some)] = some
                    done += len(some)
                    report(done, "")
        return Features(values, self.origin)


def require_enough(images: Collection) -> None:
    if len(images) < LEAST_IMAGES:
        raise InputError(
            f"{images.name} has {len(images)} of the {LEAST_IMAGES} images that a score needs"
        )


def _network(name: str, weights: Path) -> nn.Module:
    # Imported here, because torchvision and transformers each take seconds.
    if name == "inception":
        from rsvae.metrics.inception import Inception

        return Inception(weights)
    if name == "dinov2":
        from rsvae.metrics.dinov2 import Dinov2

        return Dinov2(weights)
    from rsvae.metrics.classifier import Classifier

    return Classifier(weights)
