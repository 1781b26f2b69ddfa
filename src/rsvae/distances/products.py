"""Matrix products on a CPU, each by the faster of torch's two libraries."""

import torch
from torch import Tensor

# With fewer multiplications than this, setting up oneDNN takes longer than it saves.
LARGE = 2**21
# With fewer columns than this, BLAS is up to three times faster on the transposed product.
NARROW = 32
HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")  # It is private, and so may go.


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b for shapes (B, I, J) and (B, J, L), in their own precision under autocast too."""
    (samples, rows, inner), columns = a.shape, b.shape[2]
    if HAS_ONEDNN and a.dtype == torch.float32 and rows * inner * columns >= LARGE:
        if samples == 1:
            return _by_onednn(a[0], b[0]).unsqueeze(0)
        return torch.stack([_by_onednn(*matrices) for matrices in zip(a, b, strict=True)])
    if columns < min(NARROW, rows):
        return product(b.mT, a.mT).mT
    return torch.bmm(a, b, out=a.new_empty(samples, rows, columns))  # Autocast skips `out=`.


def _by_onednn(a: Tensor, b: Tensor) -> Tensor:
    """The dense layer that torch.compile emits. On AMD processors it takes half of MKL's time."""
    if not a.is_contiguous():  # It would be copied, and the first factor is the larger.
        return _by_onednn(b.T.contiguous(), a.T).T
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    return result
