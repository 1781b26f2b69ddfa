"""Writes what the figures show of a trained model: image sheets, latents and a linear probe."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.config.paths import TRAINING_CODES, WEIGHTS
from rsvae.evaluation import probes, samplers
from rsvae.evaluation.probes import Labelled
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
    """Write `sheets`, `codes`, `training_codes` and `probe` for the model in `weights`.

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
        train, test = _encode(model, images, labels), _encode(model, test_images, test_labels)
        arrays = {"codes": test.codes, "labels": test.labels}
        arrays["traversals"] = _traversals(model, test.codes)
        if np.isfinite(train.codes).all():
            arrays["plane"] = probes.class_plane(train)
            accuracy = probes.linear_probe(train, test)
    with files.replacing(codes) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    files.write_json(probe, accuracy)


def save_training_latents(
    model: Model, run: Path, images: Pixels, out: Path, at_least: int = 0
) -> None:
    """Save the training images' latents, so that `rsvae sample` does not need the images."""
    latents = samplers.encode_training_images(model, images, at_least)
    with files.replacing(out) as partial:
        np.savez(partial, codes=latents.numpy(), weights_sha256=files.sha256(run / WEIGHTS))


def load_training_latents(run: Path) -> Tensor:
    """Return a run's saved latents, unless it has been trained further since they were saved."""
    if (run / TRAINING_CODES).exists():
        with np.load(run / TRAINING_CODES) as saved:
            if saved["weights_sha256"] == files.sha256(run / WEIGHTS):
                return torch.from_numpy(saved["codes"])
    raise InputError(f"{run} has no latents of its training images: give them with --data SOURCE")


def reconstructions(model: Model, images: Pixels) -> Pixels:
    """Return the reconstructions of uint8 images, as uint8."""
    return to_bytes(model.reconstruct(torch.from_numpy(images))).cpu().numpy()


def _sheets(model: Model, test_images: Pixels, seed: int) -> dict[str, Pixels]:
    """Return the images for figures. They are the first of each kind, so none is hand-picked."""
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


def _encode(model: Model, images: Path, labels: Path) -> Labelled:
    """Encode the first images of a set, which are a random subset because the set is shuffled."""
    pixels, classes = (np.load(path, "r")[:MAX_TEST_IMAGES] for path in (images, labels))
    return Labelled(model.encode(pixels).cpu().numpy(), np.array(classes))


def _traversals(model: Model, latents: NDArray[Any]) -> Pixels:
    """Decode the first latent, moved along each dimension: (dimensions, steps, C, H, W)."""
    widest = np.sort(np.argsort(-latents.var(0), kind="stable")[:MAX_TRAVERSED_DIMS])
    moved = np.tile(latents[0], (len(widest), len(TRAVERSAL), 1))
    for row, dimension in enumerate(widest):
        moved[row, :, dimension] = TRAVERSAL
    images = to_bytes(model.decode(torch.from_numpy(moved).flatten(0, 1)))
    return images.cpu().numpy().reshape(*moved.shape[:2], *model.shape)
