"""Runs a kernel of PyTorch's own, or one that Triton compiles. Usage: frameworks.py torch|triton"""

import sys

import torch

numbers = torch.arange(128, device="cuda", dtype=torch.float32)
if sys.argv[1] == "torch":
    result = numbers * 2
else:
    import triton
    import triton.language as tl

    @triton.jit
    def double(source, target, COUNT: tl.constexpr):
        offsets = tl.arange(0, COUNT)
        tl.store(target + offsets, tl.load(source + offsets) * 2)  # @double

    result = torch.empty_like(numbers)
    double[(1,)](numbers, result, 128)
print("sum", int(result.sum()))
