"""The memorisation score against known shares of copies, and its interval by simulation."""

import numpy as np
import pytest
import scipy.stats
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from rsvae.evaluation.neighbours import write_nearest
from rsvae.metrics.memorisation import memorisation


def textures(count, seed, shape=(1, 16, 16)):
    """Random images with many degrees of freedom, so that no two are alike by chance."""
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
    ids=["copies", "blurred copies", "half copies", "new", "new and blurred"],
)
def test_memorisation_is_the_share_of_copies(sets, sampler, expected, tolerance):
    result = memorisation(sampler(sets[0]), *sets)
    assert result.score == pytest.approx(expected, abs=tolerance)
    assert (result.low > 0) == (expected > 0)


def noise(random, count):
    return random.integers(256, size=(count, 1, 4, 4), dtype=np.uint8)


@pytest.mark.parametrize("copied_share", [0, 0.5])
@pytest.mark.parametrize("distinct", [1, 5, 200])
def test_the_interval_covers_the_true_share_however_few_samples_differ(distinct, copied_share):
    random, covered, copies = np.random.default_rng(0), [], int(200 * copied_share)
    for _ in range(200):
        training, test = noise(random, 300), noise(random, 50)
        new = np.resize(noise(random, distinct), (200 - copies, 1, 4, 4))
        result = memorisation(np.concatenate([training[:copies], new]), training, test)
        assert result.low <= result.score <= result.high <= 1
        covered.append(result.low <= copied_share <= result.high)
    assert np.mean(covered) >= 0.93


def test_the_interval_is_binomial_when_no_two_samples_share_a_nearest_image(sets):
    training, test = sets
    result = memorisation(np.concatenate([training[:900], test[:100]]), training, test)
    expected = (np.array(scipy.stats.binom.interval(0.95, 1000, 0.25)) - 100) / 250
    assert result.score == pytest.approx(0.6)
    assert [result.low, result.high] == pytest.approx(expected)


def test_the_nearest_images_match_scipy(sets):
    samples = textures(600, 2)
    result = memorisation(samples, *sets)
    for nearest, images in zip((result.training, result.test), sets, strict=True):
        squares = cdist(*(x.reshape(len(x), -1) / 255 for x in (samples, images)), "sqeuclidean")
        np.testing.assert_array_equal(nearest.indices, squares.argmin(1))
        np.testing.assert_allclose(nearest.distances, squares.min(1), rtol=1e-5)


def test_a_copy_counts_in_large_images_and_when_the_test_set_has_it_too():
    training = textures(40, 0, (3, 48, 70))
    assert memorisation(training[:20], training, training[10:30]).score == 1


def test_the_file_has_the_interval_the_first_samples_and_the_copies(sets, tmp_path):
    samples = textures(200, 2)
    samples[[150, 170]] = sets[0][[2500, 7]]
    paths = {name: tmp_path / f"{name}.npy" for name in ("samples", "images", "test_images")}
    for path, images in zip(paths.values(), (samples, *sets), strict=True):
        np.save(path, images)
    write_nearest(**paths, nearest=tmp_path / "nearest.npz")
    with np.load(tmp_path / "nearest.npz") as file:
        assert file["memorisation_low"] < 2 / 200 < file["memorisation_high"] < 1
        np.testing.assert_array_equal(file["samples"][:12], samples[[*range(10), 150, 170]])
        np.testing.assert_array_equal(file["training_images"][10:12], sets[0][[2500, 7]])


def test_mirrored_copies_count_only_when_asked_for(sets):
    copies = sets[0][:600, :, :, ::-1]
    assert memorisation(copies, *sets).low < 0
    found = memorisation(copies, *sets, mirrored=True)
    assert found.score == 1
    assert found.training.indices.tolist() == list(range(600))
    new = memorisation(textures(600, 2), *sets, mirrored=True)
    assert new.low < 0 < new.high
