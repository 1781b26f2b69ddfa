"""Encodes and reconstructs a source with a trained run. Their classes are matched by name."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from rsvae.config import records
from rsvae.data import export
from rsvae.data.collection import Collection, Labels, short_list
from rsvae.evaluation.latents import decoded
from rsvae.evaluation.samplers import Latents
from rsvae.models.model import Model
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels, joined


def encode(run: Path, model: Model, images: Collection, label: str | None = None) -> Latents:
    """Returns the images' latents.

    A conditional model encodes all the images as the class `label`, or else each as its own class.
    """
    labels = _labels(run, model, images, label)
    batches = (model.encode(x, labels=y).cpu().numpy() for x, y in _batches(model, images, labels))
    latents = torch.from_numpy(joined(batches, len(images)))
    return Latents(latents, None if labels is None else torch.from_numpy(labels))


def reconstruction_pairs(
    run: Path, model: Model, images: Collection, label: str | None
) -> Iterator[Pixels]:
    """Yields batches in which each image is followed by its reconstruction. See `encode`."""
    for batch, labels in _batches(model, images, _labels(run, model, images, label)):
        yield export.paired(batch, decoded(model, model.encode(batch, labels=labels), labels))


def require_conditional(run: Path, model: Model, option: str) -> None:
    if not model.classes:
        raise InputError(f"{option} needs a run with `conditional: true`, and {run} is not one")


def class_number(run: Path, model: Model, label: str) -> int:
    """Returns the model's number for a class that is given by its name or by that number."""
    require_conditional(run, model, "--label")
    names = _class_names(run, model)
    # Among the classes 1, 2 and 3, the label 0 must not mean the first one.
    has_numeric_names = any(re.fullmatch(r"-?[\d.]+", name) for name in names)
    choices = names if label in names or has_numeric_names else [*map(str, range(model.classes))]
    if label not in choices:
        raise InputError(f"{run} has no class {label}: choose from {short_list(names)}")
    number = choices.index(label)
    if number >= model.classes or not model.class_shares[number]:
        raise InputError(f"{run} had no training image of the class {label}: choose another")
    return number


def _class_names(run: Path, model: Model) -> list[str]:
    return list(records.read(run).get("class_names") or map(str, range(model.classes)))


def _labels(run: Path, model: Model, images: Collection, label: str | None) -> Labels | None:
    """Returns each image's class as the model numbers it, which may differ from the source."""
    if label is not None:
        return np.full(len(images), class_number(run, model, label))
    if not model.classes:
        return None
    present, inverse = np.unique(images.labels(), return_inverse=True)
    if present[0] < 0:
        raise InputError(
            f"{run} is conditional, and {images.name} has images without a label: label them, "
            "or give one class for all with --label"
        )
    names = _class_names(run, model)
    if tuple(names) == images.classes:  # Two classes can have one name, as in ImageNet.
        return images.labels()
    wanted = [images.classes[number] for number in present]
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(f"{run} has no class {unknown[0]}: its classes are {short_list(names)}")
    return np.array([*map(names.index, wanted)])[inverse]


def _batches(
    model: Model, images: Collection, labels: Labels | None
) -> Iterator[tuple[Pixels, Labels | None]]:
    """Yields the images and labels in batches, converting grey to RGB for a colour model."""
    if images.shape[0] > model.shape[0]:
        raise InputError(f"{images.name} has colour images, and the model takes grey ones")
    done = 0
    for batch in images.batches_with_progress():
        rows = slice(done, done + len(batch))
        done = rows.stop
        colour = batch.repeat(model.shape[0] // images.shape[0], axis=1)
        yield colour, None if labels is None else labels[rows]
