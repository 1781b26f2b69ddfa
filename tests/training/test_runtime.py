"""What `runtime.prepare` sets in a training process."""

import sys

import pytest
from support import run

SCRIPT = """
import torch
from rsvae.util import runtime
matmul = torch.backends.cuda.matmul
print("before:", matmul.fp32_precision)
runtime.prepare("cpu")
print("after:", matmul.fp32_precision, matmul.allow_tf32, torch.backends.cudnn.allow_tf32)
"""


@pytest.mark.end_to_end
def test_tf32_is_off_even_in_nvidias_containers():
    printed = run(sys.executable, "-c", SCRIPT, env={"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"})
    assert "before: tf32" in printed
    assert "after: ieee False False" in printed
