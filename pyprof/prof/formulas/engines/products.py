"""Engines' matrix products, plain and quantised."""

import math

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.engines.forms import engine_formula, operand_bytes, require
from pyprof.prof.formulas.matrix import with_addend
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import dtype_named, element_size, short_name
from pyprof.prof.ops.tensors import size_of

FLOAT4 = "float4_e2m1fn_x2"
_WEIGHT_BITS = (2, 3, 4, 8, 16, 32)


def unpacked(source: Tensor) -> tuple[int, str | None]:
    """A row's length and type. Engines keep two 4-bit floats in an unsigned byte."""
    return (
        (2 * source.shape[-1], FLOAT4)
        if source.dtype in ("uint8", FLOAT4)
        else (source.shape[-1], source.dtype)
    )


def require_weights(weight: Tensor, count: int) -> None:
    bits = 8 * weight.numel * element_size(weight.dtype)
    require(any(bits == each * count for each in _WEIGHT_BITS), "the weight's size doesn't fit the product")


def _columns(call: Call, source: Tensor) -> int:
    if packed := call.optional("packed"):
        columns = (call.optional("weight_scale") or packed).shape[-1]
        require_weights(packed, columns * source.shape[-1])
        return columns
    weight = call.tensor("weight", "transposed")
    columns, inner = weight.shape[-2:] if "weight" in call.arguments else weight.shape[:-3:-1]
    require(inner == source.shape[-1], "the inner dimensions differ")
    return columns


def _result_dtype(call: Call, source: Tensor) -> str | None:
    if asked := dtype_named(call.arguments.get("out_dtype")):
        return asked
    if element_size(source.dtype) > 1:
        return source.dtype
    call.note("the result's type was not recorded; taken as 16 bits wide")
    return "bfloat16"


@engine_formula("gemm")
def product(call: Call) -> Cost:
    """2·M·N·K, plus M·N for a bias. The weights are read as they are packed, with their scales."""
    source, out, bias = call.tensor("self"), call.optional("out"), call.optional("bias")
    require(
        source.shape and len(call.tensor("weight", "transposed", "packed").shape) > 1,
        "an operand is not a matrix",
    )
    rows, columns, (inner, dtype) = math.prod(source.shape[:-1]), _columns(call, source), unpacked(source)
    require(
        not out or (out.shape[-1:] == (columns,) and out.numel >= rows * columns), "the result doesn't fit"
    )
    require(not bias or bias.numel == columns, "the bias is not as long as a row")
    result = Tensor((*source.shape[:-1], columns), out.dtype if out else _result_dtype(call, source))
    cost = Cost(
        flops=2 * rows * columns * inner,
        bytes=operand_bytes(call, "out", "bias") + size_of(result),
        outputs=(result,),
        params=f"M={columns},N={rows},K={inner},{short_name(dtype)},",
        dtype=dtype,
    )
    return with_addend(cost, bias)
