"""The linear probe, the plane of the classes and the traversals, against closed forms."""

import json

import numpy as np
import pytest
import scipy.stats
from support import blobs

from rsvae import load_run
from rsvae.evaluation.latents import Encoded, class_plane, linear_probe, write_latents

CENTRE = np.array([0.6, 0, 0, -0.8])


def two_normal_classes(count, seed):
    """Their centres are 2 apart, so the best possible accuracy is Φ(1)."""
    random = np.random.default_rng(seed)
    signs = random.choice([-1, 1], count)
    return Encoded(random.normal(size=(count, 4)) + signs[:, None] * CENTRE, 5 + 2 * signs)


@pytest.mark.parametrize("mixing", [np.eye(4), 1e-4 * np.tril(np.ones((4, 4))), np.eye(4, 5)])
def test_the_probe_reaches_bayes_accuracy_however_the_latents_are_mixed(mixing):
    sets = (two_normal_classes(20_000, seed) for seed in (0, 1))
    record = linear_probe(*(Encoded(latents @ mixing + 9, labels) for latents, labels in sets))
    assert record["accuracy"] == pytest.approx(scipy.stats.norm.cdf(1), abs=0.008)


def test_the_probe_is_scored_on_the_labelled_test_images():
    latents, labels = two_normal_classes(2000, 0)
    swapped = np.where(np.arange(2000) < 500, -1, 10 - labels)
    record = linear_probe(Encoded(latents, labels), Encoded(latents, swapped))
    assert record["test_images"] == 1500
    assert record["accuracy"] == pytest.approx(scipy.stats.norm.cdf(-1), abs=0.03)
    assert linear_probe(Encoded(latents, labels.clip(max=-1)), Encoded(latents, labels)) == {}


def test_the_plane_holds_the_line_between_the_classes_and_else_the_widest_direction():
    latents, labels = two_normal_classes(20_000, 0)
    latents[:, 1] *= 3
    plane = class_plane(Encoded(latents, labels))
    np.testing.assert_allclose(abs(plane.T), [abs(CENTRE), [0, 1, 0, 0]], atol=0.08)
    assert abs(class_plane(Encoded(latents, labels.clip(max=-1)))[1, 0]) > 0.99


@pytest.fixture
def write(cli, tmp_path, monkeypatch):
    """Returns a function that writes a small run's files for the given labels of 12 images."""
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", blobs(12))
    cli("train", "--data", "images.npy", "--epochs", 1, "--set", "latent_dim=3", "--out", "run")

    def write(labels):
        np.save("labels.npy", labels)
        names = {"weights": "run/weights.safetensors", "probe": "probe.json"}
        names |= {name: f"{name}.npz" for name in ("sheets", "codes", "training_codes")}
        for name in ("images", "labels"):
            names[name] = names[f"test_{name}"] = f"{name}.npy"
        paths = {key: tmp_path / name for key, name in names.items()}
        write_latents(**paths, count=4, seed=0, network="auto")
        return json.loads(paths["probe"].read_text())

    return write


def test_a_traversal_moves_one_dimension_of_the_first_test_image(write):
    assert write(np.arange(12) % 2)["test_images"] == 12
    model = load_run("run")
    with np.load("codes.npz") as written:
        np.testing.assert_allclose(written["codes"], model.encode(blobs(12)), atol=1e-6)
        latent = model.encode(blobs(12)[:1])
        latent[0, 1] = -3
        expected = 255 * model.decode(latent)[0].numpy()
        assert written["traversals"].shape == (3, 7, 1, 16, 16)
        assert abs(written["traversals"][1, 0] - expected).max() < 0.51


def test_the_probe_finds_the_labelled_training_images_wherever_they_are(write, monkeypatch):
    monkeypatch.setattr("rsvae.evaluation.latents.MAX_TEST_IMAGES", 6)
    assert write([0, *[-1] * 8, 1, 0, 1])["train_images"] == 4
