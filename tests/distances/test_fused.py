"""The Triton kernel against float64: in Triton's interpreter, compiled for an H100, and on CUDA."""

import os
import sys
from functools import partial
from importlib.util import find_spec
from unittest import mock

import pytest
import torch
from distance_cases import pretend, with_gradient
from support import run
from torch import func
from torch.testing import assert_close

from rsvae.distances import Energy, RadonSobolevLoss, radon_sobolev

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
FUSED = Energy(fused=True)


def normal(*shape):
    return torch.randn(shape)


# The arguments of `radon_sobolev`, with those of `Energy` under "kernel".
CASES = {
    "batch": lambda: {"x": normal(2, 2, 35, 3)},
    "transposed": lambda: {"x": normal(5, 20).T, "kernel": {"normal": "paper"}},
    "one_point": lambda: {"x": torch.zeros(1, 1)},
    "wide": lambda: {"x": normal(18, 300), "kernel": {"beta": 1.95}, "unbiased": True},
    "far": lambda: {"x": normal(40, 8) + 1e6},
    "clusters": lambda: {"x": 1e-3 * normal(42, 8) + 100 * normal(3, 8).repeat(14, 1)},
    "close": lambda: {"x": normal(20, 8).repeat(2, 1) + 1e-6 * normal(40, 8)},
    "repeated": lambda: {"x": normal(10, 4).repeat(4, 1), "kernel": {"beta": 0.05}},
    "tiny": lambda: {"x": 1e-25 * normal(20, 4)},
    "outlier": lambda: {"x": torch.cat([1e4 * normal(1, 4), normal(20, 4)])},
    "weights": lambda: {"x": normal(35, 3), "x_weights": torch.rand(2, 35), "unbiased": True},
    "two_samples": lambda: {
        "x": normal(2, 1, 9, 130),
        "y": normal(2, 34, 130),
        "x_weights": torch.rand(9),
        "y_weights": torch.rand(2, 34),
        "kernel": {"beta": 0.3},
    },
}


def check_against_float64(arguments, device):
    options = arguments.pop("kernel", {})
    names = [name for name, value in arguments.items() if torch.is_tensor(value)]

    def results(kernel, *to):
        tensors = {name: arguments[name].to(*to).detach().requires_grad_() for name in names}
        value = radon_sobolev(**arguments | tensors, kernel=kernel)
        detached = {name: tensor.detach() for name, tensor in tensors.items()}
        without_grad = radon_sobolev(**arguments | detached, kernel=kernel)
        return value, without_grad, *torch.autograd.grad(value.sum(), [*tensors.values()])

    expected = results(Energy(**options), torch.float64)
    from rsvae.distances._backend import fused

    with pytest.MonkeyPatch.context() as patch, mock.patch.object(fused, "run", wraps=fused.run):
        if device == "cpu":
            pretend(patch, "cuda")
        actual = results(Energy(**options, fused=True), device)
        assert fused.run.called
    for ours, exact in zip(actual, expected, strict=True):
        assert (ours.cpu() - exact).abs().max() <= 1e-6 * exact.abs().max()


def check_transforms_and_nan(device):
    x, distance = normal(2, 5, 3).to(device), partial(radon_sobolev, kernel=FUSED)
    for transform in (
        lambda f: torch.vmap(func.grad(f)),
        lambda f: func.jacrev(func.jacrev(f)),
        func.hessian,
    ):
        assert_close(transform(distance)(x), transform(radon_sobolev)(x))
    for bad in torch.nan, torch.inf:
        x[0, 1, 1] = bad
        assert distance(x).isfinite().tolist() == [False, True]
        assert distance(x, x[1]).isfinite().tolist() == [False, True]


@needs_triton
@pytest.mark.end_to_end
def test_the_kernel_agrees_with_float64_in_the_interpreter():
    """Triton reads TRITON_INTERPRET on import, so the checks run in a process of their own."""
    env = {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert set(CASES) <= set(run(sys.executable, __file__, env=env).split())


@needs_triton
@pytest.mark.end_to_end
@pytest.mark.parametrize(
    ("shape", "beta", "weights"), [((469, 8), 1, None), ((8, 512, 512), 0.5, torch.ones(512))]
)
def test_the_kernel_compiles_for_sm_90(monkeypatch, tmp_path, shape, beta, weights):
    import triton
    from triton.backends.compiler import GPUTarget

    from rsvae.distances._backend import fused

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel, launcher = fused._pairs, mock.MagicMock()
    monkeypatch.setattr(fused, "_pairs", launcher)
    pretend(monkeypatch, "cuda")
    with_gradient(
        partial(radon_sobolev, kernel=Energy(beta, fused=True), x_weights=weights), normal(*shape)
    )
    arguments, options = launcher.__getitem__.return_value.call_args
    h100 = mock.Mock(get_current_target=lambda: GPUTarget("cuda", 90, 32))
    monkeypatch.setattr(triton.runtime.driver, "_active", h100)
    compiled = kernel.warmup(*arguments, grid=(1,), **options)
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 64 * 1024  # Every GPU since Turing has this much.


def test_fused_changes_no_bit_on_a_cpu():
    x = normal(100, 8)
    expected = with_gradient(RadonSobolevLoss(Energy(1.5)), x)
    actual = with_gradient(RadonSobolevLoss(Energy(1.5, fused=True)), x)
    assert_close(actual, expected, rtol=0, atol=0)


@needs_cuda
@pytest.mark.parametrize("case", CASES)
def test_the_kernel_agrees_with_float64_on_cuda(case):
    torch.manual_seed(0)
    check_against_float64(CASES[case](), "cuda")


@needs_cuda
@pytest.mark.parametrize("shape", [(469, 8), (4, 512, 512), (5000, 64)], ids=str)
def test_large_samples_on_cuda(shape):
    torch.manual_seed(0)
    check_against_float64({"x": normal(*shape)}, "cuda")


@needs_cuda
def test_transforms_and_nan_on_cuda():
    check_transforms_and_nan("cuda")


@needs_cuda
@pytest.mark.parametrize("fused", [False, True])
def test_a_cuda_graph_replays_the_distance(fused):
    x, loss = normal(469, 8).cuda(), RadonSobolevLoss(Energy(fused=fused))
    with_gradient(loss, x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = with_gradient(loss, x)
    x.mul_(2)
    graph.replay()
    assert_close(replayed, with_gradient(loss, x))


if __name__ == "__main__":
    for name, case in CASES.items():
        print(name)
        torch.manual_seed(0)
        check_against_float64(case(), "cpu")
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch, "cuda")
        check_transforms_and_nan("cpu")
