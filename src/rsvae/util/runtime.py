"""Process-wide floating-point and memory settings. Importing rsvae changes none of them."""

import ctypes
import platform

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
    # Runs and scores are recorded as float32, so TF32 must be off. torch turns it on for
    # convolutions by default, and for matmuls if TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step returns its temporary memory to the OS and page-faults it in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
    return devices.choose(device)
