"""The samplers, in `rsvae sample` and in the workflow's job."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import blobs

from rsvae import load_run
from rsvae.data import load_images
from rsvae.data.prepare import open_split
from rsvae.evaluation.mixture import fitted_mixture
from rsvae.evaluation.samplers import Latents
from rsvae.evaluation.samples import write_samples
from rsvae.models.model import to_bytes


def test_the_mixture_matches_the_latents_even_in_its_first_samples():
    generator = torch.Generator().manual_seed(0)
    mixing, centre = torch.tensor([[1.0, 0.8], [0.0, 0.3]]), torch.tensor([20.0, 0.0])
    latents = torch.randn(4000, 2, generator=generator) @ mixing
    latents[::4] += centre
    (first, _), (rest, _) = fitted_mixture(Latents(latents), [400, 20_000], generator)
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


@pytest.mark.parametrize(("sampler", "count"), [("prior", 70), ("gmm", 70), ("reconstruction", 50)])
def test_the_workflow_writes_the_same_samples_as_the_command(cli, trained, sampler, count):
    np.save("train.npy", open_split("images.npy").train.load())
    paths = {"images": Path("train.npy"), "samples": Path("job.npy")}
    weights = trained / "weights.safetensors"
    write_samples(weights=weights, **paths, sampler=sampler, count=70, seed=3, network="auto")
    cli("sample", trained, "--sampler", sampler, "--seed", 3, "--count", count, "--out", "s.npy")
    np.testing.assert_array_equal(np.load("job.npy"), np.load("s.npy"))


@pytest.mark.parametrize("fault", ["missing", "of earlier weights"])
def test_a_run_without_saved_latents_needs_the_images(cli, trained, fault):
    saved = trained / "training_codes.npz"
    shutil.move(saved, "earlier.npz")
    if fault != "missing":
        cli("train", "--data", "images.npy", "--epochs", 4, "--out", trained)
        shutil.copy("earlier.npz", saved)
    command = "sample", trained, "--sampler", "gmm", "--out", "s.npy"
    assert "--data SOURCE" in cli(*command, ok=False)
    cli(*command, "--data", "images.npy:train")
    assert len(load_images("s.npy")) == 64


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --sampler mixture", "is one of prior, gmm, reconstruction"),
        ("run --data images.npy", "--data needs --sampler"),
        ("run --sampler reconstruction --count 61", "61 reconstructions need as many encoded"),
        ("run --sampler gmm --count 1000000000000", "needs 256.0 TB"),
        ("gan --sampler gmm", "needs an encoder"),
    ],
)
def test_a_sampler_that_cannot_work_says_why(cli, trained, arguments, cause):
    cli("train", "--data", "images.npy", "--model", "gan", "--epochs", 1, "--out", "gan")
    assert cause in cli("sample", *arguments.split(), "--out", "s.npy", ok=False)
    assert not Path("s.npy").exists()
