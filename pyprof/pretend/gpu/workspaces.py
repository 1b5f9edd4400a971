"""The memory that libraries take for themselves through torch's allocator. It counts as any tensor's does."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.pretend.gpu.blocks import Block
from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import Card

OP = "workspace"  # what such memory is said to be allocated by
_PRODUCTS = frozenset(
    f"aten::{name}" for name in ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "_scaled_mm", "_int_mm")
)
# Torch gives cuBLAS this much for each thread and stream that multiplies, and never takes it back.
_CUBLAS_BYTES, _CUBLAS_BYTES_SINCE_HOPPER = (2 * 4096 + 8 * 16) * 1024, 32 * 2**20
_ATTENTION_TILE, _HEAD_TILE = 128, 32
_HALVES = (torch.float16, torch.bfloat16)


class Workspaces:
    def __init__(self) -> None:
        self._cublas_bytes = _CUBLAS_BYTES
        self._kept: dict[tuple[bool, int], Block] = {}

    def use(self, card: Card) -> None:
        self._cublas_bytes = _CUBLAS_BYTES_SINCE_HOPPER if card.capability >= (9, 0) else _CUBLAS_BYTES

    def for_op(self, name: str, args: Sequence[Any], site: int) -> Block | None:
        """What the op needs only while it runs. The caller drops it after the launch."""
        if name in _PRODUCTS:
            # On a GPU, the backward pass has a thread of its own.
            user = private.running_node() is not None, log.current.stream
            if user not in self._kept:
                self._kept[user] = _block(self._cublas_bytes, site)
        elif name in _SIZES and (size := _SIZES[name](*args)):
            return _block(size, site)
        return None


def _block(size: int, site: int) -> Block:
    return Block(size, True, True, log.op(OP, (), {}), site)


def _attention_backward(grad: torch.Tensor, query: torch.Tensor, key: torch.Tensor, *rest: Any) -> int:
    """The query's gradient is summed in float32. Heads that share keys first get gradients of their own for them."""
    batch, heads, length, size = query.shape
    rows = batch * heads * math.ceil(length / _ATTENTION_TILE) * _ATTENTION_TILE
    sums = 4 * rows * (math.ceil(size / _HEAD_TILE) * _HEAD_TILE + 1)
    return sums + (2 * key.nbytes * heads // key.size(1) if key.size(1) < heads else 0)


def _converted(image: torch.Tensor, weight: torch.Tensor, result_elements: int) -> int:
    """Tensor cores need the channels last, so cuDNN keeps a converted copy of each operand that has them first."""
    is_depthwise = weight.size(1) == 1
    is_last = any(each.stride(1) == 1 and not each.is_contiguous() for each in (image, weight))
    if image.dtype not in _HALVES or is_depthwise or is_last or math.prod(weight.shape[2:]) == 1:
        return 0
    return (image.numel() + weight.numel() + result_elements) * image.element_size()


def _convolution(image: torch.Tensor, weight: torch.Tensor, bias: Any, stride: Any, *rest: Any) -> int:
    is_transposed, steps = rest[2], math.prod(stride)
    places = image.numel() // image.size(1)
    result = places * steps * weight.size(1) if is_transposed else places // steps * weight.size(0)
    return _converted(image, weight, result)


_SIZES: dict[str, Any] = {
    "aten::_scaled_dot_product_flash_attention_backward": _attention_backward,
    "aten::_scaled_dot_product_efficient_attention_backward": _attention_backward,
    "aten::convolution": _convolution,
    "aten::convolution_backward": lambda grad, image, weight, *rest: _converted(image, weight, grad.numel()),
}
workspaces = Workspaces()
