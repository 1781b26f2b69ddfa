"""Conditional runs, in the commands and in the workflow's jobs. A class has its own brightness."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import rsvae
from rsvae.evaluation.latents import write_latents
from rsvae.evaluation.mixture import fitted_mixture
from rsvae.evaluation.samplers import Latents
from rsvae.evaluation.samples import write_samples

NAMES, SHADES = np.array(["dark", "grey", "light"]), np.array([30, 130, 230])
LABELS = np.array([0, 1, 2, 2, 2, 2] * 12)
IMAGES = (
    SHADES[LABELS, None, None, None] + np.random.default_rng(0).integers(-9, 9, (72, 1, 16, 16))
).astype(np.uint8)


def classes_of(path):
    """The class whose shade is nearest to each image's."""
    images = np.load(path) if isinstance(path, str | Path) else path
    return abs(images.mean((-3, -2, -1))[..., None] - SHADES).argmin(-1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = tmp_path_factory.mktemp("conditional")
    settings = {"epochs": 25, "batch_size": 20, "learning_rate": 3e-3, "latent_dim": 2}
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("rsvae.util.runtime.prepare", rsvae.util.devices.choose)
        rsvae.train(IMAGES, labels=NAMES[LABELS], out=run, conditional=True, **settings)
    return run


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", IMAGES)
    np.save("labels.npy", LABELS)


@pytest.mark.parametrize("sampler", ["prior", "gmm", "reconstruction"])
def test_samples_are_of_the_label_or_in_the_training_proportions(cli, trained, sampler):
    for label, number in (("dark", 0), (1, 1)):
        cli(
            "sample",
            trained,
            "--sampler",
            sampler,
            "--label",
            label,
            "--count",
            6,
            "--out",
            "s.npy",
        )
        assert set(classes_of("s.npy")) == {number}
    paths = {name: Path(f"{name}.npy") for name in ("images", "labels", "samples")}
    weights = trained / "weights.safetensors"
    write_samples(weights=weights, **paths, sampler=sampler, count=600, seed=0, network="auto")
    found = classes_of("samples.npy")
    assert np.bincount(found) / len(found) == pytest.approx([1 / 6, 1 / 6, 4 / 6], abs=0.07)


def test_the_mixture_keeps_each_class_in_its_own_region():
    generator, labels = torch.Generator().manual_seed(0), (torch.arange(400) % 4 == 0).long()
    latents = torch.randn(400, 2, generator=generator) + 30 * labels[:, None]
    (drawn,) = fitted_mixture(Latents(latents, labels), [500], generator)
    assert torch.equal(drawn.values[:, 0] > 15, drawn.labels == 1)


def test_a_sheet_has_a_row_for_each_class(cli, trained):
    cli("sample", trained, "--by-class", "--count", 5, "--out", "s.png")
    sheet = np.asarray(Image.open("s.png"))
    assert sheet.shape == (3 * 17 - 1, 5 * 17 - 1)
    assert abs(sheet[8::17, 8::17] - SHADES[:, None]).max() < 50


def test_the_figures_images_have_their_classes(trained):
    paths = {name: Path(f"{name}.npz") for name in ("sheets", "codes", "training_codes")}
    for name in ("images", "labels"):
        paths[name] = paths[f"test_{name}"] = Path(f"{name}.npy")
    weights = trained / "weights.safetensors"
    write_latents(weights=weights, **paths, probe=Path("p.json"), count=4, seed=0, network="auto")
    with np.load("sheets.npz") as sheets, np.load("codes.npz") as codes:
        assert classes_of(sheets["class_samples"]).tolist() == [[0] * 8, [1] * 8, [2] * 8]
        assert classes_of(sheets["reconstructions"]).tolist() == LABELS[:32].tolist()
        assert classes_of(sheets["interpolations"]).tolist() == [0] * 5 + [1] * 5 + [2] * 10
        assert set(classes_of(codes["traversals"])[:, 3]) == {0}


def test_a_source_with_fewer_classes_is_matched_by_name(cli, trained):
    images, labels = IMAGES[LABELS > 0], LABELS[LABELS > 0]
    np.savez("some.npz", x=images, y=NAMES[labels])
    model = rsvae.load_run(trained)
    cli("encode", trained, "some.npz", "--out", "codes.npy")
    np.testing.assert_allclose(np.load("codes.npy"), model.encode(images, labels=labels), atol=1e-5)
    cli("reconstruct", trained, "some.npz", "--count", 6, "--out", "pairs.npy")
    assert classes_of("pairs.npy").tolist() == labels[:6].repeat(2).tolist()
    cli("encode", trained, "images.npy", "--label", "grey", "--out", "codes.npy")
    np.testing.assert_allclose(np.load("codes.npy"), model.encode(IMAGES, labels=1), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sample RUN --label 3", "no class 3: choose from dark, grey, light"),
        ("sample RUN --by-class --label 0", "remove --label"),
        ("encode RUN images.npy", "images without a label"),
        ("reconstruct RUN other.npz", "no class 0: its classes are dark"),
    ],
)
def test_a_label_that_the_run_lacks_is_refused(cli, trained, arguments, cause):
    np.savez("other.npz", x=IMAGES, y=LABELS)
    command = [trained if word == "RUN" else word for word in arguments.split()]
    assert cause in cli(*command, "--out", "out.npy", ok=False)
    assert not Path("out.npy").exists()


def test_numeric_class_names_are_never_taken_for_positions(cli):
    np.savez("digits.npz", x=IMAGES, y=LABELS + 1)
    cli("train", "--data", "digits.npz", "--epochs", 1, "--set", "conditional=true", "--out", "run")
    assert "choose from 1, 2, 3" in cli("sample", "run", "--label", 0, "--out", "s.npy", ok=False)
    cli("sample", "run", "--label", 3, "--count", 4, "--out", "s.npy")
    expected = rsvae.load_run("run").sample(4, 2, generator=torch.Generator().manual_seed(0))
    assert abs(np.load("s.npy") - 255 * expected.numpy()).max() <= 0.5


def test_a_class_that_was_never_trained_on_is_refused(cli):
    rsvae.train(IMAGES, labels=2 * LABELS, out="gaps", epochs=1, conditional=True)
    assert "no training image" in cli("sample", "gaps", "--label", 1, "--out", "s.npy", ok=False)
    rsvae.train(IMAGES, labels=LABELS, out="plain", epochs=1)
    assert "conditional: true" in cli("sample", "plain", "--label", 1, "--out", "s.npy", ok=False)


def test_a_sampler_takes_unlabelled_images_as_the_label(cli, trained):
    np.save("dark.npy", IMAGES[LABELS == 0])
    options = "--sampler", "gmm", "--data", "dark.npy", "--label", "dark"
    cli("sample", trained, *options, "--count", 6, "--out", "s.npy")
    assert set(classes_of("s.npy")) == {0}
