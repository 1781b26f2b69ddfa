"""Writes what the figures show of a trained model: image sheets, latents and a linear probe."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.config.paths import TRAINING_CODES, WEIGHTS
from rsvae.evaluation import samplers
from rsvae.models.model import Model, to_bytes
from rsvae.models.saved import load_run
from rsvae.util import files, runtime
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels
from rsvae.util.sizes import MAX_TEST_IMAGES

IMAGES_PER_SHEET, INTERPOLATIONS, INTERPOLATION_STEPS = 64, 2, 10
MAX_TRAVERSED_DIMS = 64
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
    save_training_latents(model, weights.parent, np.load(images, "r"), training_codes, count)
    shown = _sheets(model, np.load(test_images, "r"), seed)
    with files.replacing(sheets) as partial:
        np.savez_compressed(partial, allow_pickle=False, **shown)

    arrays: dict[str, NDArray[Any]] = {}
    accuracy = {}
    if model.encoder is not None:
        # Both sets are shuffled, so their first images are a random subset.
        labelled_first = np.argsort(np.load(labels) < 0, kind="stable")
        train = _encode(model, images, labels, labelled_first[:MAX_TEST_IMAGES])
        test = _encode(model, test_images, test_labels, slice(MAX_TEST_IMAGES))
        arrays = {"codes": test.latents, "labels": test.labels}
        arrays["traversals"] = _traversals(model, test.latents)
        if np.isfinite(train.latents).all():
            arrays["plane"] = class_plane(train)
            accuracy = linear_probe(train, test)
    with files.replacing(codes) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    files.write_json(probe, accuracy)


def save_training_latents(
    model: Model, run: Path, images: Pixels, out: Path, at_least: int = 0
) -> None:
    """Saves the training images' latents, so that `rsvae sample` does not need the images."""
    latents = samplers.encode_training_images(model, images, at_least)
    with files.replacing(out) as partial:
        np.savez(partial, codes=latents.numpy(), weights_sha256=files.sha256(run / WEIGHTS))


def load_training_latents(run: Path) -> Tensor:
    """Returns a run's saved latents, unless it has been trained further since they were saved."""
    if (run / TRAINING_CODES).exists():
        with np.load(run / TRAINING_CODES) as saved:
            if saved["weights_sha256"] == files.sha256(run / WEIGHTS):
                return torch.from_numpy(saved["codes"])
    raise InputError(f"{run} has no latents of its training images: give them with --data SOURCE")


def reconstructions(model: Model, images: Pixels) -> Pixels:
    """Returns the reconstructions of uint8 images, as uint8."""
    return to_bytes(model.reconstruct(torch.from_numpy(images))).cpu().numpy()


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


def _sheets(model: Model, test_images: Pixels, seed: int) -> dict[str, Pixels]:
    """Returns the images for figures. They are the first of each kind, so none is hand-picked."""
    samples = np.concatenate(list(samplers.sample_batches(model, IMAGES_PER_SHEET, seed)))
    if model.encoder is None:
        return {"samples": samples}
    originals = np.array(test_images[: IMAGES_PER_SHEET // 2])
    ends = model.encode(torch.from_numpy(originals[: 2 * INTERPOLATIONS]))
    pairs = ends.view(-1, 2, 1, model.latent_dim)
    fractions = torch.linspace(0, 1, INTERPOLATION_STEPS, device=model.device)[:, None]
    paths = torch.lerp(pairs[:, 0], pairs[:, 1], fractions).flatten(0, 1)
    return {
        "samples": samples,
        "originals": originals,
        "reconstructions": reconstructions(model, originals),
        "interpolations": to_bytes(model.decode(paths)).cpu().numpy(),
    }


def _encode(model: Model, images: Path, labels: Path, rows: slice | NDArray[np.intp]) -> Encoded:
    return Encoded(model.encode(np.load(images, "r")[rows]).cpu().numpy(), np.load(labels)[rows])


def _traversals(model: Model, latents: NDArray[Any]) -> Pixels:
    """Decodes the first latent, moved along each dimension: (dimensions, steps, C, H, W)."""
    widest = np.sort(np.argsort(-latents.var(0), kind="stable")[:MAX_TRAVERSED_DIMS])
    moved = np.tile(latents[0], (len(widest), len(TRAVERSAL), 1))
    for row, dimension in enumerate(widest):
        moved[row, :, dimension] = TRAVERSAL
    images = to_bytes(model.decode(torch.from_numpy(moved).flatten(0, 1)))
    return images.cpu().numpy().reshape(*moved.shape[:2], *model.shape)
