"""Each fast path against torch's plain one, and without the private operators it uses."""

import sys

import pytest
import torch
from support import blobs, run
from torch import nn
from torch.nn import functional

from rsvae.accel import matmul
from rsvae.config import schema
from rsvae.evaluation import rectified
from rsvae.models import conv, linear
from rsvae.models.model import Model
from rsvae.objectives.softplus import softplus
from rsvae.training.adam import Adam
from rsvae.util.loading import load

CONFIG = schema.load()
ONEDNN = pytest.mark.skipif(not matmul.suits_onednn(torch.ones(1)), reason="needs oneDNN on x86")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def onednn_calls(monkeypatch):
    """Even the smallest products go to oneDNN. Lists the shape of each one's result."""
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
    """The value, the gradients of a function of it, and the gradients of a function of those."""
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
def test_products_of_every_layout(onednn_calls, first, second):
    for n, k, m in ((37, 19, 50), (1, 19, 50), (37, 1, 50), (37, 19, 1)):
        a, b, bias = LAYOUTS[first](n, k), LAYOUTS[second](m, k), torch.randn(m)
        torch.testing.assert_close(matmul.product(a, b, bias), a @ b.T + bias)
    assert len(onednn_calls) == 4


@ONEDNN
@pytest.mark.parametrize("shape", [(30, 20), (2, 15, 20), (20,)])
@pytest.mark.parametrize("with_bias", [True, False])
def test_a_dense_layer_and_its_two_derivatives(onednn_calls, shape, with_bias):
    inputs = [torch.randn(shape), torch.randn(9, 20) / 4]
    if with_bias:
        inputs.append(torch.randn(9))
    exact = derivatives(functional.linear, *(tensor.double() for tensor in inputs))
    assert_near(derivatives(linear.linear, *inputs), exact)
    assert bool(onednn_calls) == (len(shape) > 1)


@ONEDNN
@pytest.mark.parametrize("can_ask", [True, False])
def test_only_the_wanted_gradients_are_computed(onednn_calls, monkeypatch, can_ask):
    if not can_ask:
        monkeypatch.setattr(linear, "_WILL_EXECUTE", None)
    layer, inputs = linear.Linear(20, 9), torch.randn(30, 20, requires_grad=True)
    layer(inputs).sum().backward(inputs=[inputs])
    assert_near([inputs.grad], [layer.weight.sum(0).expand(30, 20)])
    assert ((9, 20) in onednn_calls) != can_ask


@ONEDNN
def test_a_dense_layer_compiles_and_takes_an_empty_batch():
    layer, inputs = linear.Linear(200, 100), torch.randn(30, 200)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert_near([compiled(inputs)], [layer(inputs)])
    assert layer(inputs[:0]).shape == (0, 100)


@ONEDNN
def test_a_dense_layer_serves_torchs_ways_to_a_jacobian(onednn_calls):
    layer, point = linear.Linear(20, 9), torch.randn(1, 20)
    jacobians = [
        torch.func.jacrev(layer)(point),
        torch.func.jacfwd(layer)(point),
        torch.autograd.functional.jacobian(layer, point),
        torch.autograd.functional.jacobian(layer, point, vectorize=True),
    ]
    assert_near([jacobian.squeeze() for jacobian in jacobians], [layer.weight] * 4)


@pytest.mark.parametrize(
    ("layer", "plain", "shape"),
    [
        (conv.Narrowing(5, 3, 2), nn.Conv2d, (4, 5, 6, 7)),
        (conv.Narrowing(5, 1, 2), nn.Conv2d, (1, 5, 6, 7)),
        (conv.Flatten(), nn.Flatten, (4, 5, 6, 7)),
        (conv.Unflatten(1, (5, 6, 7)), nn.Unflatten, (4, 210)),
    ],
)
def test_the_convolutional_networks_layers(layer, plain, shape):
    inputs = torch.randn(shape)
    expected = derivatives(lambda x: plain.forward(layer, x), inputs)
    assert_near(derivatives(layer, inputs), expected)
    assert_near(derivatives(layer, inputs.mT.contiguous().mT), expected)
    assert layer(inputs[:0]).shape == plain.forward(layer, inputs[:0]).shape


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 17, 22), (3, 70, 55)])
def test_the_convolutions_of_a_gpu_and_their_two_derivatives(monkeypatch, shape):
    model = Model(CONFIG.settings("cifar10", "rs"), shape).double()
    names, weights = zip(*model.named_parameters(), strict=True)
    weights = [weight + 0.01 * torch.randn_like(weight) for weight in weights]
    model.forward = lambda images: model.decoder(model.encoder(images))
    images = torch.rand(2, *shape, dtype=torch.float64)

    def decoded(*weights):
        return torch.func.functional_call(model, dict(zip(names, weights, strict=True)), images)

    expected = derivatives(decoded, *weights)
    monkeypatch.setattr(conv, "suits_cublas", lambda _: True)
    found = derivatives(decoded, *weights)
    assert not found[0].equal(expected[0])
    assert_near(found, expected, within=1e-10)


def test_maps_in_bfloat16_are_reordered_exactly():
    maps = torch.randn(4, 5, 6, 7, dtype=torch.bfloat16)
    rows = conv.Flatten()(maps)
    again = conv.Unflatten(1, (5, 6, 7))(rows)
    assert rows.equal(maps.flatten(1))
    assert again.equal(maps)
    assert again.is_contiguous(memory_format=torch.channels_last)


@ONEDNN
@pytest.mark.parametrize("name", ["rs", "vae", "wae_gan", "avb", "gan", "wgan"])
@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 17, 22)], ids=["dense", "conv"])
def test_a_model_learns_the_same_without_the_private_product(
    onednn_calls, monkeypatch, name, shape
):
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
    found = [tensor.double() for tensor in derivatives(softplus, x)]
    torch.testing.assert_close(found, list(exact), atol=1e-5, rtol=0)
    assert softplus(torch.tensor([1e30, -1e30])).tolist() == pytest.approx([1e30, 0])


@pytest.mark.parametrize("missing", [None, "_FUSED", "_PACK"])
@pytest.mark.parametrize("geometry", [(1,), (3, 2), ((1, 7), 1, (0, 3))])
def test_a_rectified_convolution(monkeypatch, missing, geometry):
    if missing:
        monkeypatch.setattr(rectified, missing, None)
    plain = nn.Conv2d(8, 20, *geometry)
    fast = rectified.RectifiedConvolution(plain)
    for count in (4, 1):
        maps = torch.randn(count, 8, 9, 11).contiguous(memory_format=torch.channels_last)
        with torch.no_grad():
            assert_near([fast(maps)], [plain(maps).relu()])
    assert (fast.packed is not None) == (not missing and matmul.suits_onednn(maps))
    assert fast(maps).requires_grad


def test_adam_has_the_bits_and_the_state_of_torchs():
    ours = [torch.randn(5, 3, requires_grad=True), torch.randn(2, requires_grad=True)]
    theirs = [tensor.detach().clone().requires_grad_() for tensor in ours]
    adam, peer = Adam(ours, 0.1, (0.5, 0.9)), torch.optim.Adam(theirs, 0.1, (0.5, 0.9), fused=True)
    for step in range(4):
        for optimiser, (used, used_late) in ((adam, ours), (peer, theirs)):
            used.grad = used.detach().sin()
            used_late.grad = used_late.detach().cos() if step > 1 else None
            optimiser.param_groups[0]["lr"] /= 2
            optimiser.step()
    states = [[*optimiser.state.values()] for optimiser in (adam, peer)]
    torch.testing.assert_close([ours, states[0]], [theirs, states[1]], atol=0, rtol=0)


def test_training_does_not_import_the_compiler():
    script = """
import sys, torch
from rsvae.config import schema
from rsvae.training.runs import Training
known, images = schema.load(), torch.randint(256, (8, 1, 16, 16), dtype=torch.uint8)
for name in known.model_settings:
    training = Training(known.settings(None, name, epochs=1), images, images, torch.device("cpu"))
    list(training.epochs())
    training.learner.restore(training.learner.snapshot())
print("imported:", "torch._dynamo" in sys.modules)
"""
    assert "imported: False" in run(sys.executable, "-c", script)
