"""float32 matmuls through oneDNN on a CPU.

torch uses MKL, which runs at half speed on AMD processors. oneDNN picks its kernels by instruction
set and never by timing, so results are repeatable.
"""

import torch
from torch import Tensor

# Both are private to torch. If either is missing, `suits_onednn` is false and torch's ops are used.
_ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
_IN_TORCH_FUNC = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_HAS_AVX = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
# Below this many multiplications, calling oneDNN costs more than it saves.
MIN_WORK = 300_000


def suits_onednn(tensor: Tensor) -> bool:
    """Returns whether oneDNN's private operators can be used on this tensor."""
    return (
        tensor.is_cpu
        and is_eager_float32(tensor)
        and _ONEDNN_LINEAR is not None
        and _HAS_AVX
        and bool(torch.backends.mkldnn.enabled)
    )


def is_eager_float32(tensor: Tensor) -> bool:
    """Returns whether a CPU or GPU tensor is dense float32, outside tracing and autocast."""
    return (
        tensor.dtype == torch.float32
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and not _IN_TORCH_FUNC()
        and not torch.is_autocast_enabled("cuda" if tensor.is_cuda else "cpu")
        and tensor.layout == torch.strided
        and not tensor.is_nested
    )


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns a bᵀ + bias for float32 matrices a (n, k) and b (m, k). It has no gradient."""
    if _ONEDNN_LINEAR is None or not a.is_cpu or a.numel() * b.shape[0] < MIN_WORK:
        return torch.nn.functional.linear(a, b, bias)
    # oneDNN needs a in row-major order. b may be row-major or column-major.
    if not a.is_contiguous() and a.t().is_contiguous():
        a = transposed_rows(a.t().view(1, -1), a.shape[1]).view(a.shape)
    if not b.is_contiguous() and not b.t().is_contiguous():
        b = b.contiguous()
    result: Tensor = _ONEDNN_LINEAR.default(a, b, bias, "none", [], "")
    return result


def transposed_rows(rows: Tensor, height: int) -> Tensor:
    """Reads each row as a matrix of that height, transposes it, and flattens it again.

    `channel_shuffle` does this permutation three times as fast as `contiguous`.
    """
    pixels = rows.view(1, rows.shape[0], 1, rows.shape[1]).permute(0, 3, 1, 2)
    return torch.channel_shuffle(pixels, height).permute(0, 2, 3, 1).reshape(rows.shape)
