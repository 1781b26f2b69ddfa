"""The differentiable terms of the formulas: a kernel function of pairs of points, or of norms.

Points have shape (..., K, N) and their weights (..., K). All results are in `sum_dtype`.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from . import operators, potentials
from .arguments import broadcast_batch, sum_dtype
from .potentials import KernelFunction

# A kernel function's registered name and its parameters. A torch operator accepts strings and
# numbers but no functions, so the function is built inside it, hidden from torch.compile.
KernelSpec = tuple[str, list[float]]
Builder = Callable[..., KernelFunction]
_BUILDERS: dict[str, Builder] = {}

# Below this many pairs, float32 rounding errors do not average out, and float64 costs no more.
FEW_PAIRS = 64**2
# Up to this many elements of x − y, a GPU is launch-bound, and differences need fewest launches.
FEW_DIFFERENCES = 2**22


def register(name: str) -> Callable[[Builder], Builder]:
    """Registers the decorated `build(count, dim, *parameters)` under a name for `KernelSpec`."""

    def decorator(build: Builder) -> Builder:
        _BUILDERS[name] = build
        return build

    return decorator


def build(spec: KernelSpec, count: int, dim: int) -> KernelFunction:
    """Returns the kernel function for a sample of `count` points in `dim` dimensions."""
    name, parameters = spec
    return _BUILDERS[name](count, dim, *parameters)


def mean_within(spec: KernelSpec, x: Tensor, u: Tensor, *, unbiased: bool = False) -> Tensor:
    """Returns ΣΣ u_k u_l g(|x_k − x_l|²), with shape (...). If unbiased, divide by 1 − Σ u_k²."""
    total = _within(x, u, *spec)
    return total / (1 - u.square().sum(-1)) if unbiased else total


def mean_across(spec: KernelSpec, x: Tensor, u: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """Returns ΣΣ u_k v_j g(|x_k − y_j|²), with shape (...)."""
    batch = broadcast_batch(x=x.shape[:-2], y=y.shape[:-2])
    x, y = x.expand(*batch, -1, -1), y.expand(*batch, -1, -1)
    return _across(x, u.expand(*batch, -1), y, v.expand(*batch, -1), *spec)


def at_norms(spec: KernelSpec, x: Tensor, dim: int) -> Tensor:
    """Returns g(|x_k|²), with shape (..., K), where g is built for `dim` dimensions."""
    return _at_norms(x, *spec, dim)


def squared_norms(x: Tensor) -> Tensor:
    """Returns |x_k|², with shape (..., K). Use this inside an operator."""
    return x.to(sum_dtype(x), copy=True).pow_(2).sum(-1)


def potential(
    spec: KernelSpec,
    x: Tensor,
    y: Tensor | None,
    weights: Tensor,
    scale: Tensor | None,
    differentiable: bool,
) -> potentials.Potential:
    """Returns φ(x_k) = Σ_j w_j g(|x_k − y_j|²) and, given `scale`, the gradient scale_k ∇φ(x_k).

    `y=None` means y = x. This chooses the dtype and the algorithm. Use it inside an operator.
    """
    name, parameters = spec
    if name == "fused_power" and x.is_cuda and x.dtype == torch.float32 and not differentiable:
        from . import fused

        phi, grad = fused.run(x, y, weights, 1, parameters[0], scale is not None)
        return phi, None if grad is None or scale is None else grad.mul_(scale.unsqueeze(-1))
    # With β > 1 the values are so large that rounding them to float32 costs more than 1e-5.
    large_values = name.endswith("power") and parameters[0] > 1
    few_pairs = x.shape[-2] * weights.shape[-1] < FEW_PAIRS
    dtype = sum_dtype(x) if large_values or few_pairs else x.dtype
    method = potentials.by_differences
    if not differentiable and not x.is_mps:
        if x.is_cpu:
            method = potentials.by_matmul
        elif dtype == torch.float32 and x.numel() * weights.shape[-1] > FEW_DIFFERENCES:
            method = potentials.by_float64_matmul
    y = None if y is None else y.to(dtype)
    g = build(spec, *x.shape[-2:])
    phi, grad = method(g, x.to(dtype), y, weights.to(dtype), scale is not None)
    if grad is None or scale is None:
        return phi, None
    return phi, (grad * scale.to(dtype).unsqueeze(-1)).to(x.dtype)


def pairs_size(*points_and_weights: Tensor) -> int:
    """Returns the number of elements in a sample or in its pair matrix, whichever is larger."""
    count = max(weights.shape[-1] for weights in points_and_weights[1::2])
    return count * max(count, points_and_weights[0].shape[-1])


def _within_with_gradients(
    x: Tensor,
    u: Tensor,
    name: str,
    parameters: list[float],
    needs_grad: list[bool],
    differentiable: bool,
) -> operators.Results:
    x_needs_grad, u_needs_grad = needs_grad
    # Each pair is counted as (k, l) and as (l, k), which doubles the gradients.
    scale = 2 * u if x_needs_grad else None
    phi, x_grad = potential((name, parameters), x, None, u, scale, differentiable)
    return (phi * u).sum(-1), x_grad, 2 * phi if u_needs_grad else None


def _across_with_gradients(
    x: Tensor,
    u: Tensor,
    y: Tensor,
    v: Tensor,
    name: str,
    parameters: list[float],
    needs_grad: list[bool],
    differentiable: bool,
) -> operators.Results:
    x_needs_grad, u_needs_grad, y_needs_grad, v_needs_grad = needs_grad
    spec = name, parameters
    phi_x, x_grad = potential(spec, x, y, v, u if x_needs_grad else None, differentiable)
    phi_y = y_grad = None
    if y_needs_grad or v_needs_grad:
        phi_y, y_grad = potential(spec, y, x, u, v if y_needs_grad else None, differentiable)
    u_grad, v_grad = phi_x if u_needs_grad else None, phi_y if v_needs_grad else None
    return (phi_x * u).sum(-1), x_grad, u_grad, y_grad, v_grad


def _at_norms_with_gradient(
    x: Tensor,
    name: str,
    parameters: list[float],
    dim: int,
    needs_grad: list[bool],
    differentiable: bool,
) -> operators.Results:
    value, slope = build((name, parameters), 1, dim)(squared_norms(x))
    return value, x * (2 * slope).to(x.dtype).unsqueeze(-1) if needs_grad[0] else None


_SPEC = "str name, float[] parameters"
_define = partial(operators.define, options=_SPEC, size=pairs_size)
_within = _define("within", _within_with_gradients, {"x": 2, "u": 1})
_across = _define("across", _across_with_gradients, {"x": 2, "u": 1, "y": 2, "v": 1})
_at_norms = operators.define(
    "radial", _at_norms_with_gradient, {"x": 1}, f"{_SPEC}, SymInt dim", size=lambda x: x.shape[-1]
)
