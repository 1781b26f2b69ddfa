"""What a trained model makes, as the arrays that are written to files."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from rsvae.data.collection import Collection, Pixels
from rsvae.errors import InputError
from rsvae.models.model import Model, to_bytes
from rsvae.progress import progress

ON_A_SHEET, INTERPOLATIONS, INTERPOLATION_STEPS = 64, 2, 10


def samples(model: Model, count: int, seed: int) -> Iterator[Pixels]:
    generator = torch.Generator().manual_seed(seed)
    with progress("sampling", count, transient=True) as report:
        for done in range(0, count, model.batch_size):
            size = min(model.batch_size, count - done)
            yield to_bytes(model.sample(size, generator=generator)).cpu().numpy()
            report(done + size, "")


def fitted(model: Model, images: Collection) -> Iterator[Pixels]:
    """The images in batches, with grey ones repeated for a colour model."""
    if images.shape[0] > model.shape[0]:
        raise InputError(f"{images.name} has colour images, and the model takes grey ones")
    done = 0
    with progress(images.name, len(images), transient=True) as report:
        for batch in images.batches():
            yield batch.repeat(model.shape[0] // images.shape[0], axis=1)
            done += len(batch)
            report(done, "")


def codes(model: Model, images: Collection) -> NDArray[np.float32]:
    batches = fitted(model, images)
    return torch.cat([model.encode(torch.from_numpy(batch)).cpu() for batch in batches]).numpy()


def reconstructions(model: Model, images: Pixels) -> Pixels:
    return to_bytes(model.reconstruct(torch.from_numpy(images))).cpu().numpy()


def sheets(model: Model, test_images: Pixels, seed: int) -> dict[str, Pixels]:
    """What figures show of a run: the first samples and test images, never chosen ones."""
    shown = {"samples": np.concatenate(list(samples(model, ON_A_SHEET, seed)))}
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
