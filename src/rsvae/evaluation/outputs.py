"""What a trained model makes, as the arrays that are written to files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from rsvae.config.registry import SAMPLERS
from rsvae.evaluation import latents, neighbours, samplers
from rsvae.models.model import Model, to_bytes
from rsvae.models.saved import load_run
from rsvae.util import files, runtime
from rsvae.util.pixels import Pixels, save_batches
from rsvae.util.progress import progress

ON_A_SHEET, INTERPOLATIONS, INTERPOLATION_STEPS = 64, 2, 10


def write_samples(
    *,
    weights: Path,
    images: Path,
    labels: Path,
    test_images: Path,
    test_labels: Path,
    samples: Path,
    nearest: Path,
    sheets: Path,
    codes: Path,
    training_codes: Path,
    probe: Path,
    count: int,
    seed: int,
    network: str,
) -> None:
    """The images that are scored, those that figures show, and what the codes hold."""
    model = load_run(weights.parent, device=runtime.prepare("cpu"), network=network)
    save_batches(sampled(model, count, seed), count, samples)
    neighbours.write(samples, images, test_images, nearest)
    samplers.write_training_codes(
        model, weights.parent, np.load(images, "r"), training_codes, count
    )
    shown = _shown(model, np.load(test_images, mmap_mode="r"), seed)
    with files.replacing(sheets) as partial:
        np.savez_compressed(partial, allow_pickle=False, **shown)
    latents.write(model, (images, labels), (test_images, test_labels), codes, probe)


def write_other_samples(
    *,
    weights: Path,
    training_codes: Path,
    images: Path,
    test_images: Path,
    samples: Path,
    nearest: Path,
    sampler: str,
    count: int,
    seed: int,
    network: str,
) -> None:
    """Of a sampler other than the prior. A small training set gives fewer reconstructions."""
    model = load_run(weights.parent, device=runtime.prepare("cpu"), network=network)
    codes = samplers.read_training_codes(training_codes.parent)
    if SAMPLERS[sampler].replays:
        count = min(count, len(codes))
    save_batches(samplers.sampled(model, sampler, codes, count, seed), count, samples)
    neighbours.write(samples, images, test_images, nearest)


def sampled(model: Model, count: int, seed: int) -> Iterator[Pixels]:
    generator = torch.Generator().manual_seed(seed)
    with progress("sampling", count, transient=True) as report:
        for done in range(0, count, model.batch_size):
            size = min(model.batch_size, count - done)
            yield to_bytes(model.sample(size, generator=generator)).cpu().numpy()
            report(done + size, "")


def reconstructions(model: Model, images: Pixels) -> Pixels:
    return to_bytes(model.reconstruct(torch.from_numpy(images))).cpu().numpy()


def _shown(model: Model, test_images: Pixels, seed: int) -> dict[str, Pixels]:
    """What figures show of a run: the first samples and test images, never chosen ones."""
    shown = {"samples": np.concatenate(list(sampled(model, ON_A_SHEET, seed)))}
    if model.encoder is None:
        return shown
    originals = np.array(test_images[: ON_A_SHEET // 2])
    ends = model.encode(torch.from_numpy(originals[: 2 * INTERPOLATIONS]))
    pairs = ends.view(-1, 2, 1, model.latent_dim)
    shares = torch.linspace(0, 1, INTERPOLATION_STEPS, device=model.device)[:, None]
    paths = torch.lerp(pairs[:, 0], pairs[:, 1], shares).flatten(0, 1)
    return shown | {
        "originals": originals,
        "reconstructions": reconstructions(model, originals),
        "interpolations": to_bytes(model.decode(paths)).cpu().numpy(),
    }
