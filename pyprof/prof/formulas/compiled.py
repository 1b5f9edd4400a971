"""Kernels that torch.compile generated."""

import math
import re
from itertools import pairwise

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded
from pyprof.prof.formulas.pointwise import STEPS
from pyprof.prof.formulas.registry import prices
from pyprof.prof.kernels.fused import fused_ops
from pyprof.prof.kernels.names import describe
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.schemas import tags
from pyprof.prof.ops.tensors import like, operands_text, size_of, stored_elements

_GENERATED = re.compile(r"triton_(?:(?:poi|red|per|tem|for|spl|unk)_|_\d|\d|$)|(?:graph_\d+_)?cpp_fused")
# Ops that make a kernel read or write only part of an argument.
_PARTIAL = re.compile(r"embedding|index|gather|scatter|slice|select|split|cat|stack|narrow|nll_loss")
_MOVES = re.compile(
    r"copy|clone|cat|stack|embedding$|index|gather|full|zeros|ones|fill|pad|view|repeat|convert"
)
# A pointwise kernel has at least one loop, and a reduction at least two. No kernel has over three.
_LOOPS = {"poi": 1, "red": 2, "per": 2}
_MOST_LOOPS = 3
_NORM_STEPS = 5  # as for the norm and softmax ops themselves
# An argument with over this many elements for each iteration is taken to be read only in part.
_MOST_READS_PER_ITERATION = 2
_PRODUCTS = re.compile(r"mm$|convolution|attention")


def _steps(op: str) -> int:
    """The FLOPs for each element of an op in a kernel's name."""
    if "norm" in op or "softmax" in op:
        return _NORM_STEPS
    if "view" in tags(op) or _MOVES.search(op):
        return 0
    if _PRODUCTS.search(op):  # The product itself ran in another kernel, and left at most its bias here.
        return 1 if op == "addmm" else 0
    return STEPS.get(op, 1)


def _iterations(call: Call) -> int | None:
    """A Triton kernel's last arguments are the lengths of its loops; dynamic sizes may come before them."""
    kind = call.name[len("triton_") :][:3]
    sizes = [
        size for size in call.signature.args or () if isinstance(size, int) and not isinstance(size, bool)
    ]
    fewest = _LOOPS.get(kind)
    if fewest is None or len(sizes) < fewest:
        return None
    products = [math.prod(sizes[-loops:]) for loops in range(fewest, _MOST_LOOPS + 1)]
    whole = [tensor.numel for tensor in call.inputs]
    return next((product for product in reversed(products) if product in whole), products[0])


def _embedding_table(tensors: list[Tensor]) -> tuple[Tensor, Tensor] | None:
    """The table and the rows picked from it, where indices, a table and as many rows are arguments."""
    table = max(tensors, key=lambda tensor: tensor.numel)
    counts = [tensor.numel for tensor in tensors if tensor.dtype in ("int32", "int64")]
    if len(table.shape) != 2:
        return None
    rows = (t for t in tensors if t.shape[-1:] == table.shape[1:] and math.prod(t.shape[:-1]) in counts)
    picked = next((tensor for tensor in rows if tensor.numel < table.numel), None)
    return (table, like(table, picked.shape)) if picked and table.shape[0] not in counts else None


def _argument_bytes(call: Call, ops: tuple[str, ...]) -> int:
    tensors, iterations = call.inputs, _iterations(call)
    if not tensors:
        raise NotRecorded("the kernel's arguments were not recorded")
    partial = any(map(_PARTIAL.search, ops))
    if not ops and (table := _embedding_table(tensors)):
        call.note("the kernel is taken to look rows up in its largest argument, which counts only those")
        return size_of(*(table[1] if tensor is table[0] else tensor for tensor in tensors))
    # Buffers that are updated in place come first and results last, and some result has the loop's length.
    if (
        call.name.startswith("triton_poi")
        and not partial
        and tensors[-1].numel < tensors[0].numel == iterations
    ):
        call.note(
            "bytes count each tensor argument once, and the first twice, as it must be updated in place"
        )
        return size_of(tensors[0], *tensors)
    call.note("bytes count each tensor argument once; one that is updated in place moves twice as much")
    if iterations and partial:
        most = _MOST_READS_PER_ITERATION * iterations
        if any(stored_elements(tensor) > most for tensor in tensors):
            call.note("the kernel picks from its larger arguments; they count one element for each iteration")
            tensors = [like(t, [iterations]) if stored_elements(t) > most else t for t in tensors]
    return size_of(*tensors)


def _template_flops(call: Call, ops: tuple[str, ...]) -> int:
    matrices = [tensor for tensor in call.inputs if len(tensor.shape) in (2, 3)]
    if any(op.endswith("mm") for op in ops):
        for left, right in pairwise(matrices):
            if left.shape[-1] == right.shape[-2] and left.shape[:-2] == right.shape[:-2]:
                product = math.prod(left.shape[:-1]) * right.shape[-1]
                if call.inputs[-1].numel == product:
                    call.note("the product's operands are taken from the kernel's arguments, by their shapes")
                    return 2 * product * left.shape[-1]
    raise NotRecorded("`kernel_flop` was not recorded, and the arguments do not show the template's product")


@prices("triton", covers=lambda name: bool(_GENERATED.match(name)))
def generated_kernel(call: Call) -> Cost:
    """Inductor's `kernel_flop` and `kernel_num_gb` where recorded. Otherwise each tensor argument counts
    once, and each arithmetic op in the kernel's name takes its steps once for each element."""
    is_triton = call.name.startswith("triton")
    ops = fused_ops(call.name if is_triton else "triton_" + call.name.partition("cpp_")[2])
    flops, gigabytes = call.signature.fact("kernel_flop"), call.signature.fact("kernel_num_gb")
    moved = (
        round(gigabytes * 1e9)
        if isinstance(gigabytes, int | float) and gigabytes
        else _argument_bytes(call, ops)
    )
    if call.name.startswith("triton_tem") and not flops:
        flops = _template_flops(call, ops)
    elif not isinstance(flops, int | float):
        call.note("FLOPs are estimated from the ops in the kernel's name, which lists a repeated op once")
        elements = _iterations(call) or max((tensor.numel for tensor in call.inputs), default=0)
        flops = elements * sum(map(_steps, ops))
    largest = max(call.inputs, key=lambda tensor: tensor.numel, default=None)
    fused = f"fused={'+'.join(ops)};" if ops else ""
    return Cost(
        flops=round(flops),
        bytes=moved,
        params=fused + operands_text(call.inputs),
        dtype=largest.dtype if largest else None,
        category=describe(call.name).category if is_triton else "elementwise",
    )
