"""Starts NVIDIA's Multi-Process Service (MPS), which lets jobs use one GPU at the same time."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile

CONTROL = "nvidia-cuda-mps-control"


def start() -> None:
    """Start a private daemon for this process's children, and stop it when this process exits.

    Does nothing if MPS is not installed, if a daemon is running, or if the user has chosen one.
    """
    if "CUDA_MPS_PIPE_DIRECTORY" in os.environ or not shutil.which(CONTROL):
        return
    if _send("get_server_list", {}):
        return
    folder = tempfile.mkdtemp(prefix="rsvae-mps-", dir="/tmp")  # A socket needs a short path.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    variables = dict.fromkeys(("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"), folder)
    if subprocess.run([CONTROL, "-d"], env=os.environ | variables).returncode:
        print("NVIDIA's MPS did not start, so jobs on one GPU will take turns.", file=sys.stderr)
        return
    atexit.register(_send, "quit", variables)
    os.environ.update(variables)
    # The daemon renumbers the GPUs that it may use from 0. UUIDs stay valid.
    numbers = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    if all(map(str.isdigit, numbers)):
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(numbers))))


def _send(command: str, variables: dict[str, str]) -> bool:
    """Send a command to the daemon, and return whether one answered."""
    env = os.environ | variables
    done = subprocess.run([CONTROL], input=f"{command}\n", text=True, env=env, capture_output=True)
    return done.returncode == 0
