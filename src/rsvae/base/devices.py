"""Which device does the work."""

import os

import torch

from rsvae.base.errors import InputError


def choose(name: str) -> torch.device:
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
