"""Pooling, and the windows of `unfold` and `fold`."""

import math
import re

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.neighbours import inherit, observed_output
from pyprof.prof.ops.tensors import Shape, like, one_pass, size_of, windows

_GEOMETRY = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")


def _rank(call: Call) -> int:
    match = re.search(r"(\d)d", call.name)
    return int(match[1]) if match else 2


def _slid(call: Call, sizes: Shape) -> Shape:
    rank = len(sizes)
    kernel = call.integers("kernel_size", rank)
    strides = call.integers("stride", rank) or kernel
    paddings = call.integers("padding", rank) or (0,) * rank
    dilations = call.integers("dilation", rank) or (1,) * rank
    ceil = bool(call.value("ceil_mode"))
    dimensions = zip(sizes, kernel, strides, paddings, dilations, strict=True)
    return tuple(windows(*dimension, ceil) for dimension in dimensions)


def _pooled(call: Call, source: Tensor) -> Tensor:
    rank = _rank(call)
    inherit(call, "pool", *(name for name in (*_GEOMETRY, "output_size") if not call.known(name)))
    leading, sizes = source.shape[:-rank], source.shape[-rank:]
    if "output_size" in call.arguments and call.known("output_size"):
        wanted = call.value("output_size")
        if isinstance(wanted, tuple) and None in wanted:  # Python's way to keep a size
            call.arguments["output_size"] = tuple(new or old for new, old in zip(wanted, sizes, strict=True))
        return like(source, (*leading, *call.integers("output_size", rank)))
    if "output_size" not in call.arguments and all(map(call.known, _GEOMETRY)):
        return like(source, (*leading, *_slid(call, sizes)))
    shape = observed_output(call, lambda shape: len(shape) == len(source.shape) and shape[:-rank] == leading)
    if shape is None:
        raise NotRecorded("the window was not recorded, and no other op shows the output's shape")
    return like(source, shape)


def _window_elements(call: Call, source: Tensor, pooled: Tensor) -> int:
    """The elements of all windows together."""
    rank = _rank(call)
    if "adaptive" in call.name:
        pairs = zip(source.shape[-rank:], pooled.shape[-rank:], strict=True)
        return math.prod(source.shape[:-rank]) * math.prod(
            old + new - math.gcd(old, new) for old, new in pairs
        )
    if call.known("kernel_size"):
        return pooled.numel * math.prod(call.integers("kernel_size", rank))
    call.note("`kernel_size` was not recorded; the windows are taken not to overlap")
    return source.numel


@prices(
    "pooling",
    each("avg_pool{}d max_pool{}d max_pool{}d_with_indices", 1, 2, 3)
    + each("adaptive_avg_pool{}d adaptive_max_pool{}d", 1, 2, 3)
    + each("_adaptive_avg_pool{}d fractional_max_pool{}d mkldnn_max_pool{}d", 2, 3),
)
def pool(call: Call) -> Cost:
    """1 step for each element of each window, and a division for each average."""
    source = call.tensor("self")
    output, averages = _pooled(call, source), "avg" in call.name
    flops = _window_elements(call, source, output)
    if averages:
        return one_pass(call, flops + output.numel, output)
    if call.name.startswith(("adaptive", "fractional")) or "indices" in call.name:
        return one_pass(call, flops, output, like(output, dtype="int64"))
    return one_pass(call, flops, output)


@prices(
    "pooling",
    each("avg_pool{}d_backward _adaptive_avg_pool{}d_backward adaptive_avg_pool{}d_backward", 2, 3),
)
def average_pool_backward(call: Call) -> Cost:
    """A division for each average, and an addition for each element of each window."""
    gradient, source = call.tensor("grad_output"), call.tensor("self")
    flops = _window_elements(call, source, gradient) + gradient.numel
    return one_pass(call, flops, like(source), reads=[gradient])


@prices(
    "pooling",
    each(
        "max_pool{}d_with_indices_backward adaptive_max_pool{}d_backward fractional_max_pool{}d_backward",
        2,
        3,
    ),
)
def max_pool_backward(call: Call) -> Cost:
    """An addition for each window. The gradient and the indices are read, and the input is not."""
    gradient = call.tensor("grad_output")
    return one_pass(
        call, gradient.numel, like(call.tensor("self")), reads=[gradient, like(gradient, dtype="int64")]
    )


@prices("pooling", "max_unpool2d max_unpool3d")
def unpool(call: Call) -> Cost:
    """No arithmetic."""
    source = call.tensor("self")
    return one_pass(call, 0, like(source, (*source.shape[: -_rank(call)], *call.integers("output_size"))))


@prices("copy", "im2col")
def unfold(call: Call) -> Cost:
    """No arithmetic; each window is written."""
    source = call.tensor("self")
    rows = source.shape[-3] * math.prod(call.integers("kernel_size", 2))
    return one_pass(
        call, 0, like(source, (*source.shape[:-3], rows, math.prod(_slid(call, source.shape[-2:]))))
    )


@prices("copy", "col2im")
def fold(call: Call) -> Cost:
    """An addition for each input element."""
    source = call.tensor("self")
    channels = source.shape[-2] // math.prod(call.integers("kernel_size", 2))
    output = like(source, (*source.shape[:-2], channels, *call.integers("output_size", 2)))
    return Cost(source.numel, size_of(source, output), (output,))
