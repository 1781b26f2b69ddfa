"""The scores against closed forms, SciPy, torch-fidelity and prdc."""

import numpy as np
import pytest
import scipy.linalg
import torch
from prdc import compute_prdc
from scipy.spatial.distance import cdist
from torch_fidelity.metric_kid import kid_features_to_metric
from torch_fidelity.metric_prc import calculate_precision_recall_full

from rsvae.metrics import density_coverage, frechet_distance, kernel_distance, precision_recall
from rsvae.models.model import to_bytes
from rsvae.util.errors import InputError


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_frechet_distance_between_two_known_gaussians():
    standard = np.vstack([np.eye(4), -np.eye(4)]) * np.sqrt(7 / 2)  # Mean 0, covariance I.
    assert frechet_distance(standard, 1 + 2 * standard) == pytest.approx(8, abs=1e-12)


def test_frechet_distance_equals_the_matrix_root_formula(random):
    a, b = (random.normal(size=(n, 30)) @ random.normal(size=(30, 30)) + n / 99 for n in (200, 150))
    s_a, s_b = np.cov(a.T), np.cov(b.T)
    spread = np.trace(s_a + s_b - 2 * scipy.linalg.sqrtm(s_a @ s_b).real)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + spread
    assert frechet_distance(torch.tensor(a), b) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("shape", [(2, 2048), (20, 2048), (300, 40)])
def test_singular_covariances(random, shape):
    a = random.normal(size=shape)
    a[:, :7], a[:, 7] = 3.0, a[:, 8]
    assert 0 <= frechet_distance(a, a) < 1e-8
    assert frechet_distance(a, a + 1) == pytest.approx(shape[1])
    constant = np.broadcast_to(a.mean(0), shape).copy()
    assert frechet_distance(a, constant) == pytest.approx(a.var(0, ddof=1).sum())
    assert frechet_distance(constant, constant) < 1e-20


def test_kid_precision_and_recall_equal_torch_fidelity(random):
    real, generated = (
        torch.tensor(random.normal(m, s, (1100, 6))) for m, s in ((0, 1), (0.5, 0.7))
    )
    peer = kid_features_to_metric(
        real, generated, kid_subsets=1, kid_subset_size=1100, verbose=False
    )
    assert kernel_distance(real, generated)[0] == pytest.approx(
        peer["kernel_inception_distance_mean"]
    )
    precision, recall = precision_recall(real, generated)
    assert (precision, recall) == pytest.approx(calculate_precision_recall_full(generated, real))
    assert precision > recall  # The generated distribution is the narrower one.


def test_the_error_of_kid_matches_the_jackknife_and_the_spread_between_samples(random):
    def draw():
        return random.normal(0, 1, (60, 8)), random.normal(0.7, 1, (45, 8))

    a, b = draw()
    without_a = [kernel_distance(np.delete(a, i, 0), b)[0] for i in range(60)]
    without_b = [kernel_distance(a, np.delete(b, i, 0))[0] for i in range(45)]
    jackknife = np.sqrt(59 * np.var(without_a) + 44 * np.var(without_b))
    assert kernel_distance(a, b)[1] == pytest.approx(jackknife)
    values, errors = np.transpose([kernel_distance(*draw()) for _ in range(400)])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.15)


@pytest.mark.parametrize(
    "score", [frechet_distance, kernel_distance, precision_recall, density_coverage]
)
def test_bad_feature_sets_are_refused(score):
    good = torch.ones(9, 3)
    for bad, cause in ((good[:1], "at least"), (good[:, :2], "3 and 2"), (good / 0, "infinite")):
        with pytest.raises(InputError, match=cause):
            score(good, bad)


def wide_sets(random, kind):
    """Sets with enough features for float32 matmuls, and with more points than one block."""
    mixing = random.normal(size=(5, 96))
    a, b = (np.maximum(random.normal(m, 1, (n, 5)) @ mixing, 0) for m, n in ((0, 700), (0.4, 600)))
    if kind == "tight clusters":
        return [x / 1e3 + 10 * mixing[random.integers(3, size=len(x))] for x in (a, b)]
    if kind == "ties":
        return [np.round(x / 3) for x in (a, b)]
    if kind == "outlier":
        a[0] = 1e8
    scale, offset = {"tiny": (1e-25, 0), "huge": (1e25, 0), "far": (1, 1e6)}.get(kind, (1, 0))
    return a * scale + offset, b * scale + offset


@pytest.mark.parametrize(
    "kind", ["plain", "tight clusters", "ties", "outlier", "tiny", "huge", "far"]
)
def test_precision_and_recall_equal_those_of_exact_distances(random, kind):
    def share(centres, points):
        radii = np.sort(cdist(centres, centres), axis=1)[:, 3:4]
        return (cdist(centres, points) <= radii).any(0).mean()

    real, generated = wide_sets(random, kind)
    assert precision_recall(real, generated) == (share(real, generated), share(generated, real))


@pytest.mark.parametrize("kind", ["plain", "tight clusters", "huge"])
@pytest.mark.parametrize("allowed", ["none", "bf16"])
def test_kid_of_wide_features_equals_the_formula_in_float64(random, kind, allowed):
    a, b = wide_sets(random, kind)
    aa, bb, ab = ((x @ y.T / 96 + 1) ** 3 for x, y in ((a, a), (b, b), (a, b)))
    within = sum((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (aa, bb))
    torch.backends.mkldnn.matmul.fp32_precision = allowed
    try:
        value, error = kernel_distance(a, b)
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"
    assert value == pytest.approx(within - 2 * ab.mean(), rel=0, abs=1e-5 * error)


def test_frechet_distance_of_more_features_than_one_block(random):
    a = random.normal(size=(700, 600))
    expected = np.square(a.mean(0)).sum() + a.var(0, ddof=1).sum()
    assert frechet_distance(a, 2 * a) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("dim", [3, 100, 2048])
@pytest.mark.parametrize("distinct", [1, 50])
def test_repeated_points_against_themselves_are_inside_the_balls(random, dim, distinct):
    points = random.normal(3, 1, (distinct, dim)).repeat(600 // distinct, axis=0)
    assert precision_recall(points, random.permutation(points)) == (1, 1)
    assert precision_recall(points, points + 1e-3) == (0, 0)
    # Each point is in the ball of each of its copies.
    assert density_coverage(points, random.permutation(points)) == (600 // distinct / 5, 1)
    assert density_coverage(points, points + 1e-3) == (0, 0)


@pytest.mark.parametrize(
    "score", [frechet_distance, kernel_distance, precision_recall, density_coverage]
)
def test_strides_and_the_default_dtype_change_nothing_and_the_inputs_are_not_modified(
    random, score
):
    a, b = wide_sets(random, "plain")
    tensors = torch.tensor(a), torch.tensor(b)
    expected = score(*tensors)
    assert score(*(x[::-1, ::-1].copy()[::-1, ::-1] for x in (a, b))) == expected
    torch.set_default_dtype(torch.float64)
    try:
        assert score(a, b) == expected
    finally:
        torch.set_default_dtype(torch.float32)
    assert score(*tensors) == score(a, b) == expected
    assert np.array_equal(tensors[0], a)


def test_pixels_are_rounded_and_clipped():
    assert to_bytes(torch.tensor([-0.1, 0.999, 1.2])).tolist() == [0, 255, 255]


@pytest.mark.parametrize("neighbours", [1, 5])
def test_density_and_coverage_equal_prdc(random, neighbours):
    real, generated = wide_sets(random, "plain")
    peer = compute_prdc(real, generated, neighbours)
    ours = density_coverage(real, generated, neighbours=neighbours)
    assert ours == pytest.approx((peer["density"], peer["coverage"]), abs=1e-12)
    assert 0.1 < ours[1] < 1


@pytest.mark.parametrize("kind", ["tight clusters", "ties", "outlier", "tiny", "huge", "far"])
def test_density_and_coverage_equal_those_of_exact_distances(random, kind):
    real, generated = wide_sets(random, kind)
    inside = cdist(real, generated) <= np.sort(cdist(real, real), axis=1)[:, 5:6]
    expected = inside.sum(0).mean() / 5, inside.any(1).mean()
    assert density_coverage(real, generated) == pytest.approx(expected, abs=1e-12)


def test_two_samples_of_one_distribution_have_the_theoretical_density_and_coverage(random):
    # Naeem et al., lemmas 1 and 2: for large sets of one size they tend to 1 and 1 − 2⁻⁵.
    density, coverage = density_coverage(*random.normal(size=(2, 3000, 4)))
    assert (density, coverage) == pytest.approx((1, 1 - 2**-5), abs=0.02)


def test_density_needs_more_real_points_than_neighbours():
    with pytest.raises(InputError, match="5 real points cannot each have 5 neighbours"):
        density_coverage(torch.eye(5), torch.eye(5))
