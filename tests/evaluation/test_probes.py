"""The linear probe, the plane of the classes and the traversals, against closed forms."""

import json

import numpy as np
import pytest
import scipy.stats
import torch
from support import blobs

from rsvae.config.settings import Architecture
from rsvae.evaluation import latents
from rsvae.evaluation.probes import Labelled, class_plane, linear_probe
from rsvae.models.model import Model

CENTRE = np.array([0.6, 0, 0, -0.8])


def two_normal_classes(count, seed):
    """Their centres are 2 apart, so the best possible accuracy is Φ(1)."""
    random = np.random.default_rng(seed)
    signs = random.choice([-1, 1], count)
    return Labelled(random.normal(size=(count, 4)) + signs[:, None] * CENTRE, 5 + 2 * signs)


@pytest.mark.parametrize("mixing", [np.eye(4), 1e-4 * np.tril(np.ones((4, 4))), np.eye(4, 5)])
def test_the_probe_reaches_bayes_accuracy_however_the_codes_are_mixed(mixing):
    sets = (two_normal_classes(20_000, seed) for seed in (0, 1))
    record = linear_probe(*(Labelled(codes @ mixing + 9, labels) for codes, labels in sets))
    assert record["accuracy"] == pytest.approx(scipy.stats.norm.cdf(1), abs=0.008)


def test_the_probe_is_judged_on_test_images_that_have_a_class():
    codes, labels = two_normal_classes(2000, 0)
    swapped = np.where(np.arange(2000) < 500, -1, 10 - labels)
    record = linear_probe(Labelled(codes, labels), Labelled(codes, swapped))
    assert record["test_images"] == 1500
    assert record["accuracy"] == pytest.approx(scipy.stats.norm.cdf(-1), abs=0.03)
    assert linear_probe(Labelled(codes, labels.clip(max=-1)), Labelled(codes, labels)) == {}


def test_the_plane_holds_the_line_between_the_classes_and_else_the_widest_direction():
    codes, labels = two_normal_classes(20_000, 0)
    codes[:, 1] *= 3
    plane = class_plane(Labelled(codes, labels))
    np.testing.assert_allclose(abs(plane.T), [abs(CENTRE), [0, 1, 0, 0]], atol=0.08)
    assert abs(class_plane(Labelled(codes, labels.clip(max=-1)))[1, 0]) > 0.99


def test_a_traversal_moves_one_dimension_of_the_first_test_image(tmp_path):
    torch.manual_seed(0)
    model, images = Model(Architecture(latent_dim=3), (1, 16, 16)).eval(), blobs(10)
    source = tmp_path / "images.npy", tmp_path / "labels.npy"
    np.save(source[0], images)
    np.save(source[1], np.arange(10) % 2)
    latents.write(model, source, source, tmp_path / "codes.npz", tmp_path / "probe.json")
    with np.load(tmp_path / "codes.npz") as written:
        np.testing.assert_allclose(written["codes"], model.encode(images), atol=1e-6)
        code = model.encode(images[:1])
        code[0, 1] = -3
        assert written["traversals"].shape == (3, 7, 1, 16, 16)
        assert abs(written["traversals"][1, 0] - 255 * model.decode(code)[0].numpy()).max() < 0.51
    assert json.loads((tmp_path / "probe.json").read_text())["test_images"] == 10
