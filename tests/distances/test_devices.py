"""The code paths of GPUs, forced on CPU tensors or traced on the `meta` device."""

from functools import partial

import pytest
import torch
from distance_cases import AWKWARD, BETWEEN, TO_NORMAL, pretend, with_gradient
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from rsvae.distances import Energy, Sobolev, radon_sobolev, xi

SHAPES = [(469, 8), (391, 64), (4, 256, 128), (4, 512, 512), (4096, 64)]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(1)


class Operations(TorchDispatchMode):
    """Records the result of every operation that is not a view."""

    def __init__(self):
        super().__init__()
        self.results = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not function.is_view and function is not torch.ops.aten._unsafe_view.default:
            self.results.append(result)
        return result


def operations(distance, *samples):
    with_gradient(distance, *samples)  # The first call builds tables.
    with Operations() as recorded:
        with_gradient(distance, *samples)
    return recorded.results


@pytest.mark.parametrize("name", ["energy", "paper", "unbiased", "beta_1.5"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_energy_distance_and_its_gradient_take_25_operations(name, shape):
    assert len(operations(TO_NORMAL[name], torch.empty(shape, device="meta"))) <= 25


@pytest.mark.parametrize(("name", "limit"), [("cw", 36), ("mmd", 99), ("sigreg", 46)])
def test_the_other_distances_take_few_operations(name, limit):
    assert len(operations(TO_NORMAL[name], torch.empty(469, 8, device="meta"))) <= limit


def points(layout):
    if layout in AWKWARD:
        return AWKWARD[layout]()[::3]
    x = torch.randn(2, 3, 30, 8).repeat(1, 1, 2, 1)
    if layout == "outlier":
        x[..., 0, :] *= 1e9
    if layout == "last_bits":  # Many pairs are near the limit below which points count as equal.
        x = x[..., :3, :].repeat(1, 1, 30, 1) * (1 + 2e-7 * torch.randn(2, 3, 90, 8))
    return x


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("layout", [*AWKWARD, "repeated", "outlier", "last_bits"])
def test_small_samples_on_a_gpu_agree_with_float64(monkeypatch, name, layout):
    x = points(layout)
    exact_value, exact_gradient = with_gradient(TO_NORMAL[name], x.double())
    pretend(monkeypatch, "cuda")
    value, gradient = with_gradient(TO_NORMAL[name], x)
    assert (value.dtype, gradient.dtype) == (torch.float32, torch.float32)
    rounding = 1e-7 * x.norm(dim=-1).mean().item() if layout == "outlier" else 1e-6
    assert_close(value.double(), exact_value, rtol=1e-5, atol=rounding)
    # Points that count as equal get no gradient from each other, and SW may sort ties either way.
    if layout != "last_bits" and name != "sw":
        assert (gradient - exact_gradient).abs().max() <= 1e-4 * exact_gradient.abs().max() + 1e-12


@pytest.mark.parametrize("kernel", [Energy(), Energy(1.95), Energy(normal="paper")], ids=repr)
@pytest.mark.parametrize("dim", [1, 8, 1024])
def test_the_gpus_table_of_xi_is_exact_in_float32_at_every_radius(monkeypatch, kernel, dim):
    x = torch.zeros(200, 1, dim)
    x[1:, 0, 0] = torch.logspace(-6, 12, 199)
    distance = partial(radon_sobolev, kernel=kernel)
    expected = with_gradient(distance, x.double())
    pretend(monkeypatch, "cuda")
    assert_close(with_gradient(distance, x), expected, check_dtype=False, rtol=2e-7, atol=0)


@pytest.mark.parametrize("name", ["energy", "cw"])
@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_nan_inf_and_second_derivatives_on_a_gpu(monkeypatch, name, device):
    x = torch.randn(4, 2)
    expected = torch.autograd.functional.hessian(TO_NORMAL[name], x)
    pretend(monkeypatch, device)
    assert_close(torch.autograd.functional.hessian(TO_NORMAL[name], x), expected)
    for bad in torch.nan, torch.inf:
        x[1, 1] = bad
        assert not TO_NORMAL[name](x).isfinite()


OTHERS = {
    "weights": lambda x: radon_sobolev(x, x_weights=x[..., 0].abs(), unbiased=True),
    "xi": lambda x: xi(x, 5, kernel=Sobolev()),
}


@pytest.mark.parametrize("name", TO_NORMAL | OTHERS)
def test_mps_never_gets_a_float64_tensor(monkeypatch, name):
    pretend(monkeypatch, "mps")
    x, y = torch.randn(2, 9, 3), torch.randn(7, 3)
    results = operations((TO_NORMAL | OTHERS)[name], x)
    results += operations(BETWEEN[name], x, y) if name in BETWEEN else []
    dtypes = {result.dtype for result in results if isinstance(result, torch.Tensor)}
    assert torch.float32 in dtypes
    assert torch.float64 not in dtypes


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("shape", [(3, 1024), (70, 1024), (200, 2), (200, 64)], ids=str)
def test_mps_has_the_documented_accuracy(monkeypatch, name, shape):
    x = torch.randn(shape)
    exact_value, exact_gradient = with_gradient(TO_NORMAL[name], x.double())
    pretend(monkeypatch, "mps")
    with torch.autocast("cpu"):
        value, gradient = with_gradient(TO_NORMAL[name], x)
    beta = 1.5 if name == "beta_1.5" else 1
    assert abs(value - exact_value) <= max(1e-5, 1e-6 * (2 * shape[1]) ** (beta / 2))
    assert (gradient - exact_gradient).norm() <= 1e-5 * exact_gradient.norm()


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("layout", ["far", "clusters", "near_duplicates"])
def test_mps_has_the_documented_accuracy_on_awkward_points(monkeypatch, name, layout):
    x = AWKWARD[layout]()[::4]
    exact_value, exact_gradient = with_gradient(TO_NORMAL[name], x.double())
    pretend(monkeypatch, "mps")
    value, gradient = with_gradient(TO_NORMAL[name], x)
    value_error, gradient_error = (1e-5, 1e-3) if name in ("sigreg", "sw") else (1e-6, 1e-5)
    assert abs(value - exact_value) <= value_error * max(1, exact_value)
    assert (gradient - exact_gradient).norm() <= gradient_error * exact_gradient.norm()
