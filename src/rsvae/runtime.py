"""The machine's side of a command: device, arithmetic and memory. Never set on import."""

import ctypes
import os
import platform

import torch

from rsvae.errors import InputError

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
    return choose_device(device)


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA when present. But a job to which Slurm gave a GPU must find it."""
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    granted = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    if name == "cuda" or (name == "auto" and granted):
        raise InputError(
            "this job asked for a GPU, but torch finds none. Check the driver and torch's build, "
            "or allow the CPU with `device: any` in the config (`--device any`)"
        )
    return torch.device("cpu")
