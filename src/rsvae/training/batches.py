"""Brings batches of images to the device, from its own memory or from a memory map of any size."""

import ctypes
import mmap
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsvae.util.pixels import Pixels

# On a CPU, larger sets are prefetched, because they may be a memory map that is not yet cached.
MAX_BYTES_WITHOUT_PREFETCH = 2**28
# The number of batches that are read ahead, each by a thread of its own.
PREFETCHED = 4


def place(images: Tensor, device: torch.device) -> Tensor:
    """Returns the images on the device, if they take at most a quarter of its free memory."""
    if device.type == "cuda" and images.nbytes > torch.cuda.mem_get_info(device)[0] / 4:
        return images
    return images.to(device)


def read(images: Tensor, batches: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Yields the images at each tensor of indices in `batches`, on the device."""
    if images.is_cuda or (device.type == "cpu" and images.nbytes <= MAX_BYTES_WITHOUT_PREFETCH):
        yield from (images.index_select(0, indices) for indices in batches)
        return
    # The threads use only NumPy, since a CUDA call would break the capture of a graph.
    pixels, on_host = images.numpy(), [indices.cpu().numpy() for indices in batches]
    with ThreadPoolExecutor(PREFETCHED) as threads:
        pending: deque[Future[Pixels]] = deque()
        for number in range(len(on_host)):
            for indices in on_host[number + len(pending) : number + PREFETCHED + 1]:
                pending.append(threads.submit(_gather, pixels, indices))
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
