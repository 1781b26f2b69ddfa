"""Which features can be compared, and what the scores are called."""

import json

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier

from rsvae.evaluation.extraction import Features
from rsvae.evaluation.scoring import class_shares, scores, write_scores
from rsvae.util.errors import InputError


def features(**origin):
    defaults = {"network": "inception", "weights_sha256": "file", "precision": "float32"}
    return Features(torch.eye(5), defaults | origin)


def test_only_inception_gives_fid_and_five_images_give_no_density():
    assert [*scores(features(), features())] == ["fid", "kid", "kid_se", "precision", "recall"]
    dinov2 = features(network="dinov2")
    assert all(name.startswith("dinov2_") for name in scores(dinov2, dinov2))


@pytest.mark.parametrize(
    "origin",
    [
        {"network": "dinov2"},
        {"precision": "bfloat16"},
        {"weights_sha256": "other file"},
        {"weights_sha256": "other file", "tensors_sha256": "other tensors"},
    ],
)
def test_features_of_different_origins_are_refused(origin):
    with pytest.raises(InputError, match="cannot be compared"):
        scores(features(tensors_sha256="tensors"), features(**origin))


@pytest.mark.parametrize(
    "origin",
    [{}, {"weights_sha256": "other file", "tensors_sha256": "tensors"}],
    ids=["stored without the hash", "the same tensors in another file"],
)
def test_features_of_the_same_weights_are_compared_and_the_hash_is_recorded(tmp_path, origin):
    paths = {name: tmp_path / name for name in ("real", "generated", "score")}
    features(**origin).save(paths["real"])
    features(tensors_sha256="tensors").save(paths["generated"])
    np.save(tmp_path / "labels.npy", np.full(1000, -1))
    write_scores(**paths, test_labels=tmp_path / "labels.npy")
    record = json.loads(paths["score"].read_text())
    assert record["scores"]["fid"] == pytest.approx(0, abs=1e-9)
    assert record["features"]["tensors_sha256"] == "tensors"
    assert record["class_shares"] == []


def test_class_shares_are_those_of_a_nearest_neighbour_classifier():
    rng = np.random.default_rng(0)
    real, generated = rng.normal(size=(700, 5)), rng.normal(1, size=(900, 5))
    labels = np.digitize(real[:, 0], [-1, 0, 1])
    labels[:50], labels[50] = -1, 5  # Some have no label, and class 4 has no image.
    found = KNeighborsClassifier(1).fit(real, labels).predict(generated)
    expected = [np.mean(found[found >= 0] == label) for label in range(6)]
    sets = (Features(torch.tensor(values), {}) for values in (real, generated))
    assert class_shares(*sets, labels) == pytest.approx(expected)
