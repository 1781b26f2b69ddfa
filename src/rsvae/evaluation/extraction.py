"""Images to features, in batches."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from rsvae.config.registry import EXTRACTORS
from rsvae.evaluation.sets import Features
from rsvae.util import devices, files, runtime
from rsvae.util.loading import load
from rsvae.util.pixels import Pixels
from rsvae.util.progress import progress

GPU_BATCH = 256
READ_AT_ONCE = 1024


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
    """Of the first `count` images of an .npy."""
    extract = Extractor(extractor, weights, runtime.prepare(device), precision)
    first = np.load(images, mmap_mode="r")[:count]
    starts = range(0, len(first), READ_AT_ONCE)
    batches = (np.array(first[start : start + READ_AT_ONCE]) for start in starts)
    extract(batches, len(first), str(images)).save(features)


class Extractor:
    def __init__(
        self, name: str, weights: Path, device: torch.device, precision: str = "float32"
    ) -> None:
        self.network = load(EXTRACTORS[name].code)(weights).eval().to(device)
        self.device, self.layout = device, devices.layout(device, precision)
        self.network.to(memory_format=self.layout)
        self.batch_size = EXTRACTORS[name].cpu_batch if device.type == "cpu" else GPU_BATCH
        checksum = files.sha256(weights / "model.safetensors" if weights.is_dir() else weights)
        self.origin = {"network": name, "weights_sha256": checksum, "precision": precision}

    @torch.no_grad()
    def __call__(self, batches: Iterable[Pixels], count: int, name: str = "images") -> Features:
        """Streams the images: only their features are kept."""
        in_bfloat16 = self.origin["precision"] == "bfloat16"
        values, done = torch.empty(0), 0
        with (
            progress(f"{self.origin['network']} features of {name}", count) as report,
            torch.autocast(self.device.type, torch.bfloat16, enabled=in_bfloat16),
        ):
            for pixels in batches:
                for batch in torch.from_numpy(pixels).split(self.batch_size):
                    colour = batch.to(self.device).float().div_(255).expand(-1, 3, -1, -1)
                    some = self.network(colour.contiguous(memory_format=self.layout))
                    values = values if done else torch.empty(count, some.shape[1])
                    values[done : done + len(some)] = some
                    done += len(some)
                    report(done, "")
        return Features(values, self.origin)
