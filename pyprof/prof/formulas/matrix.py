"""Matrix products."""

import math
import re
from dataclasses import replace

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded, Part, Unpriceable
from pyprof.prof.formulas.registry import prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import is_complex, short_name
from pyprof.prof.ops.tensors import Shape, broadcast, like, one_pass, size_of, tuple_text


def multiply_add(dtype: str | None) -> int:
    """The FLOPs of one multiply-add; a complex one is four real ones."""
    return 8 if is_complex(dtype) else 2


def with_addend(cost: Cost, addend: Tensor | None, steps: int = 1) -> Cost:
    """The cost with a bias, or another step on each output element, as a part of its own."""
    if addend is None:
        return cost
    part = Part("vector", steps * cost.outputs[0].numel, size_of(addend))
    return replace(
        cost, flops=cost.flops + part.flops, bytes=cost.bytes + part.bytes, parts=(*cost.parts, part)
    )


def _product(left: Tensor, right: Tensor, dtype: str | None, inner: int | None = None) -> Cost:
    """`left @ right`, by matmul's rules for vectors and batches."""
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-min(2, len(right.shape))]:
        raise Unpriceable("the inner dimensions differ")
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    rows, columns = left.shape[-2:-1], right.shape[-1:] if len(right.shape) > 1 else ()
    output, inner = Tensor((*batch, *rows, *columns), dtype), inner or left.shape[-1]
    sizes = f"M={math.prod(columns)},N={math.prod(rows)},K={inner},{short_name(left.dtype)},"
    return Cost(
        flops=multiply_add(left.dtype) * output.numel * inner,
        bytes=size_of(left, right, output),
        outputs=(output,),
        params=f"B={math.prod(batch)},{sizes}" if batch else sizes,
        dtype=left.dtype,
    )


def _addend(call: Call) -> Tensor | None:
    return call.tensor("self") if call.setting("beta", 1) else None


@prices("gemm", "mm bmm _bmm mv dot vdot _int_mm")
def product(call: Call) -> Cost:
    """2·B·M·N·K."""
    left, right = call.tensor("self"), call.tensor("mat2", "vec", "tensor", "other")
    usual = "int32" if call.name == "_int_mm" else left.dtype
    return _product(left, right, call.result_dtype(usual, "out_dtype"))


@prices("gemm", "addmm baddbmm addmv _addmm_activation _sparse_addmm")
def product_plus(call: Call) -> Cost:
    """2·B·M·N·K, plus B·M·N for the addend unless beta is 0, and as much for a fused activation."""
    left, right = call.tensor("mat1", "batch1", "mat"), call.tensor("mat2", "batch2", "vec")
    cost = _product(left, right, call.result_dtype(left.dtype, "out_dtype"))
    return with_addend(cost, _addend(call), steps=2 if "activation" in call.name else 1)


@prices("gemm", "addbmm")
def summed_products(call: Call) -> Cost:
    """2·B·M·N·K, plus M·N for the addend unless beta is 0."""
    left, right = call.tensor("batch1"), call.tensor("batch2")
    cost = _product(left, right, left.dtype)
    output = like(left, cost.outputs[0].shape[1:])
    return with_addend(replace(cost, bytes=size_of(left, right, output), outputs=(output,)), _addend(call))


@prices("gemm", "addr ger outer")
def outer_product(call: Call) -> Cost:
    """A product with K = 1: M·N multiplications, and M·N additions for an addend."""
    left, right = call.tensor("vec1", "self"), call.tensor("vec2")
    cost = _product(like(left, (left.numel, 1)), like(right, (1, right.numel)), left.dtype)
    return with_addend(replace(cost, flops=cost.flops // 2), _addend(call) if call.stem == "addr" else None)


@prices("gemm", "matmul linalg_matmul")
def matmul(call: Call) -> Cost:
    """2·B·M·N·K, where B is the broadcast batch."""
    left, right = call.tensor("self"), call.tensor("other")
    params = f"A={tuple_text(left.shape)},B={tuple_text(right.shape)},{short_name(left.dtype)},"
    return replace(_product(left, right, left.dtype), params=params)


def _linear(source: Tensor, weight: Tensor, features: int) -> Cost:
    output, leading = like(source, (*source.shape[:-1], features)), source.shape[:-1]
    rows = tuple_text(leading) if len(leading) > 1 else math.prod(leading)
    return Cost(
        flops=multiply_add(source.dtype) * source.numel * features,
        bytes=size_of(source, weight, output),
        outputs=(output,),
        params=f"M={features},N={rows},K={source.shape[-1]},{short_name(source.dtype)},",
    )


@prices("gemm", "linear mkldnn_linear")
def linear(call: Call) -> Cost:
    """2·M·N·K, plus M·N for a bias."""
    source, weight = call.tensor("self"), call.tensor("weight")
    if not source.shape or source.shape[-1:] != weight.shape[-1:]:
        raise Unpriceable("the inner dimensions differ")
    return with_addend(_linear(source, weight, math.prod(weight.shape[:-1])), call.optional("bias"))


@prices("gemm", "_weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu")
def quantised_weights(call: Call) -> Cost:
    """2·M·N·K; the weights are read packed, with their scales."""
    source, scales = call.tensor("self"), call.tensor("scales", "qScaleAndZeros")
    cost = _linear(source, call.tensor("mat2"), scales.shape[min(1, len(scales.shape) - 1)])
    return replace(cost, bytes=cost.bytes + size_of(scales))


def _unpacked_inner(left: Tensor) -> int:
    return left.shape[-1] * (2 if left.dtype == "float4_e2m1fn_x2" else 1)


def _scales(call: Call, names: tuple[str, ...] = ("scale_a", "scale_b")) -> int:
    return sum(size_of(*call.tensors(name)) for name in names if call.known(name) and call.value(name))


@prices("gemm", "_scaled_mm _scaled_mm_v2")
def scaled_product(call: Call) -> Cost:
    """2·M·N·K, plus M·N for a bias. Each operand and its scales are read in their own types."""
    left, right = call.tensor("self"), call.tensor("mat2")
    cost = _product(left, right, call.result_dtype(left.dtype, "out_dtype"), _unpacked_inner(left))
    return with_addend(replace(cost, bytes=cost.bytes + _scales(call)), call.optional("bias"))


@prices("gemm", "_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2")
def grouped_product(call: Call) -> Cost:
    """2·M·N·K summed over the groups, which share out the one dimension that the offsets cut. A group's
    matrix is read only if it gets a row, so at most as many are read as there are rows."""
    left, right, offsets = call.tensor("self"), call.tensor("mat2"), call.optional("offs")
    if left.shape[-1] != right.shape[-2]:
        raise Unpriceable("the inner dimensions differ")
    rows, inner, columns = left.shape[-2], _unpacked_inner(left), right.shape[-1]
    ranks = (len(left.shape), len(right.shape))
    groups = call.tensor("offs").numel if ranks == (2, 2) else max(left.shape[:-2], right.shape[:-2])[0]
    if offsets:
        call.note("the trace lacks the offsets' values; the groups are taken to cover the whole operand")
    dtype = call.result_dtype("bfloat16" if "scaled" in call.name else left.dtype, "out_dtype")
    output = Tensor((groups, rows, columns) if ranks[0] == ranks[1] else (rows, columns), dtype)
    reads = [size_of(left) + _scales(call, ("scale_a",)), size_of(right) + _scales(call, ("scale_b",))]
    if ranks[0] != ranks[1] and (used := rows if ranks[0] == 2 else columns) < groups:
        call.note(f"only {used} of the {groups} groups can have work; that many are taken to be read")
        reads[ranks.index(3)] = reads[ranks.index(3)] * used // groups
    cost = Cost(
        flops=2 * rows * inner * columns * (groups if ranks == (3, 3) else 1),
        bytes=sum(reads) + size_of(offsets, output),
        outputs=(output,),
        params=f"G={groups},M={columns},N={rows},K={inner},{short_name(left.dtype)},",
    )
    return with_addend(cost, call.optional("bias"))


@prices("gemm", "tensordot")
def tensordot(call: Call) -> Cost:
    """2 FLOPs for each output element and each contracted element."""
    left, right = call.tensor("self"), call.tensor("other")
    kept: list[int] = []
    for tensor, name in ((left, "dims_self"), (right, "dims_other")):
        contracted = {dim % len(tensor.shape) for dim in call.integers(name)}
        kept += [size for dim, size in enumerate(tensor.shape) if dim not in contracted]
    inner = math.prod(left.shape[dim] for dim in call.integers("dims_self"))
    return one_pass(call, multiply_add(left.dtype) * math.prod(kept) * inner, like(left, kept))


@prices("gemm", "inner")
def inner_product(call: Call) -> Cost:
    """2·K for each pair of rows."""
    left, right = call.tensor("self"), call.tensor("other")
    if not left.shape or not right.shape:
        return one_pass(call, left.numel * right.numel, like(left, left.shape or right.shape))
    output = like(left, (*left.shape[:-1], *right.shape[:-1]))
    return one_pass(call, multiply_add(left.dtype) * output.numel * left.shape[-1], output)


@prices("gemm", "bilinear")
def bilinear(call: Call) -> Cost:
    """Two products, the first input's with the weight and then the second's, plus a bias."""
    first, weight = call.tensor("input1"), call.tensor("weight")
    output = like(first, (*first.shape[:-1], weight.shape[0]))
    flops = 2 * output.numel * weight.shape[2] * (weight.shape[1] + 1)
    cost = one_pass(call, flops, output, reads=(first, call.tensor("input2"), weight))
    return with_addend(cost, call.optional("bias"))


def _subscripts(term: str, shape: Shape) -> dict[str, int]:
    before, dots, after = term.partition("...")
    hidden = len(shape) - len(before) - len(after)
    if hidden < 0 or (hidden and not dots):
        raise Unpriceable("the equation does not fit the operands")
    return dict(zip([*before, *(f".{n:03}" for n in range(hidden, 0, -1)), *after], shape, strict=True))


@prices("gemm", "einsum")
def einsum(call: Call) -> Cost:
    """For two operands, 2 FLOPs for each combination of subscripts, or 1 if none is summed over."""
    equation, operands = re.sub(r"\s", "", str(call.value("equation"))), call.tensors("tensors")
    inputs, arrow, result = equation.partition("->")
    if len(operands) > 2:
        raise NotRecorded("the order in which more than two operands are contracted was not recorded")
    if inputs.count(",") + 1 != len(operands):
        raise Unpriceable("the equation does not fit the operands")
    terms = [
        _subscripts(term, tensor.shape) for term, tensor in zip(inputs.split(","), operands, strict=True)
    ]
    sizes = {label: max(term.get(label, 0) for term in terms) for term in terms for label in term}
    hidden = sorted((label for label in sizes if label.startswith(".")), reverse=True)
    if not arrow:
        result = "..." + "".join(sorted(label for label in sizes if inputs.count(label) == 1))
    before, dots, after = result.partition("...")
    kept = [*before, *hidden, *after] if dots else [*before, *after]
    output = like(operands[0], (sizes[label] for label in kept))
    shared = [label for label in sizes if label not in kept and all(label in term for term in terms)]
    multiplications, additions = len(operands) - 1, 1 if shared else 0
    steps = multiplications + additions
    return one_pass(call, steps * output.numel * math.prod(sizes[label] for label in shared), output)


@prices("gemm", "_trilinear")
def trilinear(call: Call) -> Cost:
    """Two products, the first two operands' and then the third's, as `bilinear` and its backward run."""
    shapes = []
    for operand, expansion in (("i1", "expand1"), ("i2", "expand2"), ("i3", "expand3")):
        sizes, added = iter(call.tensor(operand).shape), call.integers(expansion)
        rank = len(call.tensor(operand).shape) + len(added)
        shapes.append(tuple(1 if dim in added else next(sizes, 1) for dim in range(rank)))
    summed, whole = call.integers("sumdim"), broadcast(*shapes)
    second = [size for dim, size in enumerate(whole) if dim not in summed or shapes[2][dim] != 1]
    output = like(call.tensor("i1"), (size for dim, size in enumerate(whole) if dim not in summed))
    return one_pass(call, 2 * (math.prod(broadcast(*shapes[:2])) + math.prod(second)), output)
