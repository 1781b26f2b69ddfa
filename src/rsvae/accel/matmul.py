"""Matrix products in float32, which on a CPU go through oneDNN.

torch's own go through MKL, which runs at half speed on AMD processors. oneDNN picks its kernels
by instruction set alone, so one rule serves both makers, and no timing decides a result's bits.
"""

import torch
from torch import Tensor

# Private: torch's compiler emits it for dense layers. It has no gradient.
_ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
# Private too. `torch.func` has no rules for that operator.
_IS_TRANSFORMING = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_HAS_VECTORS = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
# Below this many multiplications, calling oneDNN costs more than it saves.
MIN_WORK = 300_000


def suits_onednn(tensor: Tensor) -> bool:
    """Whether `product` gives this tensor to oneDNN."""
    return (
        tensor.is_cpu
        and _is_plain_float32(tensor, "cpu")
        and _ONEDNN_LINEAR is not None
        and _HAS_VECTORS
        and bool(torch.backends.mkldnn.enabled)
    )


def suits_cublas(tensor: Tensor) -> bool:
    """Whether this tensor's products are a GPU's in float32, which has no tensor cores."""
    return tensor.is_cuda and _is_plain_float32(tensor, "cuda")


def _is_plain_float32(tensor: Tensor, device: str) -> bool:
    return (
        tensor.dtype == torch.float32
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and not _IS_TRANSFORMING()
        and not torch.is_autocast_enabled(device)
    )


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a bᵀ + bias, as `functional.linear` gives it for matrices, but with no gradient."""
    if not a.is_cpu or a.numel() * b.shape[0] < MIN_WORK:
        return torch.nn.functional.linear(a, b, bias)
    # oneDNN reads b by rows or by columns, but a only by rows.
    if not a.is_contiguous() and a.t().is_contiguous():
        a = transposed_rows(a.t().view(1, -1), a.shape[1]).view(a.shape)
    if not b.is_contiguous() and not b.t().is_contiguous():
        b = b.contiguous()
    assert _ONEDNN_LINEAR is not None
    result: Tensor = _ONEDNN_LINEAR.default(a, b, bias, "none", [], "")
    return result


def transposed_rows(rows: Tensor, height: int) -> Tensor:
    """Each row, read as a matrix of that height, transposed and flattened again.

    That is how a pixel's channels are shuffled, by a kernel three times as fast as `contiguous`.
    """
    pixels = rows.view(1, rows.shape[0], 1, rows.shape[1]).permute(0, 3, 1, 2)
    return torch.channel_shuffle(pixels, height).permute(0, 2, 3, 1).reshape(rows.shape)
