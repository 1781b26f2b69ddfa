"""Data and commands that several test files use."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).parents[1]
# As after activating the virtual environment.
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}
# Root would ignore that stored files are read-only.
AS_A_USER = ["setpriv", "--inh-caps=-dac_override", "--bounding-set=-dac_override"]
AS_A_USER *= os.geteuid() == 0 and bool(shutil.which("setpriv"))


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


def small(model):
    """The changes that make a model of config.yaml quick to train on a few small images."""
    if model != "rs_large":
        return {}
    sizes = {"network": {"width": 8}, "critic_width": 8}
    return sizes | {"steps_per_epoch": None, "learning_rate": 0.003}


class Project:
    """A working copy in which a test calls Snakemake on the config file `config`."""

    def __init__(self, folder, config, env=None):
        self.folder, self.config, self.env = folder, config, env

    def __truediv__(self, name):
        return self.folder / name

    def run(self, *command, **options):
        return run(*AS_A_USER, *command, cwd=self.folder, env=self.env, **options)

    def command(self, *arguments, config=()):
        changes = ["--config", *config] if config else []
        return ["snakemake", *arguments, "--cores=1", "--configfile", self.config, *changes]

    def snakemake(self, *arguments, config=(), **options):
        return self.run(*self.command(*arguments, config=config), **options)

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def copy(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True)
        return Project(folder, self.config, self.env)


def rules(output):
    """Return the rules whose jobs Snakemake ran, or would run."""
    return set(re.findall(r"^\s*(?:local)?rule (\w+):", output, re.MULTILINE))


def planned_runs(output):
    """Return the runs for which Snakemake ran the rule `train`, or would run it."""
    return set(re.findall(r"output: results/\w+/runs/(\S+)/versions/[^/]+/weights", output))


def trained_runs(output):
    """Return the runs that took at least one training step."""
    return set(re.findall(r"runs/(\S+): (?:diverged in )?epoch", output))
