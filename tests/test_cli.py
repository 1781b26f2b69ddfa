"""The `rsvae` commands, without the workflow."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import blobs, run

from rsvae import load_run
from rsvae.data import load_images
from rsvae.util.errors import InputError


@pytest.fixture
def trained(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("my images.npy", blobs(30))
    cli(
        "train", "--data", "my images.npy", "--epochs", 2, "--set", "latent_dim=3", "--out", "a run"
    )
    return "a run"


def test_a_sheet_an_array_and_a_folder_hold_the_same_samples(cli, trained):
    for out in ("s.png", "s.npy", "folder"):
        cli("sample", trained, "--count", 12, "--seed", 5, "--out", out)
    samples = load_images("s.npy")
    expected = load_run(trained).sample(12, generator=torch.Generator().manual_seed(5))
    assert (samples - 255 * expected).abs().max() <= 0.5
    assert torch.equal(load_images("folder"), samples)
    np.testing.assert_array_equal(np.asarray(Image.open("s.png"))[17:33, :16], samples[4, 0])
    assert "not empty" in cli("sample", trained, "--out", "folder", ok=False)


def test_encode_and_reconstruct_agree_with_python(cli, trained):
    model, images = load_run(trained), load_images("my images.npy")
    cli("encode", trained, "my images.npy", "--out", "codes.npy")
    assert np.load("codes.npy").shape == (30, 3)
    np.testing.assert_allclose(np.load("codes.npy"), model.encode(images / 255), atol=1e-6)
    cli("reconstruct", trained, "my images.npy", "--count", 3, "--out", "pairs.npy")
    pairs = load_images("pairs.npy")
    assert torch.equal(pairs[::2], images[:3])
    assert (pairs[1::2] - 255 * model.reconstruct(images[:3])).abs().max() <= 0.5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --data absent --out new", "absent is not a file"),
        ("train --data colour.npy --out new --model rss", "no model 'rss'"),
        ("train --data colour.npy --out new --epochs 0", "epochs: "),
        ("train --data colour.npy --out new --set wieght=1", "wieght: unknown key"),
        ("train --data colour.npy --out new --set weight", "KEY=VALUE"),
        ("train --data colour.npy --out new --set penalty=mine.py:f", "cannot read mine.py"),
        ("train --data colour.npy --out new --config absent.yaml", "absent.yaml"),
        ("train --data colour.npy --out new --size 8", "greater than or equal to 16"),
        ("train --data colour.npy:test --out new", "gives 0 training"),
        ("train --data colour.npy --out RUN", "--overwrite"),
        ("sample absent --out s.png", "not a finished run"),
        ("sample RUN --out s.txt", "must be an image file"),
        ("encode RUN colour.npy --out codes.npy", "takes grey"),
        ("encode RUN colour.npy --out codes.csv", "must end in .npy"),
        ("encode RUN colour.npy --out colour.npy", "is the source"),
        ("encode RUN colour.npy:train --out colour.npy", "is the source"),
        ("sample RUN --count 1000000000000 --out s.npy", "needs 256.0 TB"),
        ("train --data colour.npy --out new --set latent_dim=1000000", "needs 40 GB"),
        ("score colour.npy larger.npy", "16×16 and 24×20, and the size affects"),
        ("init RUN", "not empty"),
        ("status", "no experiment has started"),
    ],
)
def test_a_mistake_is_one_line(cli, trained, arguments, cause):
    np.save("colour.npy", blobs(10, (3, 16, 16)))
    np.save("larger.npy", blobs(10, (3, 20, 24)))
    assert cause in cli(
        *[trained if word == "RUN" else word for word in arguments.split()], ok=False
    )


@pytest.mark.end_to_end
def test_train_reads_a_working_copys_config_but_not_another_projects(cli, tmp_path, monkeypatch):
    cli("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    np.save("deep.npy", blobs(12).astype(np.uint16) * 16)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("  weight: 100\n", "  weight: 3\n"))
    command = "rsvae train --data deep.npy --white 4080 --epochs 1 --out".split()  # noqa: SIM905
    assert run(*command, "a").startswith("config: config.yaml\n")
    (tmp_path / "Snakefile").write_text("rule theirs:")
    cli(*command[1:], "b")
    records = [json.loads((tmp_path / name / "run.json").read_text()) for name in "ab"]
    assert [record["settings"]["weight"] for record in records] == [3, 100]


OWN_PARTS = """
from pathlib import Path
from torch import nn

def net(shape, latent_dim, width):
    trunk = nn.Sequential(nn.Flatten(), nn.Linear(256, width))
    return trunk, nn.Sequential(nn.Linear(latent_dim, 256), nn.Unflatten(1, shape))

def cost(reconstructions, images, power=2):
    Path("cost").write_text(repr(power))
    return (reconstructions - images).abs().pow(power).flatten(1).sum(1)

def pull(codes, *, note):
    Path("penalty").write_text(note)
    return codes.square().mean()
"""


def test_options_reach_the_users_functions_and_loading_runs_no_code_unasked(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", blobs(12))
    (tmp_path / "own.py").write_text(OWN_PARTS)
    changes = ["network=own.py:net", "network.width=5", "cost={name: 'own.py:cost', power: 15e-1}"]
    changes += ["penalty=own.py:pull", "penalty.note=$(a) {b}"]
    cli("train", "--data", "a.npy", "--epochs", 1, "--out", "run", *(f"--set={c}" for c in changes))
    assert [(tmp_path / name).read_text() for name in ("cost", "penalty")] == ["1.5", "$(a) {b}"]
    with pytest.raises(InputError, match="a copy that you trust"):
        load_run("run")
    assert load_run("run", network="own.py:net").encoder.head.in_features == 5


def test_train_takes_one_model_of_a_grid(cli, tmp_path, monkeypatch):
    cli("init", tmp_path, "--template", "study")
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", blobs(12))
    command = "train", "--data", "a.npy", "--epochs", 1, "--out", "run", "--model"
    assert "choose one of mine-weight_10, mine-weight_100" in cli(*command, "mine", ok=False)
    cli(*command, "mine-weight_10")
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["weight"] == 10


def test_a_model_takes_images_in_any_common_dtype(trained):
    model, images = load_run(trained), blobs(6)
    codes = model.encode(torch.tensor(images))
    for same in (images, images.astype(np.int64), images / 255, torch.tensor(images).int()):
        torch.testing.assert_close(model.encode(same), codes)
    torch.testing.assert_close(model.encode(images[::-1]), codes.flip(0))
    torch.testing.assert_close(model.decode(codes.double().numpy()), model.decode(codes))
    for wrong in (images.astype(float), images / 127.5 - 1, images.astype(int) * 16):
        with pytest.raises(InputError, match=r"from .* but the range must be"):
            model.encode(wrong)
    with pytest.raises(InputError, match=r"needs 1.0 PB"):
        model.sample(10**12)
    expected = model.sample(3, generator=torch.manual_seed(0))
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.equal(load_run(trained).sample(3, generator=torch.manual_seed(0)), expected)
        assert torch.equal(load_run(trained).encode(images), codes)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.end_to_end
def test_help_and_the_workflows_plan_load_no_torch():
    program = """
import sys, rsvae.cli
assert not {"torch", "numpy"} & set(sys.modules)
import rsvae.pipeline.plan, rsvae.pipeline.gpu_allocation, rsvae.pipeline.status
assert not {"torch", "pandas", "matplotlib"} & set(sys.modules)
import rsvae.report.paper, rsvae.report.page, rsvae.report.figures.sheets
assert "torch" not in sys.modules
rsvae.cli.app(["--help"])
"""
    assert "reconstruct" in run(sys.executable, "-c", program)


@pytest.mark.end_to_end
def test_only_the_commands_flush_subnormal_floats():
    program = """
import torch, rsvae.training.runs, rsvae.util.runtime
print((torch.tensor(1e-37) / 100).item() > 0, end=" ")
rsvae.util.runtime.prepare("cpu")
print((torch.full((10**6,), 1e-37) / 100).any().item())
"""
    assert run(sys.executable, "-c", program, env={"OMP_NUM_THREADS": "2"}).split() == [
        "True",
        "False",
    ]
