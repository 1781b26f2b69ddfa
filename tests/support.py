"""Data and commands that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).parents[1]
# As after activating the virtual environment.
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


def blobs(count, shape=(1, 16, 16), seed=0):
    """Bright spots at random places: images with two degrees of freedom, learnt in seconds."""
    channels, height, width = shape
    y, x = np.random.default_rng(seed).uniform(0.3, 0.7, (2, count, 1, 1, 1))
    squares = (np.linspace(0, 1, height)[:, None] - y) ** 2 + (np.linspace(0, 1, width) - x) ** 2
    tints = np.linspace(1, 0.4, channels)[:, None, None]
    return (255 * tints * np.exp(-squares / 0.04)).astype(np.uint8)


def run(*command, cwd=None, env=None, ok=True, input=""):
    """A command's output, with what it wrote to stderr. It must succeed, or fail if not `ok`."""
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=ENVIRONMENT | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        input=input,
        text=True,
    )
    assert (done.returncode == 0) == ok, done.stdout[-6000:]
    return done.stdout


def pdf_text(path):
    from pypdf import PdfReader

    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())
