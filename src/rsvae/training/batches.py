"""Shuffles and reads training batches, from a device's memory or a memory map of any size."""

import ctypes
import math
import mmap
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.config.settings import Settings
from rsvae.util.pixels import Pixels

# On a CPU, larger sets are prefetched, because they may be a memory map that is not yet cached.
MAX_BYTES_WITHOUT_PREFETCH = 2**28
# The number of batches that are read ahead, each by a thread of its own.
PREFETCHED = 4


def place(images: Tensor, device: torch.device) -> Tensor:
    """Moves the images to the device, unless they need over a quarter of a GPU's free memory."""
    if device.type == "cuda" and images.nbytes > torch.cuda.mem_get_info(device)[0] / 4:
        return images
    return images.to(device)


def shuffle(count: int, settings: Settings, device: torch.device) -> list[Tensor]:
    """Returns the indices of one epoch's batches, out of `count` images.

    The batches are of nearly equal size, and each has at least two images. An epoch is one pass
    over the images or, with `steps_per_epoch`, that many batches from as many passes as it takes.
    """
    per_pass = min(math.ceil(count / settings.batch_size), count // 2)
    steps, batches = settings.steps_per_epoch or per_pass, list[Tensor]()
    while len(batches) < steps:
        batches += torch.randperm(count, device=device).tensor_split(per_pass)
    return batches[:steps]


def read(
    images: Tensor, labels: Tensor | None, batches: Sequence[Tensor], device: torch.device
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Yields the images and their labels, on the device, for each tensor of indices."""
    for indices, batch in zip(batches, _read_images(images, batches, device), strict=True):
        yield batch, None if labels is None else labels[indices]


def _read_images(
    images: Tensor, batches: Sequence[Tensor], device: torch.device
) -> Iterator[Tensor]:
    if images.is_cuda or (device.type == "cpu" and images.nbytes <= MAX_BYTES_WITHOUT_PREFETCH):
        yield from (images.index_select(0, indices) for indices in batches)
        return
    # The threads use only NumPy, since a CUDA call would break the capture of a graph.
    pixels, on_host = images.numpy(), [indices.cpu().numpy() for indices in batches]
    with ThreadPoolExecutor(PREFETCHED) as threads:
        reads = (threads.submit(_gather, pixels, indices) for indices in on_host)
        pending = deque(islice(reads, PREFETCHED))
        while pending:
            pending.extend(islice(reads, 1))
            yield torch.from_numpy(pending.popleft().result()).to(device, non_blocking=True)


def _gather(pixels: Pixels, indices: NDArray[np.int64]) -> Pixels:
    """Returns `pixels[indices]`, after asking Linux to read just those images, all at once.

    Otherwise each page fault would wait for the disk, and read up to megabytes around the image.
    """
    if sys.platform == "linux":
        madvise = ctypes.CDLL(None).madvise
        madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        for address in (pixels.ctypes.data + pixels.strides[0] * indices).tolist():
            offset = address % mmap.PAGESIZE
            madvise(address - offset, offset + pixels.strides[0], mmap.MADV_WILLNEED)
    return pixels[indices]
