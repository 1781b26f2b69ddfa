"""The fast matmuls and layers against torch's own, with and without torch's private calls."""

import copy
import runpy

import pytest
import torch
from support import blobs
from torch import nn
from torch.nn import functional

from rsvae.accel import layers, matmul
from rsvae.accel.convolutions import use_fast_convolutions
from rsvae.config import schema
from rsvae.models import conv
from rsvae.models.linear import Linear
from rsvae.models.model import Model
from rsvae.util.loading import load

CONFIG = schema.load()
ONEDNN = pytest.mark.skipif(not matmul.suits_onednn(torch.ones(1)), reason="needs oneDNN on x86")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def onednn_calls(monkeypatch):
    """Sends even the smallest matmuls to oneDNN, and lists the shapes of their results."""
    shapes, operator = [], matmul._ONEDNN_LINEAR.default

    def listed(a, b, *rest):
        shapes.append((len(a), len(b)))
        return operator(a, b, *rest)

    monkeypatch.setattr(matmul, "MIN_WORK", 1)
    monkeypatch.setattr(matmul._ONEDNN_LINEAR, "default", listed)
    return shapes


def assert_near(found, expected, within=1e-5):
    for one, other in zip(found, expected, strict=True):
        assert one.shape == other.shape
        assert (one - other).norm() <= within * other.norm()


def derivatives(function, *inputs):
    """Returns the function's value, and first and second derivatives that involve all of it."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    value = function(*inputs)
    first = torch.autograd.grad(value.sin().sum(), inputs, create_graph=True)
    return value, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), inputs)


LAYOUTS = {
    "rows": lambda n, m: torch.randn(n, m),
    "columns": lambda n, m: torch.randn(m, n).T,
    "gaps": lambda n, m: torch.randn(2 * n + 1, 2 * m)[1::2, ::2],
    "some columns": lambda n, m: torch.randn(m, n + 3).T[3:],
    "one row repeated": lambda n, m: torch.randn(m).expand(n, m),
}


@ONEDNN
@pytest.mark.parametrize("first", LAYOUTS)
@pytest.mark.parametrize("second", LAYOUTS)
def test_matmuls_of_every_layout(onednn_calls, first, second):
    for n, k, m in ((37, 19, 50), (1, 19, 50), (37, 1, 50), (37, 19, 1)):
        a, b, bias = LAYOUTS[first](n, k), LAYOUTS[second](m, k), torch.randn(m)
        torch.testing.assert_close(matmul.matmul(a, b, bias), a @ b.T + bias)
    assert len(onednn_calls) == 4


@ONEDNN
@pytest.mark.parametrize("shape", [(30, 20), (2, 15, 20), (20,)])
@pytest.mark.parametrize("with_bias", [True, False])
def test_a_dense_layer_and_its_two_derivatives(onednn_calls, shape, with_bias):
    inputs = [torch.randn(shape), torch.randn(9, 20) / 4]
    if with_bias:
        inputs.append(torch.randn(9))
    exact = derivatives(functional.linear, *(tensor.double() for tensor in inputs))
    assert_near(derivatives(layers.linear, *inputs), exact)
    assert bool(onednn_calls) == (len(shape) > 1)


@ONEDNN
@pytest.mark.parametrize("has_private_call", [True, False])
def test_only_the_requested_gradients_are_computed(onednn_calls, monkeypatch, has_private_call):
    if not has_private_call:
        monkeypatch.setattr(layers, "_WILL_EXECUTE", None)
    layer, inputs = Linear(20, 9), torch.randn(30, 20, requires_grad=True)
    layer(inputs).sum().backward(inputs=[inputs])
    assert_near([inputs.grad], [layer.weight.sum(0).expand(30, 20)])
    assert ((9, 20) in onednn_calls) != has_private_call


@pytest.mark.end_to_end
@ONEDNN
def test_a_dense_layer_compiles_and_takes_an_empty_batch():
    layer, inputs = Linear(200, 100), torch.randn(30, 200)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert_near([compiled(inputs)], [layer(inputs)])
    assert layer(inputs[:0]).shape == (0, 100)


@ONEDNN
def test_a_dense_layer_works_with_torchs_jacobian_functions(onednn_calls):
    layer, point = Linear(20, 9), torch.randn(1, 20)
    jacobians = [
        torch.func.jacrev(layer)(point),
        torch.func.jacfwd(layer)(point),
        torch.autograd.functional.jacobian(layer, point),
        torch.autograd.functional.jacobian(layer, point, vectorize=True),
    ]
    assert_near([jacobian.squeeze() for jacobian in jacobians], [layer.weight] * 4)


@ONEDNN
@pytest.mark.parametrize("name", ["rs", "vae", "wae_gan", "avb", "gan", "wgan"])
@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 17, 22)], ids=["dense", "conv"])
def test_a_model_learns_the_same_without_onednn(onednn_calls, monkeypatch, name, shape):
    images, settings = torch.tensor(blobs(12, shape)) / 255, CONFIG.settings(None, name)

    def gradients():
        torch.manual_seed(0)
        objective = load(settings.objective_code)(Model(settings, shape), settings)
        objective.loss(images).backward()
        if settings.has_critic:
            objective.critic_loss(images).backward()
        return [torch.cat([parameter.grad.flatten() for parameter in objective.parameters()])]

    fast = gradients()
    assert onednn_calls
    monkeypatch.setattr(matmul, "_ONEDNN_LINEAR", None)
    assert_near(fast, gradients(), within=1e-4)


def test_softplus_and_its_two_derivatives():
    x = torch.cat([torch.linspace(-30, 30, 601), torch.tensor([0, -1e4])])
    exact = derivatives(functional.softplus, x.double())
    found = [tensor.double() for tensor in derivatives(layers.Softplus(), x)]
    torch.testing.assert_close(found, list(exact), atol=1e-5, rtol=0)
    assert layers.Softplus()(torch.tensor([1e30, -1e30])).tolist() == pytest.approx([1e30, 0])
    torch.testing.assert_close(torch.vmap(layers.Softplus())(x), functional.softplus(x))


@pytest.mark.parametrize("missing", ["functorch", "mkldnn"])
def test_matmuls_fall_back_to_torch_without_a_private_call(monkeypatch, missing):
    if missing == "functorch":
        monkeypatch.delattr(torch._C, "_are_functorch_transforms_active")
    else:
        monkeypatch.setattr(torch.ops, "mkldnn", object())
    module, a = runpy.run_path(matmul.__file__), torch.randn(100, 100)
    assert not module["suits_onednn"](a)
    assert_near([module["matmul"](a, a)], [a @ a.T])


@ONEDNN
def test_the_swap_keeps_weights_hooks_and_subclasses(onednn_calls):
    class Doubling(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    plain = nn.Sequential(nn.Linear(9, 9), nn.Linear(9, 9), Doubling(9, 9))
    plain[1].weight = plain[0].weight
    plain[1].register_forward_hook(lambda layer, inputs, output: output + 1)
    fast, x = layers.use_fast_linear(copy.deepcopy(plain)), torch.randn(5, 9)
    assert_near([fast(x), fast[0](x.to_sparse())], [plain(x), plain[0](x)])
    assert len(onednn_calls) == 2
    assert fast[1].weight is fast[0].weight
    assert [*fast.state_dict()] == [*plain.state_dict()]


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 17, 22), (3, 70, 55)])
@pytest.mark.parametrize("part", ["trunk", "decoder"])
def test_the_fast_convolutional_networks_match_the_plain_ones(shape, part):
    plain = conv.trunk(shape) if part == "trunk" else conv.decoder(shape, 4)
    inputs = torch.rand(2, *shape) if part == "trunk" else torch.randn(2, 4)
    fast = use_fast_convolutions(copy.deepcopy(plain))
    layers.set_layout(fast, torch.channels_last)
    assert [*fast.state_dict()] == [*plain.state_dict()]

    def with_gradients(network):
        outputs = network(inputs)
        first = torch.autograd.grad(outputs.sin().sum(), network.parameters(), create_graph=True)
        penalty = sum(gradient.square().sum() for gradient in first)
        return outputs, *first, *torch.autograd.grad(penalty, network.parameters())

    assert_near(with_gradients(fast), with_gradients(plain), within=1e-3)
    with torch.autocast("cpu", torch.bfloat16):
        assert_near([fast(inputs).float()], [plain(inputs).float()], within=0.03)
    assert fast(inputs[:0]).shape == plain(inputs[:0]).shape
    # The meta device takes the branches that a GPU takes.
    assert fast.to("meta")(inputs.to("meta")).shape == plain(inputs).shape
