"""Sets of 512×512 images that are four times a cap on the process's memory."""

import sys

import numpy as np
import pytest
from support import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
SHAPE = (3, 512, 512)
CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, ({0}, {0}))\n"

PREPARE = """
from rsvae.data.cache import prepared
from rsvae.data.prepare import open_split

summary = prepared("large.npy").summary
assert open_split("large.npy").hashes().items() <= summary.items()
"""
TINY_NETWORK = """
from torch import nn

def tiny(shape, latent_dim):
    trunk = nn.Sequential(nn.AvgPool2d(1, 128), nn.Flatten())
    layers = nn.Linear(latent_dim, 48), nn.Unflatten(1, (3, 4, 4)), nn.Upsample(shape[1:])
    return trunk, nn.Sequential(*layers)
"""
EVALUATE = """
from multiprocessing import get_context
from pathlib import Path
from rsvae.evaluation import classifier, extraction, latents, neighbours, samples

def job(function, **arguments):
    process = get_context("fork").Process(target=function, kwargs=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0

large, labels, network = Path("large.npy"), Path("labels.npy"), "tiny.py:tiny"
sets = {"images": large, "test_images": Path("test.npy")}
run = {"weights": Path("run/weights.safetensors"), "count": 300, "seed": 0, "network": network}
outputs = {name: Path(f"{name}.npz") for name in ("sheets", "codes", "training_codes", "probe")}
job(latents.write_latents, **run, **sets, **outputs, labels=labels, test_labels=labels)
job(samples.write_samples, **run, images=large, samples=Path("s.npy"), sampler="prior")
job(neighbours.write_nearest, **sets, samples=Path("s.npy"), nearest=Path("nearest.npz"))
classifier.MAX_STEPS = 3
own = {"weights": Path("classifier"), "images": large, "device": "cpu"}
job(classifier.write_classifier, **own, labels=labels, record=Path("record"))
options = {"extractor": "classifier", "count": 600, "precision": "float32"}
job(extraction.write_features, **own, **options, features=Path("features"))
"""


def sparse_images(path, size):
    """Writes distinct images of at least `size` bytes in all, which take little disk space."""
    count = int(size // np.prod(SHAPE)) + 1
    images = np.lib.format.open_memmap(path, "w+", np.uint8, (count, *SHAPE))
    images[:, 0, 0, :8] = np.random.default_rng(size).integers(256, size=(count, 8))
    return count


def test_preparing_and_planning(tmp_path):
    cap = 150 * 10**6
    count = sparse_images(tmp_path / "large.npy", 4 * cap)
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    run(sys.executable, "-c", CAP.format(cap) + PREPARE, cwd=tmp_path, env=env)
    (written,) = tmp_path.rglob("images.npy")
    assert np.load(written, "r").shape == (count - count // 6, *SHAPE)
    written.unlink()


def test_every_job_of_evaluation(tmp_path):
    cap = 1400 * 10**6  # Importing torch's CUDA build takes half of it.
    count = sparse_images(tmp_path / "large.npy", 4 * cap)
    sparse_images(tmp_path / "test.npy", 7 * 10**6)
    np.save(tmp_path / "labels.npy", np.arange(count) % 2)
    (tmp_path / "tiny.py").write_text(TINY_NETWORK)
    train = "rsvae train --data test.npy --out run --epochs 1 --set network=tiny.py:tiny"
    run(*train.split(), cwd=tmp_path)
    run(sys.executable, "-c", CAP.format(cap) + EVALUATE, cwd=tmp_path)
    with np.load(tmp_path / "training_codes.npz") as saved:
        assert len(saved["codes"]) == count
