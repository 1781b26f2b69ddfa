"""Detects NVIDIA's driver, and advises which build of torch to install. Imports no torch."""

import ctypes
import os
import subprocess

# For each build of the pinned torch, newest first: the oldest driver that runs it, and the compute
# capabilities that it has kernels for (75 is 7.5). From torch.cuda.PYTORCH_RELEASES_CODE_CC and
# NVIDIA's table of minor version compatibility.
BUILDS = {
    "cu130": (580, (75, 80, 86, 90, 100, 120)),
    "cu126": (525, (50, 60, 70, 75, 80, 86, 90)),
}


def has_nvidia_driver() -> bool:
    """Return whether NVIDIA's driver is installed, by loading the library that torch would load."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def assigned_by_slurm() -> bool:
    """Return whether this process is in a Slurm job that was given a GPU."""
    return bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))


def install_advice(cuda_version: str | None) -> list[str]:
    """Return a sentence for each type of GPU in this machine that needs another build of torch.

    Args:
        cuda_version: `torch.version.cuda` of the installed build, such as "13.0".
    """
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    installed, advice = f"cu{cuda_version}".replace(".", ""), []
    for line in dict.fromkeys(output.stdout.splitlines()):
        name, driver, capability = line.rsplit(", ", 2)
        min_drivers = _builds_with_kernels_for(capability)
        builds = [build for build, oldest in min_drivers.items() if int(driver[:3]) >= oldest]
        gpu = f"the {name} with driver {driver}"
        if not builds:
            remedy = f"driver {min(min_drivers.values())}" if min_drivers else "a newer GPU"
            advice.append(
                f"No build supports {gpu}: it needs {remedy}. "
                f"To use the CPU instead, run {install_command('cpu')}"
            )
        elif installed not in builds:
            advice.append(f"For {gpu}, run {install_command(builds[0])}")
    return advice


def install_command(build: str) -> str:
    """Return the commands that install `build` (`cpu`, or a key of BUILDS), for a message."""
    index = f"https://download.pytorch.org/whl/{build}"
    by_pip = f"pip install --force-reinstall torch==2.14.1 torchvision==0.29.1 --index-url {index}"
    return f"`make setup TORCH={build}` in a clone, or elsewhere `{by_pip}`"


def _builds_with_kernels_for(capability: str) -> dict[str, int]:
    """Map each such build to its oldest driver. A kernel for 8.0 also runs on 8.6, not on 9.0."""
    major, _, minor = capability.partition(".")
    return {
        build: min_driver
        for build, (min_driver, kernels) in BUILDS.items()
        if any(str(kernel // 10) == major and kernel % 10 <= int(minor) for kernel in kernels)
    }
