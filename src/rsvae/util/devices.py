"""Chooses the device for a job. A GPU counts as usable if torch can run a kernel on it."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch

from rsvae.util.errors import InputError, first_line
from rsvae.util.gpus import assigned_by_slurm, install_advice


class Gpu(NamedTuple):
    """A GPU or a MIG slice, as torch sees it."""

    number: int
    """Its index in torch, which follows CUDA_VISIBLE_DEVICES and CUDA's own order."""
    uuid: str
    name: str
    free_megabytes: int
    megabytes: int


def choose(name: str) -> torch.device:
    """Return the device to work on. For CUDA, the first usable GPU becomes torch's current one.

    Args:
        name: The setting `device`: `auto`, `any`, `cuda` or `cpu`.
    """
    if name == "cpu":
        return torch.device("cpu")
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    errors = []
    for number in sorted(range(torch.cuda.device_count()), key=lambda number: number != current):
        if not (error := open_gpu(number)):
            return torch.device("cuda")
        errors.append(error)
    check_cpu_is_allowed(name, errors)
    return torch.device("cpu")


def open_gpu(number: int) -> str | None:
    """Make that GPU torch's current one and run a kernel on it. Return the error, if any."""
    try:
        torch.cuda.set_device(number)
        torch.ones(1, device="cuda").item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return first_line(error)
    return None


def is_busy(error: str) -> bool:
    """Return whether an error of `open_gpu` only means that other processes occupy the GPU."""
    return "busy or unavailable" in error or "out of memory" in error


def probe_gpus() -> tuple[list[Gpu], list[str]]:
    """Return the usable GPUs, and the error of each other one. Call it before CUDA is initialised.

    A child process opens the GPUs, because a process holds some memory on every GPU that it has
    opened until it exits, and in exclusive-process mode it holds the whole GPU.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_open_each_gpu).result()


def _open_each_gpu() -> tuple[list[Gpu], list[str]]:
    usable, errors = [], []
    for number in range(torch.cuda.device_count()):
        if error := open_gpu(number):
            errors.append(error)
            continue
        gpu = torch.cuda.get_device_properties(number)
        free, total = torch.cuda.mem_get_info(number)
        usable.append(Gpu(number, str(gpu.uuid), gpu.name, free // 10**6, total // 10**6))
    return usable, errors


def check_cpu_is_allowed(name: str, errors: list[str]) -> None:
    """Raise an InputError if a job that found no usable GPU must not fall back to the CPU.

    Args:
        name: The setting `device`. `any` always allows the CPU. `auto` allows it if torch sees no
            GPU at all and Slurm assigned none.
        errors: The error of `open_gpu` for each GPU that torch sees.
    """
    if errors:
        problem = f"{torch_build()} cannot use any GPU here: {'; '.join(dict.fromkeys(errors))}"
    elif name == "cuda" or (name != "cpu" and assigned_by_slurm()):
        problem = f"this job asked for a GPU, but {torch_build()} finds none"
    else:
        return
    if not any(map(is_busy, errors)):
        problem = ". ".join([problem.rstrip("."), *install_advice(torch.version.cuda)])
    if name != "any":
        raise InputError(f"{problem}. To allow the CPU, set `device: any` (`--device any`)")
    print(f"Using the CPU: {problem}", file=sys.stderr)


def torch_build() -> str:
    """Return torch's version for a message, as in "torch 2.14.1 (CUDA 13.0)"."""
    kind = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    return f"torch {torch.__version__} ({kind})"
