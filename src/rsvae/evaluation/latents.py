"""Writes what the figures show of a trained model: image sheets, latents and a linear probe."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.config.paths import TRAINING_CODES, WEIGHTS
from rsvae.evaluation import samplers
from rsvae.evaluation.samplers import Latents
from rsvae.models.model import Model, to_bytes
from rsvae.models.saved import load_run
from rsvae.util import files, runtime
from rsvae.util.errors import InputError
from rsvae.util.limits import require_memory
from rsvae.util.pixels import Pixels
from rsvae.util.sizes import MAX_TEST_IMAGES

IMAGES_PER_SHEET, INTERPOLATIONS, INTERPOLATION_STEPS = 64, 2, 10
SAMPLES_PER_CLASS = 8
# A sheet has at most this many rows. Above 128 × 128 it has fewer, down to `MIN_ROWS`.
MAX_SHEET_CLASSES, MAX_TRAVERSED_DIMS, MIN_ROWS = 100, 64, 10
# The values that a traversed dimension takes, in standard deviations of the prior.
TRAVERSAL = range(-3, 4)
# In `class_plane`, the weight of the latents' own spread relative to that of the class means,
# and the number of latents that estimate it.
SPREAD_WEIGHT, SPREAD_LATENTS = 0.03, 1000


class Encoded(NamedTuple):
    """Latents (n, latent_dim) and their labels (n,), with −1 for an unlabelled image."""

    latents: NDArray[Any]
    labels: NDArray[np.int64]

    def labelled(self) -> "Encoded":
        return Encoded(self.latents[self.labels >= 0], self.labels[self.labels >= 0])


def write_latents(
    *,
    weights: Path,
    images: Path,
    labels: Path,
    test_images: Path,
    test_labels: Path,
    sheets: Path,
    codes: Path,
    training_codes: Path,
    probe: Path,
    count: int,
    seed: int,
    network: str,
) -> None:
    """Writes `sheets`, `codes`, `training_codes` and `probe` for the model in `weights`.

    `training_codes` holds enough latents for `count` reconstructions. A GAN has no encoder, so
    its `sheets` holds only samples and the other three files are empty.
    """
    model = load_run(weights.parent, device=runtime.prepare("cpu"), network=network)
    train_pixels, train_numbers = np.load(images, "r"), np.load(labels)
    test_pixels, test_numbers = np.load(test_images, "r"), np.load(test_labels)
    save_training_latents(model, weights.parent, train_pixels, train_numbers, training_codes, count)
    shown = _sheets(model, test_pixels, test_numbers, seed)
    with files.replacing(sheets) as partial:
        np.savez_compressed(partial, allow_pickle=False, **shown)

    arrays: dict[str, NDArray[Any]] = {}
    accuracy = {}
    if model.encoder is not None:
        # Both sets are shuffled, so their first images are a random subset.
        labelled_first = np.argsort(train_numbers < 0, kind="stable")
        train = _encode(model, train_pixels, train_numbers, labelled_first)
        test = _encode(model, test_pixels, test_numbers, np.arange(len(test_pixels)))
        arrays = {"codes": test.latents, "labels": test.labels}
        arrays["traversals"] = _traversals(model, test)
        if np.isfinite(train.latents).all():
            arrays["plane"] = class_plane(train)
            accuracy = linear_probe(train, test)
    with files.replacing(codes) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    files.write_json(probe, accuracy)


def save_training_latents(
    model: Model, run: Path, images: Pixels, labels: NDArray[Any], out: Path, at_least: int = 0
) -> None:
    """Saves the training images' latents, so that `rsvae sample` does not need the images."""
    latents = samplers.encode_training_images(model, images, labels, at_least)
    arrays = {"codes": latents.values, "weights_sha256": files.sha256(run / WEIGHTS)}
    if latents.labels is not None:
        arrays["labels"] = latents.labels
    with files.replacing(out) as partial:
        np.savez(partial, allow_pickle=False, **{k: np.asarray(v) for k, v in arrays.items()})


def load_training_latents(run: Path) -> Latents:
    """Returns a run's saved latents. Raises an error if they are missing or of other weights."""
    if (run / TRAINING_CODES).exists():
        with np.load(run / TRAINING_CODES) as saved:
            if saved["weights_sha256"] == files.sha256(run / WEIGHTS):
                names = [name for name in ("codes", "labels") if name in saved]
                return Latents(*(torch.from_numpy(saved[name]) for name in names))
    raise InputError(f"{run} has no latents of its training images: give them with --data SOURCE")


def decoded(model: Model, latents: Tensor, labels: NDArray[Any] | None) -> Pixels:
    """Decodes latents to uint8 images, holding one batch of floats at a time.

    Only a conditional model uses `labels`.
    """
    images = np.empty((len(latents), *model.shape), np.uint8)
    for start in range(0, len(latents), model.batch_size):
        rows = slice(start, start + model.batch_size)
        given = labels[rows] if model.classes and labels is not None else None
        images[rows] = to_bytes(model.decode(latents[rows], labels=given)).cpu().numpy()
    return images


def linear_probe(train: Encoded, test: Encoded) -> dict[str, float]:
    """Returns the test accuracy of logistic regression on standardised latents, and the counts.

    Unlabelled images are left out. The result is empty unless there are two classes to learn.
    """
    from sklearn.linear_model import LogisticRegression  # Slow to import, and only needed here.

    train, test = train.labelled(), test.labelled()
    if len(np.unique(train.labels)) < 2 or not len(test.labels):
        return {}
    mean, std = train.latents.mean(0, np.float64), train.latents.std(0, np.float64)
    std[std == 0] = 1
    probe = LogisticRegression(max_iter=300).fit((train.latents - mean) / std, train.labels)
    return {
        "accuracy": float(probe.score((test.latents - mean) / std, test.labels)),
        "train_images": len(train.labels),
        "test_images": len(test.labels),
    }


def class_plane(train: Encoded) -> NDArray[Any]:
    """Returns the two orthonormal directions (latent_dim, 2) that best separate the class means.

    Plain PCA finds nothing in latents that follow N(0, I). It only decides what the classes leave
    open: the second direction if there are two classes, and both if there are none.
    """
    if train.latents.shape[1] == 2:
        return np.eye(2)
    centred = train.latents - train.latents.mean(0, np.float64)
    subset = centred[:SPREAD_LATENTS]
    rows = [SPREAD_WEIGHT * subset / len(subset) ** 0.5]
    for label in np.unique(train.labelled().labels):
        in_class = train.labels == label
        rows.append(centred[in_class].mean(0, keepdims=True) * in_class.mean() ** 0.5)
    return np.linalg.svd(np.concatenate(rows), full_matrices=False).Vh[:2].T


def _sheets(model: Model, images: Pixels, labels: NDArray[Any], seed: int) -> dict[str, Pixels]:
    """Returns the images for figures. They are the first of each kind, so none is hand-picked."""
    samples = np.concatenate(list(samplers.sample_batches(model, IMAGES_PER_SHEET, seed)))
    sheets = {"samples": samples}
    if model.classes:
        classes = min(model.classes, _max_rows(model, MAX_SHEET_CLASSES))
        rows = class_samples(model, classes, SAMPLES_PER_CLASS, seed)
        sheets["class_samples"] = np.stack(list(rows))
    if model.encoder is None:
        return sheets
    originals = np.array(images[: IMAGES_PER_SHEET // 2])
    latents = torch.from_numpy(_encode(model, images, labels, np.arange(len(originals))).latents)
    ends = _encode(model, images, labels, np.arange(2 * INTERPOLATIONS))
    pairs = torch.from_numpy(ends.latents).view(-1, 2, 1, model.latent_dim)
    fractions = torch.linspace(0, 1, INTERPOLATION_STEPS)[:, None]
    paths = torch.lerp(pairs[:, 0], pairs[:, 1], fractions).flatten(0, 1)
    return sheets | {
        "originals": originals,
        "reconstructions": decoded(model, latents, labels[: len(originals)]),
        # A conditional model decodes each step as the class of the nearer end.
        "interpolations": decoded(model, paths, ends.labels.repeat(INTERPOLATION_STEPS // 2)),
    }


def class_samples(model: Model, classes: int, per_class: int, seed: int) -> Iterator[Pixels]:
    """Yields samples (per_class, C, H, W) of each of a conditional model's first `classes`.

    All classes get the same latents, so the rows of a sheet differ only by their label.
    """
    require_memory(f"a row of {per_class:,} images", 2 * per_class * math.prod(model.shape))
    generator = torch.Generator().manual_seed(seed)
    latents = torch.randn(per_class, model.latent_dim, generator=generator)
    for label in range(classes):
        yield decoded(model, latents, np.full(per_class, label))


def _max_rows(model: Model, rows: int) -> int:
    return max(MIN_ROWS, min(rows, rows * 128**2 // math.prod(model.shape[1:])))


def _encode(model: Model, images: Pixels, labels: NDArray[Any], rows: NDArray[np.intp]) -> Encoded:
    """Encodes the first `MAX_TEST_IMAGES` of `rows`."""
    first = rows[:MAX_TEST_IMAGES]
    return Encoded(samplers.encode_rows(model, images, labels, first), labels[first])


def _traversals(model: Model, test: Encoded) -> Pixels:
    """Decodes the first latent, moved along each dimension: (dimensions, steps, C, H, W)."""
    by_variance = np.argsort(-test.latents.var(0), kind="stable")
    widest = np.sort(by_variance[: _max_rows(model, MAX_TRAVERSED_DIMS)])
    moved = np.tile(test.latents[0], (len(widest), len(TRAVERSAL), 1))
    for row, dimension in enumerate(widest):
        moved[row, :, dimension] = TRAVERSAL
    latents = torch.from_numpy(moved).flatten(0, 1)
    images = decoded(model, latents, test.labels[:1].repeat(len(latents)))
    return images.reshape(*moved.shape[:2], *model.shape)
