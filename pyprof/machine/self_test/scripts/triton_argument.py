"""Launches a Triton kernel that has an argument called `kernel`, as pooling and convolution kernels do."""

import torch
import triton
import triton.language as tl


@triton.jit
def fill_with_size(target, kernel: tl.constexpr):  # type: ignore[no-untyped-def]
    tl.store(target, kernel)


if __name__ == "__main__":
    size = torch.zeros(1, dtype=torch.int32, device="cuda" if torch.cuda.is_available() else "cpu")
    fill_with_size[(1,)](size, kernel=3)
    assert size.item() == 3, "the kernel was given another argument"
