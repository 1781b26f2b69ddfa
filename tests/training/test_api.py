"""`rsvae.train`, from Python."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import blobs, run

import rsvae
from rsvae.util.errors import InputError


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_array_a_tensor_a_memory_map_and_the_command_train_the_same_weights(cli, monkeypatch):
    images = blobs(30)
    np.save("a.npy", images)
    options = "--epochs", 2, "--holdout", 6, "--set", "select=reconstruction"
    cli("train", "--data", "a.npy", *options, "--out", "command")
    expected = rsvae.load_run("command").state_dict()
    for name, source in {
        "array": images,
        "tensor": torch.tensor(images) / 255,
        "map": Path("a.npy"),
    }.items():
        if name == "map":
            monkeypatch.setattr("rsvae.data.cache.MAX_UNCACHED_BYTES", 0)
        model = rsvae.train(source, out=name, epochs=2, holdout=6, select="reconstruction")
        assert not model.training
        torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)
    assert json.loads(Path("map/run.json").read_text())["train_images"] == 19


def test_integer_labels_keep_their_values_and_strings_are_sorted():
    options = {"epochs": 1, "conditional": True}
    model = rsvae.train(blobs(24), labels=[1, 3] * 12, out="numbers", **options)
    assert (model.class_shares > 0).tolist() == [False, True, False, True]
    assert rsvae.train(blobs(24), labels=["b", "a"] * 12, out="names", **options).classes == 2
    assert json.loads(Path("names/run.json").read_text())["class_names"] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"labels": [0, 1]}, "one for each of the 12 images"),
        ({"labels": [10**9] * 12}, "number the classes from 0"),
        ({"source": "mnist", "labels": [0]}, "needs an array"),
        ({"source": np.zeros(12)}, r"shape \(12,\)"),
        ({"source": None}, "not pixels"),
        ({"epoch": 3}, "epoch: unknown key"),
        ({"holdout": -1}, "holdout: "),
        ({"select": "reconstruction"}, "holdout"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(arguments, cause):
    with pytest.raises(InputError, match=cause):
        rsvae.train(**{"source": blobs(12), "out": "run"} | arguments)
    assert not Path("run").exists()


@pytest.mark.end_to_end
def test_the_callers_torch_is_left_as_it_was():
    program = """
import sys, rsvae
assert "torch" not in sys.modules
import torch

def state():
    flags = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    subnormal = (torch.tensor(1e-37, dtype=torch.float32) / 100).item()
    modes = torch.get_default_dtype(), torch.is_grad_enabled()
    return flags, subnormal, modes, torch.get_rng_state().tolist()

torch.set_default_dtype(torch.float64)
torch.set_grad_enabled(False)
images = torch.rand(12, 1, 16, 16)
before = state()
rsvae.train(images, out="run", epochs=1)
assert state() == before

import rsvae.training.runs
train, matmul = rsvae.training.runs.train, torch.backends.mkldnn.matmul

def train_in_float32(*arguments, **options):
    assert matmul.fp32_precision != "bf16"
    train(*arguments, **options)

rsvae.training.runs.train = train_in_float32
torch.backends.cuda.matmul.fp32_precision = "tf32"
torch.backends.cudnn.conv.fp32_precision = "ieee"
rsvae.train(images, out="newer_flags", epochs=1)
assert torch.backends.cuda.matmul.fp32_precision == "tf32"
assert torch.backends.cudnn.conv.fp32_precision == "ieee"
torch.set_float32_matmul_precision("medium")  # On a CPU, this allows bfloat16.
rsvae.train(images, out="older_flags", epochs=1)
assert torch.get_float32_matmul_precision() == "medium"
"""
    run(sys.executable, "-c", program)
