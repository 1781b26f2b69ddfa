"""Process-wide floating-point and memory settings. Importing rsvae changes none of them."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rsvae.util import devices

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def prepare(device: str = "auto") -> torch.device:
    """Sets up this process for training or scoring, and returns the chosen `device`.

    Call it before any other work in torch.
    """
    # Adam's moments for dead units decay into subnormal floats, which halve the speed of some
    # processors. Threads inherit the flag only if it is set before they start.
    torch.set_flush_denormal(True)
    # TF32 must be off wherever `tf32` does not turn it on. torch turns it on for
    # convolutions by default, and for matmuls if TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step returns its temporary memory to the OS and page-faults it in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
    return devices.choose(device)


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    """Allows or forbids TF32 in a GPU's matmuls and convolutions, within the block."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32
    matmul.allow_tf32 = cudnn.allow_tf32 = enabled
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before


def actual_precision(precision: str, device: torch.device) -> str:
    """Returns the precision to record. `tf32` is float32 on a CPU, and on GPUs before Ampere."""
    has_tf32 = device.type == "cuda" and torch.cuda.is_tf32_supported()
    return "float32" if precision == "tf32" and not has_tf32 else precision


def layout(device: torch.device, precision: str) -> torch.memory_format:
    """Return the fastest memory format for convolutions on that device, in that precision."""
    if device.type == "cuda" and precision == "float32":
        return torch.contiguous_format  # cuDNN would reorder channels-last float32 activations.
    return torch.channels_last
