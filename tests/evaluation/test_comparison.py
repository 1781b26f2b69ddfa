"""`rsvae score` with several sets, cached features, and pytorch-fid's files."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_fid import fid_score
from support import blobs

from rsvae.evaluation import comparison
from rsvae.evaluation.extraction import Features
from rsvae.evaluation.scoring import write_scores


class BlockMeans:
    """A quick network of 16 features, which records the sets that it is given."""

    def __init__(self, name, weights, device, precision, compiled):
        self.origin = {"network": name, "weights_sha256": weights.name, "precision": precision}

    def __call__(self, batches, count, name):
        self.seen.append(name)
        return Features(torch.tensor(block_means(np.concatenate([*batches]))), self.origin)


def block_means(images):
    return images.reshape(-1, 4, 4, 4, 4).mean((2, 4)).reshape(-1, 16)


def statistics_of(file):
    features = block_means(np.load(file))
    return features.mean(0), np.cov(features, rowvar=False)


@pytest.fixture
def score(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(BlockMeans, "seen", [], raising=False)
    monkeypatch.setattr(comparison, "Extractor", BlockMeans)
    monkeypatch.setattr(comparison, "hash_code", lambda *modules: {})
    monkeypatch.setattr(comparison, "FID_DIM", 16)
    for seed, name in enumerate(("real", "a", "b")):
        np.save(f"{name}.npy", blobs(200, seed=seed) // (1 + seed))

    def call(*arguments, weights="w", ok=True):
        BlockMeans.seen.clear()
        printed = cli("score", *arguments, "--weights", weights, ok=ok)
        return json.loads(printed or "null") if ok else printed

    return call


def test_several_sets_give_a_list_of_what_each_gives_alone(score):
    together = score("real.npy", "a.npy", "b.npy")
    assert BlockMeans.seen == ["real.npy", "a.npy", "b.npy"]
    assert together == [score("real.npy", name) for name in ("a.npy", "b.npy")]
    assert [record["generated"] for record in together] == ["a.npy", "b.npy"]


def test_real_features_are_cached_by_pixels_and_network(score):
    def is_computed(*arguments, **options):
        score(*arguments, "a.npy", **options)
        return len(BlockMeans.seen) == 2

    assert is_computed("real.npy")
    images = np.load("real.npy")
    np.savez("copy.npz", images)
    assert not is_computed("copy.npz")
    assert is_computed("real.npy", "--no-cache")
    assert is_computed("real.npy", "--precision", "bfloat16")
    assert is_computed("real.npy", weights="other")
    images[-1, 0, 0, 0] += 1
    np.save("real.npy", images)
    assert is_computed("real.npy")


@pytest.mark.parametrize("fault", ["unwritable", "empty", "cut off"])
def test_a_broken_cache_still_gives_the_score(score, fault):
    expected = score("real.npy", "a.npy", *["--no-cache"] * (fault == "unwritable"))
    if fault == "unwritable":
        Path("cache").touch()
    else:
        (cached,) = Path("cache").rglob("*.safetensors")
        cached.write_bytes(cached.read_bytes()[: -9 if fault == "cut off" else 0])
    assert score("real.npy", "a.npy") == expected
    assert score("real.npy", "a.npy") == expected
    assert ("real.npy" in BlockMeans.seen) == (fault == "unwritable")


@pytest.mark.parametrize(
    "arrays",
    [
        {"arr_0": blobs(4), "mu": np.zeros(3), "sigma": np.eye(3)},
        {"mu": np.zeros((5, 3)), "sigma": np.ones((5, 3))},
        {"mu": np.zeros(3)},
        None,
    ],
    ids=["images too", "an encoder's outputs", "no sigma", "text"],
)
def test_saving_statistics_replaces_only_statistics(score, arrays):
    out = Path("out.npz")
    np.savez(out, **arrays) if arrays else out.write_text("notes")
    before = out.read_bytes()
    assert "out.npz" in score("real.npy", "--save-stats", out, ok=False)
    assert out.read_bytes() == before
    np.savez(out, mu=np.zeros(3), sigma=np.eye(3))
    score("real.npy", "--save-stats", out)
    np.testing.assert_allclose(np.load(out)["mu"], statistics_of("real.npy")[0])


def test_pytorch_fid_reads_our_file_and_we_read_its(score):
    assert score("real.npy", "--save-stats", "ours.npz") is None
    read = fid_score.compute_statistics_of_path("ours.npz", None, 1, 16, "cpu")
    for ours, expected in zip(read, statistics_of("real.npy"), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-8)
    mu, sigma = statistics_of("a.npy")
    np.savez_compressed("theirs.npz", mu=mu, sigma=sigma)
    peer = fid_score.calculate_frechet_distance(*read, mu, sigma)
    for real in ("real.npy", "ours.npz"):
        for record in score(real, "a.npy", "theirs.npz"):
            assert record["fid"] == pytest.approx(peer, rel=1e-6)
    assert (record["real_images"], record["generated_images"]) == (200, None)
    assert "kid" not in record


def test_small_sets_get_a_warning(score, monkeypatch):
    assert "biased upward on 200 images" in score("real.npy", "a.npy")["warning"]
    monkeypatch.setattr(comparison, "PUBLISHED_IMAGES", 200)
    assert "warning" not in score("real.npy", "a.npy")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("real.npy", "name a GENERATED set"),
        ("real.npy --save-stats out.npy", "must end in .npz"),
        ("real.npy --save-stats images.npz", "would be lost"),
        ("real.npy ours.npz --save-stats ours.npz", "would be lost"),
        ("ours.npz --save-stats again.npz", "needs images"),
        ("ours.npz a.npy --precision bfloat16", "differ in the weights or the precision"),
        ("ours.npz a.npy --features classifier", "pass --features inception"),
        ("ours.npz a.npy --size 20", "16×16 and 20×20"),
        ("real.npy a.npy short.npz", "has 3 of FID's"),
        ("real.npy a.npy oblong.npz", "must have shapes"),
        ("real.npy a.npy pickled.npz", "does not hold numbers"),
        ("negative.npz a.npy", "is not a covariance"),
    ],
)
def test_a_mistake_is_named_before_any_features(score, arguments, cause):
    score("real.npy", "--save-stats", "ours.npz")
    np.savez("images.npz", blobs(4))
    np.savez("short.npz", mu=np.zeros(3), sigma=np.eye(3))
    np.savez("oblong.npz", mu=np.zeros(16), sigma=np.eye(16, 3))
    np.savez("pickled.npz", mu=np.array([{}]), sigma=np.eye(1))
    np.savez("negative.npz", mu=np.zeros(16), sigma=-np.eye(16))
    assert cause in score(*arguments.split(), ok=False)
    assert BlockMeans.seen == []


def test_a_score_is_recorded_as_tf32_if_either_set_used_it(score, tmp_path):
    score("real.npy", "--save-stats", "real.npz")
    assert score("real.npz", "a.npy", "--precision", "tf32")["features"]["precision"] == "tf32"
    paths = {name: tmp_path / name for name in ("real", "generated", "score")}
    for name, precision in (("real", "float32"), ("generated", "tf32")):
        origin = {"network": "inception", "weights_sha256": "w", "precision": precision}
        Features(torch.eye(12), origin).save(paths[name])
    np.save(tmp_path / "labels.npy", np.arange(12))
    write_scores(**paths, test_labels=tmp_path / "labels.npy")
    assert json.loads(paths["score"].read_text())["features"]["precision"] == "tf32"
