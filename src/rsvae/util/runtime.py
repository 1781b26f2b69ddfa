"""The arithmetic and the memory of a command's process. Never set on import."""

import ctypes
import platform

import torch

from rsvae.util import devices

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def prepare(device: str = "auto") -> torch.device:
    """Set up this process for training or scoring. Call it before any other work in torch."""
    # Adam's moments for dead units decay into subnormal floats, which halve the speed of some
    # processors. Threads inherit the flag only if it is set before they start.
    torch.set_flush_denormal(True)
    # cuDNN would round the inputs of float32 convolutions to ten bits.
    torch.backends.cudnn.allow_tf32 = False
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step returns its temporaries to the kernel and faults them in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
    return devices.choose(device)
