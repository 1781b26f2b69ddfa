"""Samples from other codes than the prior's, and the score that catches copies."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from support import blobs

from rsvae import load_run
from rsvae.data import load_images
from rsvae.evaluation import neighbours
from rsvae.evaluation.mixture import fitted_mixture
from rsvae.metrics.memorisation import memorisation
from rsvae.models.model import to_bytes


def textures(count, seed, shape=(1, 16, 16)):
    """With many degrees of freedom, so that no two are alike by chance."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(count, *shape)), (0, 0, 1, 1))
    return (128 + 150 * noise).clip(0, 255).astype(np.uint8)


def blurred(images):
    return gaussian_filter(images, (0, 0, 1, 1))


@pytest.fixture(scope="module")
def sets():
    return textures(3000, 0), textures(1000, 1)


@pytest.mark.parametrize(
    ("sampler", "expected", "tolerance"),
    [
        (lambda training: training[1000:2500], 1, 0),
        (lambda training: blurred(training[:1500]), 1, 0.02),
        (lambda training: np.concatenate([training[:750], textures(750, 2)]), 0.5, 0.12),
        (lambda training: textures(1500, 2), 0, 0.15),
        (lambda training: blurred(textures(1500, 2)), 0, 0.2),
    ],
    ids=["replay", "blurred replay", "half replay", "new", "new and blurred"],
)
def test_memorisation_is_the_share_of_copies(sets, sampler, expected, tolerance):
    score = memorisation(sampler(sets[0]), *sets).score
    assert score == pytest.approx(expected, abs=tolerance)


def test_the_nearest_images_are_scipys(sets):
    samples = textures(600, 2)
    found = memorisation(samples, *sets)
    for nearest, images in zip(found[1:], sets, strict=True):
        squares = cdist(*(x.reshape(len(x), -1) / 255 for x in (samples, images)), "sqeuclidean")
        np.testing.assert_array_equal(nearest.places, squares.argmin(1))
        np.testing.assert_allclose(nearest.distances, squares.min(1), rtol=1e-5)


def test_a_copy_is_caught_in_large_images_and_where_the_test_set_has_it_too():
    training = textures(40, 0, (3, 48, 70))
    assert memorisation(training[:20], training, training[10:30]).score == 1


def test_the_sheet_shows_the_first_samples_and_then_the_copies(sets, tmp_path):
    samples = textures(200, 2)
    samples[[150, 170]] = sets[0][[2500, 7]]
    paths = [tmp_path / f"{index}.npy" for index in range(3)]
    for path, images in zip(paths, (samples, *sets), strict=True):
        np.save(path, images)
    neighbours.write(*paths, tmp_path / "nearest.npz")
    with np.load(tmp_path / "nearest.npz") as sheet:
        np.testing.assert_array_equal(sheet["samples"][:12], samples[[*range(10), 150, 170]])
        np.testing.assert_array_equal(sheet["training_images"][10:12], sets[0][[2500, 7]])


def test_the_mixture_has_the_codes_law_in_any_prefix():
    generator = torch.Generator().manual_seed(0)
    mixing, centre = torch.tensor([[1.0, 0.8], [0.0, 0.3]]), torch.tensor([20.0, 0.0])
    codes = torch.randn(4000, 2, generator=generator) @ mixing
    codes[::4] += centre
    first, rest = fitted_mixture(codes, [400, 20_000], generator)
    assert (first[:, 0] > 10).float().mean() == pytest.approx(0.25, abs=0.07)
    torch.testing.assert_close(rest[rest[:, 0] < 10].T.cov(), mixing.T @ mixing, atol=0.08, rtol=0)


@pytest.fixture
def trained(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", blobs(60))
    cli("train", "--data", "images.npy", "--epochs", 3, "--out", "run")
    return Path("run")


def test_the_command_draws_from_each_sampler_by_its_seed(cli, trained):
    def drawn(sampler, seed):
        cli("sample", trained, "--sampler", sampler, "--seed", seed, "--count", 9, "--out", "s.npy")
        return load_images("s.npy")

    for sampler in ("gmm", "reconstruction"):
        assert torch.equal(drawn(sampler, 1), drawn(sampler, 1))
        assert not torch.equal(drawn(sampler, 1), drawn(sampler, 2))
        assert not torch.equal(drawn(sampler, 1), drawn("prior", 1))
    rebuilt = to_bytes(load_run(trained).reconstruct(load_images("images.npy:train")))
    gaps = (drawn("reconstruction", 0)[:, None].int() - rebuilt).abs().flatten(2).amax(2)
    assert gaps.amin(1).max() <= 1


@pytest.mark.parametrize("fault", ["missing", "of earlier weights"])
def test_a_run_without_its_codes_needs_the_images_named(cli, trained, fault):
    codes = trained / "training_codes.npz"
    shutil.move(codes, "earlier.npz")
    if fault != "missing":
        cli("train", "--data", "images.npy", "--epochs", 4, "--out", trained)
        shutil.copy("earlier.npz", codes)
    command = "sample", trained, "--sampler", "gmm", "--out", "s.npy"
    assert "--data SOURCE" in cli(*command, ok=False)
    cli(*command, "--data", "images.npy:train")
    assert len(load_images("s.npy")) == 64


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --sampler mixture", "is one of prior, gmm, reconstruction"),
        ("run --data images.npy", "--data needs --sampler"),
        ("run --sampler reconstruction --count 61", "61 reconstructions need as many codes"),
        ("gan --sampler gmm", "needs an encoder"),
    ],
)
def test_a_sampler_that_cannot_work_says_why(cli, trained, arguments, cause):
    cli("train", "--data", "images.npy", "--model", "gan", "--epochs", 1, "--out", "gan")
    assert cause in cli("sample", *arguments.split(), "--out", "s.png", ok=False)
    assert not Path("s.png").exists()
