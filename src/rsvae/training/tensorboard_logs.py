"""Writes a run's curves and samples for TensorBoard, if it is installed. It changes no result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch

from rsvae.training import traces
from rsvae.training.loop import Training

# A sheet has this many rows and columns. A conditional model has one class in each row.
SHEET_SIDE = 8
# Larger samples are shrunk, to keep the log small.
MAX_SAMPLE_SIDE = 128


@contextmanager
def tensorboard_log(
    training: Training, folder: Path | None, last_epoch: int
) -> Iterator[Callable[[], None]]:
    """Yields a function that logs the epoch that has just ended, unless `folder` is None."""
    if folder is None or not find_spec("tensorboard"):
        yield lambda: None
        return
    from torch.utils.tensorboard import SummaryWriter

    def log_epoch() -> None:
        epoch, row = training.epoch, training.trace[-1]
        for name, value in training.losses.means().items():
            writer.add_scalar(f"train/{name}", value, epoch)
        if row["epoch"] == epoch:
            for name in row.keys() & traces.METRICS:
                writer.add_scalar(f"test/{name}", row[name], epoch)
        if traces.is_traced(epoch) or epoch == last_epoch:
            writer.add_images("samples", _samples(training), epoch)
        writer.flush()

    # An interrupted run may have logged epochs after its checkpoint. `purge_step` hides those.
    with SummaryWriter(folder, purge_step=training.epoch + 1) as writer:
        yield log_epoch


def _samples(training: Training) -> torch.Tensor:
    """Returns a sheet's images, which are decoded from the same latents at every epoch."""
    count, generator = SHEET_SIDE**2, torch.Generator().manual_seed(0)
    with training.evaluating() as model:
        latents = torch.randn(count, model.latent_dim, generator=generator)
        labels = torch.arange(count) // SHEET_SIDE % model.classes if model.classes else None
        images = model.decode(latents, labels=labels)
    stride = -(-max(model.shape[1:]) // MAX_SAMPLE_SIDE)
    return torch.nn.functional.avg_pool2d(images, stride).cpu()
