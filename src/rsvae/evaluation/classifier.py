"""A small classifier, trained on the dataset itself, whose features give a cheap score."""

import math
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from rsvae.accel.layers import Linear
from rsvae.util import files, runtime
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels, in_batches

SIDE, FEATURES = 32, 128
BATCH_SIZE, MAX_STEPS, MAX_EPOCHS = 128, 900, 30


class Classifier(nn.Module):
    """Maps RGB images in [0, 1] to the 128 activations of the last hidden layer."""

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 32, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Flatten(), Linear(64 * (SIDE // 8) ** 2, FEATURES), nn.ReLU()),
        )
        if weights:
            try:
                self.load_state_dict(safetensors.torch.load_file(weights))
            except (safetensors.SafetensorError, RuntimeError):
                raise InputError(f"{weights} is not a classifier trained by rsvae") from None

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(2 * _resize(images) - 1)
        return features


def write_classifier(
    *, images: Path, labels: Path, weights: Path, record: Path, device: str
) -> None:
    """Trains on the .npy files `images` and `labels`, and writes `weights` and `record`."""
    pixels, classes = np.load(images, "r"), torch.from_numpy(np.load(labels))
    files.write_json(record, train(pixels, classes, weights, runtime.prepare(device)))


def train(images: Pixels, labels: Tensor, out: Path, device: torch.device) -> dict[str, object]:
    """Trains the classifier, saves it to `out`, and returns its task and its training accuracy.

    It learns the labels if at least half of the images have one (−1 is none) and there are two
    classes or more. Otherwise it learns to predict rotations (Gidaris et al., 2018).
    """
    torch.manual_seed(0)
    labelled = (labels >= 0).nonzero().flatten()
    use_labels = 2 * len(labelled) >= len(labels) and len(labels[labelled].unique()) > 1
    rows = labelled if use_labels else torch.arange(len(images))
    classifier = Classifier()
    head = nn.Linear(FEATURES, int(labels.max()) + 1 if use_labels else 4)
    network = nn.Sequential(classifier, head).to(device)
    steps = min(MAX_STEPS, MAX_EPOCHS * math.ceil(len(rows) / BATCH_SIZE))
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    accuracies = []
    for _ in range(steps):
        chosen = rows[torch.randint(len(rows), (BATCH_SIZE,))]
        parts = map(torch.from_numpy, in_batches(images[chosen.numpy()], BATCH_SIZE))
        batch = torch.cat([_resize(part.to(device).float().div_(255)) for part in parts])
        targets = labels[chosen]
        if not use_labels:
            batch = torch.cat([part.rot90(k, (2, 3)) for k, part in enumerate(batch.chunk(4))])
            targets = torch.arange(4).repeat_interleave(BATCH_SIZE // 4)
        logits = network(batch.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        functional.cross_entropy(logits, targets.to(device)).backward()
        optimizer.step()
        schedule.step()
        accuracies.append((logits.argmax(1).cpu() == targets).float().mean())
    files.write(out, safetensors.torch.save(classifier.cpu().state_dict()))
    accuracy = torch.stack(accuracies[-steps // 10 :]).mean().item()
    return {"task": "labels" if use_labels else "rotations", "training_accuracy": accuracy}


def _resize(images: Tensor) -> Tensor:
    if images.shape[2:] == (SIDE, SIDE):
        return images
    shrinks = max(images.shape[2:]) > SIDE
    resized: Tensor = functional.interpolate(images, SIDE, mode="bilinear", antialias=shrinks)
    return resized
