"""What an auto-encoder's codes hold: the test codes, a traversal of each dimension, and a probe."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rsvae.evaluation import probes
from rsvae.evaluation.probes import Labelled
from rsvae.models.model import Model, to_bytes
from rsvae.util import files
from rsvae.util.sizes import MAX_TEST_IMAGES

MAX_TRAVERSED = 64
# The values that a dimension is set to, in standard deviations of the prior.
TRAVERSAL = range(-3, 4)


def write(
    model: Model, train: tuple[Path, Path], test: tuple[Path, Path], codes: Path, probe: Path
) -> None:
    """`train` and `test` are each an .npy of images and one of their labels."""
    arrays: dict[str, NDArray[Any]] = {}
    record = {}
    if model.encoder is not None:
        known, unseen = _encoded(model, *train), _encoded(model, *test)
        arrays = {"codes": unseen.codes, "labels": unseen.labels}
        arrays["traversals"] = _traversals(model, unseen.codes)
        if np.isfinite(known.codes).all():
            arrays["plane"] = probes.class_plane(known)
            record = probes.linear_probe(known, unseen)
    with files.replacing(codes) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    files.write_json(probe, record)


def _encoded(model: Model, images: Path, labels: Path) -> Labelled:
    """The first images, which are a random choice since the sets were shuffled."""
    pixels, classes = (np.load(path, "r")[:MAX_TEST_IMAGES] for path in (images, labels))
    return Labelled(model.encode(pixels).cpu().numpy(), np.array(classes))


def _traversals(model: Model, codes: NDArray[Any]) -> NDArray[np.uint8]:
    """The first code, moved along each dimension: (dimensions, steps, channels, height, width)."""
    widest = np.sort(np.argsort(-codes.var(0), kind="stable")[:MAX_TRAVERSED])
    moved = np.tile(codes[0], (len(widest), len(TRAVERSAL), 1))
    for row, dimension in enumerate(widest):
        moved[row, :, dimension] = TRAVERSAL
    images = to_bytes(model.decode(torch.from_numpy(moved).flatten(0, 1)))
    return images.cpu().numpy().reshape(*moved.shape[:2], *model.shape)
