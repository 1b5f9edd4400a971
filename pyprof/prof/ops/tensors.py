"""Shape arithmetic and memory traffic, shared by the formulas."""

import math
from collections.abc import Iterable
from dataclasses import replace

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, Part, Unpriceable
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import element_size, short_name

Shape = tuple[int, ...]
_LISTED = 8  # The Params column lists this many tensors and counts the rest, to stay readable.


def stored_elements(tensor: Tensor) -> int:
    """How many distinct elements it has: an expanded dimension or an overlapping window adds none."""
    if not tensor.numel or tensor.strides is None or len(tensor.strides) != len(tensor.shape):
        return tensor.numel
    dimensions = list(zip(tensor.shape, tensor.strides, strict=True))
    span = 1 + sum((size - 1) * abs(stride) for size, stride in dimensions)
    return min(span, math.prod(size for size, stride in dimensions if stride))


def size_of(*tensors: Tensor | None) -> int:
    """The bytes moved by reading or writing each tensor once."""
    return sum(stored_elements(tensor) * element_size(tensor.dtype) for tensor in tensors if tensor)


def like(tensor: Tensor, shape: Iterable[int] | None = None, dtype: str | None = None) -> Tensor:
    """A new dense tensor, by default of the same shape and dtype."""
    sizes = tensor.shape if shape is None else tuple(shape)
    if any(size < 0 for size in sizes):
        raise Unpriceable("the result would have a negative size")
    return Tensor(sizes, dtype or tensor.dtype)


def one_pass(call: Call, flops: int, *outputs: Tensor, reads: Iterable[Tensor | None] | None = None) -> Cost:
    """The cost of reading `reads`, by default every input, and writing the outputs."""
    return Cost(flops, size_of(*(call.inputs if reads is None else reads), *outputs), outputs)


def with_setup(cost: Cost, setup_bytes: int) -> Cost:
    """Set `setup_bytes` of the cost apart as the zeroing or copying of the result before it is updated."""
    return replace(cost, parts=(Part("setup", 0, setup_bytes),)) if setup_bytes > 0 else cost


def broadcast(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for place, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[place] not in (1, size):
                raise Unpriceable("the shapes do not broadcast")
            if size != 1:
                result[place] = size
    return tuple(result)


def axis(dim: int, shape: Shape) -> int:
    rank = max(1, len(shape))
    if not -rank <= dim < rank:
        raise Unpriceable("a dimension is out of range")
    return dim % rank


def resized(shape: Shape, dim: int, size: int) -> Shape:
    place = axis(dim, shape)
    return (*shape[:place], size, *shape[place + 1 :]) if shape else ()


def length_along(shape: Shape, dim: int) -> int:
    return shape[axis(dim, shape)] if shape else 1


def windows(size: int, kernel: int, stride: int, padding: int, dilation: int, ceil: bool = False) -> int:
    """How many places a sliding window takes along one dimension."""
    if stride < 1 or dilation < 1:
        raise Unpriceable("a stride or dilation is not positive")
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    if not ceil:
        return room // stride + 1
    count = (room + stride - 1) // stride + 1
    starts_in_padding = (count - 1) * stride >= size + padding  # Torch leaves such a last window out.
    return count - 1 if starts_in_padding else count


def pairs_at_or_below(rows: int, columns: int, diagonal: int) -> int:
    """How many (row, column) pairs have column <= row + diagonal."""

    def ramp(count: int) -> int:
        partial = min(max(count, 0), columns)
        return partial * (partial + 1) // 2 + max(count - columns, 0) * columns

    return ramp(rows + diagonal) - ramp(diagonal)


def visible_pairs(queries: int, keys: int, shift: int, left: int, right: int) -> int:
    """How many (query, key) pairs an attention mask leaves.

    Query i sees the keys from i + shift - left to i + shift + right. A negative `left` or `right` is no limit.
    """
    up_to_right = queries * keys if right < 0 else pairs_at_or_below(queries, keys, shift + right)
    beyond_left = 0 if left < 0 else pairs_at_or_below(queries, keys, shift - left - 1)
    return up_to_right - beyond_left


def tuple_text(shape: Shape) -> str:
    return str(shape).replace(" ", "")


def operands_text(tensors: list[Tensor]) -> str:
    """PyProf's `[3,5]fp32;[5]fp32`."""
    texts = [
        f"[{','.join(map(str, t.shape))}]{short_name(t.dtype) if t.dtype else ''}" for t in tensors[:_LISTED]
    ]
    if len(tensors) > _LISTED:
        texts.append(f"+{len(tensors) - _LISTED}")
    return ";".join(texts)
