"""Each script in examples/, run as its docstring says, and algorithm A1 against the real loop."""

import re
import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from support import REPOSITORY, blobs

from rsvae import load_run
from rsvae.config import schema
from rsvae.distances import Energy, radon_sobolev
from rsvae.training.loop import Training
from rsvae.training.runs import train

CONFIG = schema.load()


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    """Runs a script in tmp_path, and returns what it printed."""

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        capsys.readouterr()
        runpy.run_path(str(REPOSITORY / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    return run


def test_algorithm_a1_follows_the_real_loop():
    a1 = runpy.run_path(str(REPOSITORY / "examples/algorithm_a1.py"))
    images = torch.tensor(blobs(1000, (1, 28, 28)))
    training = Training(CONFIG.settings("mnist", "rs"), images, images, torch.device("cpu"))
    real = [*training.model.encoder.parameters(), *training.model.decoder.parameters()]
    encoder, decoder = a1["mlp"](784, 8), a1["mlp"](8, 784)
    plain, initial = [*encoder.parameters(), *decoder.parameters()], []
    for theirs, ours in zip(plain, real, strict=True):
        theirs.data.copy_(ours)
        initial.append(ours.detach().clone())

    optimiser = torch.optim.Adam(plain, lr=1e-3)
    for epoch in range(1, 5):
        training.train_epoch()
        torch.manual_seed(training._seed(epoch))  # The same shuffle.
        a1["train_epoch"](encoder, decoder, optimiser, images.flatten(1) / 255)
    for theirs, ours, start in zip(plain, real, initial, strict=True):
        assert (theirs - ours).norm() < 0.01 * (ours - start).norm()

    latents = training.model.encode(images)
    expected = radon_sobolev(latents, kernel=Energy(normal="paper"))
    assert a1["latent_loss"](latents).item() == pytest.approx(expected.item(), abs=1e-4)


def test_algorithm_a1_learns(example):
    np.save("images.npy", blobs(100))
    printed = example("algorithm_a1.py", "images.npy", 40)
    first, *_, last = map(float, re.findall(r"reconstruction ([\d.]+)", printed))
    assert last < first / 2


def test_generated_rows_follow_the_tables_distribution(example):
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    table = pd.DataFrame({"a": 100 + 10 * a, "b": b, "square": a**2, "sum": a + b, "constant": 7})
    table.to_csv("table.csv", index=False)
    example("tabular.py", "table.csv", "generated.csv")
    generated = pd.read_csv("generated.csv")
    assert generated.shape == table.shape
    for level in (0.1, 0.5, 0.9):
        assert ((generated.quantile(level) - table.quantile(level)).abs() <= table.std() / 4).all()
    assert generated["square"].corr((generated.a - 100) ** 2) > 0.9


def test_anomaly_detection_flags_the_images_with_a_defect(example, tmp_path):
    settings, normal = CONFIG.settings(None, "rs", batch_size=32, epochs=12), blobs(200, seed=1)
    train(settings, blobs(256), normal, tmp_path / "run", device="cpu")
    new = blobs(30, seed=2)
    new[[4, 17], :, :4, :4] = 255
    np.save("normal.npy", normal)
    np.save("new.npy", new)
    printed = example("anomaly_detection.py", "run", "normal.npy", "new.npy")
    flagged = re.findall(r"image (\d+)", printed)
    assert set(flagged[:2]) == {"4", "17"}
    assert len(flagged) <= 4


@pytest.mark.end_to_end
@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 17, 22)], ids=["dense", "conv"])
def test_the_onnx_decoder_gives_torchs_images(example, tmp_path, shape):
    import onnxruntime

    images = blobs(16, shape)
    train(CONFIG.settings(None, "rs", epochs=3), images, images, tmp_path / "run", device="cpu")
    example("export_onnx.py", "run", "decoder.onnx")
    model, session = load_run("run"), onnxruntime.InferenceSession("decoder.onnx")
    for count in (1, 7):
        latents = 5 * torch.randn(count, model.latent_dim)
        (decoded,) = session.run(["images"], {"latents": latents.numpy()})
        np.testing.assert_allclose(decoded, model.decode(latents), atol=1e-5)
