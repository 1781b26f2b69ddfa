"""Encoding many large images must not fragment the heap under `runtime.prepare`'s settings."""

import subprocess
import sys

import pytest

NETWORK = """
from torch import nn

def tiny(shape, latent_dim):
    layers = nn.Linear(latent_dim, 1), nn.Unflatten(1, (1, 1, 1)), nn.Upsample(size=shape[1:])
    return nn.Sequential(nn.AvgPool2d(128), nn.Flatten()), nn.Sequential(*layers)
"""
SCRIPT = """
import psutil, torch
from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.training import traces
from rsvae.util import runtime

runtime.prepare("cpu")
model = Model(Settings(network="tiny.py:tiny"), (1, 512, 512)).eval()
images = torch.zeros(1, 1, 512, 512, dtype=torch.uint8).expand(800, -1, -1, -1)
before = psutil.Process().memory_info().rss
traces.measure(model, images, seed=0)
print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.end_to_end
def test_the_trace_of_many_large_images_needs_the_memory_of_a_few_batches(tmp_path):
    (tmp_path / "tiny.py").write_text(NETWORK)
    growth = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path)
    assert int(growth) < 200e6  # As floats, all the images would take 840 MB.
