"""Leading dimensions, `torch.vmap` and `torch.func`, against one sample at a time."""

from functools import partial

import pytest
import torch
from distance_cases import BETWEEN, TO_NORMAL, leaf, with_gradient
from torch import func
from torch.autograd import forward_ad
from torch.autograd.functional import hessian
from torch.testing import assert_close

from rsvae.distances import Energy, Sobolev, radon_sobolev, sigreg, sliced_wasserstein, xi

same_draws = partial(torch.vmap, randomness="same")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(1)


def assert_same_values_and_gradients(values, expected, inputs):
    assert_close(values, expected)
    grad_output = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(result, inputs, grad_output, retain_graph=True)
        for result in (values, expected)
    ]
    assert_close(*gradients)


@pytest.mark.parametrize("name", TO_NORMAL)
@pytest.mark.parametrize(
    "shape", [(2, 3, 5, 4), (5, 260, 3), (2, 520, 40)], ids=["whole", "chunks", "blocks"]
)
def test_a_batch_equals_a_loop(name, shape):
    x, distance = leaf(*shape), TO_NORMAL[name]
    x.data[1, ..., -1, :] = x[1, ..., 0, :] + 1e-4  # Only some samples have a close pair.
    expected = torch.stack([distance(sample) for sample in x.flatten(0, -3)]).view(shape[:-2])
    assert_same_values_and_gradients(distance(x), expected, [x])


@pytest.mark.parametrize("name", TO_NORMAL)
def test_a_transposed_float32_batch_agrees_with_float64(name):
    x = torch.randn(40, 250, 3).permute(2, 1, 0)
    expected = with_gradient(TO_NORMAL[name], x.double().contiguous())
    assert_close(
        with_gradient(TO_NORMAL[name], x), expected, check_dtype=False, rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("name", BETWEEN)
@pytest.mark.parametrize("count", [6, 9])
def test_the_batches_of_two_samples_broadcast(name, count):
    x, y, distance = leaf(2, 1, 6, 3), leaf(4, count, 3), BETWEEN[name]
    expected = torch.stack([torch.stack([distance(a, b) for b in y]) for a in x[:, 0]])
    assert_same_values_and_gradients(distance(x, y), expected, [x, y])
    mapped = same_draws(same_draws(distance, (None, 0)), (0, None))
    assert_same_values_and_gradients(mapped(x[:, 0], y), expected, [x, y])


def weighted_distances(x, u, y, v):
    measure = partial(radon_sobolev, x, x_weights=u.exp())
    return measure(unbiased=True) + measure(y, y_weights=v.exp(), kernel=Sobolev())


@pytest.mark.parametrize("batched", [(0,), (1,), (2,), (3,), (0, 1, 2, 3)], ids=str)
def test_points_and_weights_each_take_a_batch(batched):
    shapes = [(5, 2), (5,), (4, 2), (4,)]
    inputs = [leaf(3, *shape) if i in batched else leaf(*shape) for i, shape in enumerate(shapes)]
    rows = [item if i in batched else [item] * 3 for i, item in enumerate(inputs)]
    expected = torch.stack([weighted_distances(*one) for one in zip(*rows, strict=True)])
    mapped = torch.vmap(weighted_distances, tuple(0 if i in batched else None for i in range(4)))
    for distances in (weighted_distances, mapped):
        assert_same_values_and_gradients(distances(*inputs), expected, inputs)


@pytest.mark.parametrize("name", TO_NORMAL)
def test_vmap_and_grad_in_either_order(name):
    x, distance = torch.randn(3, 70, 4), TO_NORMAL[name]
    values, gradients = with_gradient(distance, x)
    assert_close(same_draws(distance, in_dims=1)(x.transpose(0, 1)), values)
    assert_close(same_draws(func.grad_and_value(distance))(x), (gradients, values))
    assert_close(func.grad(lambda x: same_draws(distance)(x).sum())(x), gradients)


@pytest.mark.parametrize("name", TO_NORMAL)
def test_forward_mode_agrees_with_the_gradient(name):
    (x, direction), distance = torch.randn(2, 3, 70, 4), TO_NORMAL[name]
    values, gradients = with_gradient(distance, x)
    expected = values, (gradients * direction).sum((1, 2))
    assert_close(func.jvp(distance, (x,), (direction,)), expected)
    with forward_ad.dual_level():
        dual = distance(forward_ad.make_dual(x, direction))
        assert_close(tuple(forward_ad.unpack_dual(dual)), expected)


@pytest.mark.parametrize("name", TO_NORMAL)
def test_all_hessian_modes_agree(name):
    x, y = torch.randn(3, 2).double(), torch.randn(4, 2).double()
    forward, reverse = partial(func.jacfwd, randomness="same"), func.jacrev
    two_samples = [lambda x: BETWEEN[name](x, y)] if name in BETWEEN else []
    for distance in [TO_NORMAL[name], *two_samples]:
        expected = hessian(distance, x)
        for outer in (forward, reverse):
            for inner in (forward, reverse):
                assert_close(outer(inner(distance))(x), expected)


def test_mixed_derivatives():
    inputs = x, u, y, v = leaf(5, 2), leaf(5), leaf(4, 2), leaf(4)
    expected = hessian(weighted_distances, inputs)
    for index in range(1, 4):
        mixed = func.jacrev(func.grad(weighted_distances), argnums=index)(*inputs)
        assert_close(mixed, expected[0][index])
    _, value = func.grad_and_value(lambda x: weighted_distances(x, u, y, v))(x.detach())
    assert_same_values_and_gradients(value, weighted_distances(*inputs), [u, y, v])


@pytest.mark.parametrize("distance", [sliced_wasserstein, sigreg])
def test_vmap_can_draw_new_directions_for_each_sample(distance):
    copies = torch.randn(20, 3).expand(4, 20, 3)
    assert len(torch.vmap(distance, randomness="different")(copies).unique()) == 4


@pytest.mark.parametrize("kernel", [Energy(0.83), Sobolev(1.83)], ids=repr)
def test_a_kernel_first_used_inside_a_transform_still_works_after_it(kernel):
    x, distance = torch.randn(3, 2).double(), partial(radon_sobolev, kernel=kernel)
    first = func.hessian(distance)(x)
    assert_close(func.jacrev(func.jacrev(distance))(x), first)
    assert_close(hessian(distance, x), first)


def test_xi_under_vmap_and_grad():
    radii, in_five_dimensions = torch.rand(6), partial(xi, dim=5)
    expected = with_gradient(in_five_dimensions, radii)[1]
    assert_close(torch.vmap(func.grad(in_five_dimensions))(radii), expected)


@pytest.mark.end_to_end
def test_vmap_compiles_to_one_graph():
    inputs = [leaf(3, 5, 2), leaf(3, 5), leaf(3, 4, 2), leaf(3, 4)]
    compiled = torch.compile(torch.vmap(weighted_distances), fullgraph=True, backend="aot_eager")
    assert_same_values_and_gradients(compiled(*inputs), weighted_distances(*inputs), inputs)
