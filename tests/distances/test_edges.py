"""Gradients, precision, compilation, memory and bad arguments, for every distance."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from distance_cases import AWKWARD, BETWEEN, TO_NORMAL, leaf, seeded, with_gradient

from rsvae.distances import (
    Energy,
    RadonSobolevLoss,
    Sobolev,
    cramer_wold,
    mmd,
    radon_sobolev,
    sigreg,
    sliced_wasserstein,
    xi,
)
from rsvae.distances._backend import operators, potentials, quadrature


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(1)


@pytest.mark.parametrize("name", TO_NORMAL)
def test_first_and_second_derivatives(name):
    samples = [(leaf(4, 2),)] + ([(leaf(4, 2), leaf(3, 2))] if name in BETWEEN else [])
    for inputs in samples:
        assert torch.autograd.gradcheck(TO_NORMAL[name], inputs)
        assert torch.autograd.gradgradcheck(TO_NORMAL[name], inputs, fast_mode=True)


@pytest.mark.parametrize("kernel", [Energy(), Sobolev()], ids=repr)
@pytest.mark.parametrize("unbiased", [False, True])
def test_derivatives_with_respect_to_the_weights(kernel, unbiased):
    def distances(x, y, u, v):
        measure = partial(radon_sobolev, x, kernel=kernel, x_weights=u.exp(), unbiased=unbiased)
        return measure(), measure(y, y_weights=v.exp())

    inputs = leaf(4, 2), leaf(3, 2), leaf(4), leaf(3)
    assert torch.autograd.gradcheck(distances, inputs)
    assert torch.autograd.gradgradcheck(distances, inputs, fast_mode=True)


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("layout", AWKWARD)
def test_float32_agrees_with_float64_on_awkward_points(name, layout):
    x = AWKWARD[layout]()
    value, gradient = with_gradient(TO_NORMAL[name], x)
    exact_value, exact_gradient = with_gradient(TO_NORMAL[name], x.double())
    assert value.item() == pytest.approx(exact_value.item(), rel=1e-5, abs=1e-6)
    assert (gradient - exact_gradient).abs().max() <= 1e-4 * exact_gradient.abs().max() + 1e-12


@pytest.mark.parametrize("layout", ["far", "clusters", "near_duplicates"])
@pytest.mark.parametrize("two_samples", [False, True])
@pytest.mark.parametrize("method", [potentials.by_matmul, potentials.by_float64_matmul])
def test_matmuls_agree_with_explicit_differences(layout, two_samples, method):
    x = AWKWARD[layout]()
    y = x[50:].flip(0) if two_samples else x
    weights, root = torch.randn(len(y)).softmax(0), potentials.Power(0.5)
    fast = method(root, x, y if two_samples else None, weights, True)
    plain = potentials.by_differences(root, x, y, weights, True)
    torch.testing.assert_close(fast, plain, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("layout", [*AWKWARD, "repeated", "outlier"])
def test_the_gpu_algorithm_agrees_with_float64(monkeypatch, name, layout):
    x = AWKWARD[layout]() if layout in AWKWARD else torch.randn(60, 8).repeat(10, 1)
    x[0] *= 1e9 if layout == "outlier" else 1
    exact_value, exact_gradient = with_gradient(TO_NORMAL[name], x.double())
    monkeypatch.setattr(potentials, "by_matmul", potentials.by_float64_matmul)
    monkeypatch.setattr(potentials, "GPU_BLOCK_PAIRS", 250**2)
    value, gradient = with_gradient(TO_NORMAL[name], x)
    # The outlier's terms cancel, to within the rounding of the weights to float32.
    rounding = 1e-7 * x.norm(dim=1).mean().item() if layout == "outlier" else 1e-6
    assert value.item() == pytest.approx(exact_value.item(), rel=1e-5, abs=rounding)
    assert (gradient - exact_gradient).abs().max() <= 1e-3 * exact_gradient.abs().max() + 1e-12


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("count", [1, 2, 100])
@pytest.mark.parametrize("place", [0.0, 1.7])
def test_equal_points(name, count, place):
    x = torch.full((count, 3), place)
    if count == 1 and name in ("unbiased", "mmd"):
        with pytest.raises(ValueError, match="x has a single point"):
            TO_NORMAL[name](x)
        return
    assert all(part.isfinite().all() for part in with_gradient(TO_NORMAL[name], x))
    if name in BETWEEN:
        value, gradient = with_gradient(BETWEEN[name], x, x)
        assert abs(value) < 1e-12
        assert gradient.abs().max() < 1e-12


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_nan_or_inf_reaches_the_result(name, bad):
    x = torch.randn(100, 3)
    x[5, 1] = bad
    assert not with_gradient(TO_NORMAL[name], x)[0].isfinite()


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(100, 8), (300, 32)], ids=["blas", "onednn"])
def test_half_precision_and_autocast_compute_in_float32(name, dtype, shape):
    x = torch.randn(shape).to(dtype)
    expected, gradient = with_gradient(TO_NORMAL[name], x.float())
    assert TO_NORMAL[name](x) == expected
    with torch.autocast("cpu", dtype):
        torch.testing.assert_close(with_gradient(TO_NORMAL[name], x.float()), (expected, gradient))


def everything(x, y, weights):
    return (
        radon_sobolev(x, x_weights=weights)
        + radon_sobolev(x, y, kernel=Sobolev(1.5), unbiased=True)
        + sliced_wasserstein(x[..., :1], y[..., :1])
        + sigreg(x[..., :1], directions=4)
        + cramer_wold(x)
        + mmd(x, y)
        + xi(x, 5).mean()
    )


@pytest.mark.end_to_end
def test_compiles_to_one_graph_for_changing_shapes():
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    for *batch, count, dim in [(70, 4), (81, 4), (90, 6), (2, 90, 6)]:
        inputs = torch.randn(*batch, count, dim), torch.randn(75, dim), torch.rand(count)
        expected = with_gradient(everything, *inputs)
        torch.testing.assert_close(with_gradient(compiled, *inputs), expected)


def test_values_and_checks_work_without_torchs_private_functions(monkeypatch):
    x, weights = torch.randn(300, 32), torch.rand(300)
    distance = partial(radon_sobolev, x_weights=weights)
    expected = with_gradient(distance, x)
    monkeypatch.delattr(torch, "_is_all_true")
    monkeypatch.delattr(torch._C, "_DisableFuncTorch")
    monkeypatch.setattr(operators, "forward_ad", object())
    monkeypatch.setattr(potentials, "HAS_ONEDNN", False)
    torch.testing.assert_close(with_gradient(distance, x), expected)
    assert quadrature.cached(torch.ones)(2).tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"^x_weights"):
        radon_sobolev(x, x_weights=-weights)


def test_compiled_code_refuses_negative_weights():
    compiled = torch.compile(radon_sobolev, fullgraph=True, backend="aot_eager")
    with pytest.raises(RuntimeError, match=r"^x_weights"):
        compiled(torch.randn(3, 2), x_weights=torch.tensor([1.0, -1, 1]))


def test_a_kernel_first_used_in_inference_mode_still_trains():
    kernel, x = Energy(0.77), leaf(3, 5)
    with torch.inference_mode():
        radon_sobolev(x.float(), kernel=kernel)
    assert torch.autograd.gradgradcheck(partial(radon_sobolev, kernel=kernel), (x,))


@pytest.mark.parametrize("distance", [sliced_wasserstein, sigreg])
def test_directions_may_be_a_numpy_integer(distance):
    x = torch.randn(9, 3)
    assert seeded(distance, directions=np.int64(10))(x) == seeded(distance, directions=10)(x)


@pytest.mark.parametrize("name", TO_NORMAL)
def test_the_default_dtype_changes_nothing(name):
    x = torch.randn(100, 3)
    expected = with_gradient(TO_NORMAL[name], x)
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(with_gradient(TO_NORMAL[name], x), expected, rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("dim", [3, 2000])
def test_the_gpu_path_needs_no_sync(name, dim):
    """The meta device takes that path and holds no values, so reading one would fail."""
    x, y = torch.empty(2, 70, dim, device="meta"), torch.empty(60, dim, device="meta")
    value, gradient = with_gradient(TO_NORMAL[name], x, *([y] if name in BETWEEN else []))
    assert (value.shape, gradient.shape, gradient.device) == ((2,), x.shape, x.device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize("shape", [(600, 8), (2, 391, 64), (4500, 4)])
def test_cuda_agrees_with_the_cpu(name, shape):
    x = torch.randn(shape)
    on_gpu = with_gradient(TO_NORMAL[name], x.cuda())
    assert on_gpu[0].is_cuda
    expected = with_gradient(TO_NORMAL[name], x)
    torch.testing.assert_close(on_gpu, expected, check_device=False)


X = torch.ones(3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: radon_sobolev(X[:0]), "^x must be a non-empty"),
        (lambda: mmd(X, X[:0]), "^y must be a non-empty"),
        (lambda: cramer_wold(X[0]), "^x must be a non-empty"),
        (lambda: cramer_wold(X[:, :1]), "^x must have dimension 2"),
        (lambda: sliced_wasserstein(X, X.T), "y has 3"),
        (lambda: sliced_wasserstein(X, directions=0), "^directions"),
        (lambda: sigreg(X, directions=2.5), "^directions"),
        (lambda: sigreg(X[0]), "^x must be a non-empty"),
        (lambda: mmd(X.expand(2, 3, 2), X.expand(4, 3, 2)), r"x \(2,\) and y \(4,\) do not"),
        (lambda: sliced_wasserstein(X.expand(2, 3, 2), X.expand(4, 3, 2)), "do not broadcast"),
        (lambda: radon_sobolev(X.expand(2, 3, 2), x_weights=torch.ones(4, 3)), r"x_weights \(4,"),
        (lambda: radon_sobolev(X, x_weights=torch.tensor([[1, 1, 1], [0, 0, 0]])), "^x_weights"),
        (lambda: torch.vmap(lambda w: radon_sobolev(X, x_weights=w))(-X.T), "^x_weights"),
        (lambda: RadonSobolevLoss("energy"), "^kernel"),
        (lambda: radon_sobolev(X.numpy()), "^x must be a torch.Tensor"),
        (lambda: radon_sobolev(X, kernel="energy"), "^kernel"),
        (lambda: radon_sobolev(X, x_weights=torch.tensor([1.0, -1, 1])), "^x_weights"),
        (lambda: radon_sobolev(X, x_weights=torch.zeros(3)), "^x_weights"),
        (lambda: radon_sobolev(X, x_weights=torch.eye(3)[0], unbiased=True), "^x_weights"),
        (lambda: radon_sobolev(X, X, y_weights=torch.ones(2)), "^y_weights"),
        (lambda: radon_sobolev(X, y_weights=torch.ones(3)), "^y_weights"),
        (lambda: radon_sobolev(X, kernel=Sobolev(3, 4)), "^projection_dim"),
        (lambda: Energy(2), "^beta"),
        (lambda: Energy(0.5, "paper"), "^normal"),
        (lambda: Sobolev(0.5), "^s must"),
        (lambda: Sobolev(1, 2), "^s must"),
        (lambda: xi(1.0, 0), "^dim"),
    ],
)
def test_errors_name_the_bad_argument(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.end_to_end
def test_50000_points_need_little_memory():
    program = """
import resource, sys, torch
from rsvae.distances import radon_sobolev, sigreg, sliced_wasserstein
x = torch.randn(50_000, 8, requires_grad=True)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
(radon_sobolev(x) + sliced_wasserstein(x) + sigreg(x, directions=200)).backward()
torch.func.grad(radon_sobolev)(x[:10_000].detach())
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    megabytes = subprocess.check_output([sys.executable, "-c", program])
    assert int(megabytes) < (500 if sys.platform == "linux" else 500 * 1024)
