"""Engines' ops that make one pass over their tokens: norms, rotations, activations, casts and messages."""

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, SizeIsData
from pyprof.prof.formulas.collectives import message_cost
from pyprof.prof.formulas.engines.forms import engine_formula, in_place, operand_bytes, require
from pyprof.prof.formulas.norms import NORMALISE_STEPS
from pyprof.prof.formulas.pointwise import STEPS
from pyprof.prof.formulas.reductions import SOFTMAX_STEPS
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import element_size, is_float
from pyprof.prof.ops.tensors import like, size_of

RMS_STEPS = 3
ROTATION_STEPS = 3
_NVFP4_BLOCK, _MX_BLOCK = 16, 32  # how many elements share a scale


def _pass(call: Call, flops: int, *new: Tensor) -> Cost:
    return Cost(flops, operand_bytes(call) + size_of(*new), dtype=call.tensor("self").dtype)


def _require_result(call: Call, elements: int) -> None:
    """Two 4-bit results share an element."""
    out = call.tensor("out")
    packs = out.dtype in ("uint8", "float4_e2m1fn_x2")
    require(out.numel == elements or (packs and 2 * out.numel == elements), "the result's size doesn't fit")


def _scaling_steps(call: Call) -> int:
    """A multiplication; before it, a magnitude and a maximum where the op finds its own scale."""
    scale = call.optional("scale")
    if scale is None:
        return 0
    return 3 if "static" not in call.name and (scale.numel > 1 or "dynamic" in call.name) else 1


def _activation_steps(op: str) -> int:
    return STEPS["gelu"] if "gelu" in op or "swigluoai" in op else STEPS["silu"]


@engine_formula("norm", one_type=True)
def norm(call: Call) -> Cost:
    """For each element 3 steps to normalise (5 in a layer norm), 1 each for a weight, a bias and a residual, and
    1 to quantise, or 3 with a scale of its own. A residual sum is written too."""
    source, weight, residual = call.tensor("self"), call.optional("weight"), call.optional("residual")
    require(not weight or weight.numel == source.shape[-1], "the weight is not as long as a row")
    require(not residual or residual.numel == source.numel, "the residual's size is not the input's")
    if call.optional("out"):
        _require_result(call, source.numel)
    new = [] if call.optional("out") or in_place(call, "self") else [like(source)]
    steps = (NORMALISE_STEPS if "bias" in call.arguments else RMS_STEPS) + _scaling_steps(call)
    steps += sum(operand is not None for operand in (weight, residual, call.optional("bias")))
    return _pass(call, steps * source.numel, *new)


@engine_formula("norm", one_type=True)
def group_norm(call: Call) -> Cost:
    """For each element 5 steps to normalise, and 1 each for weight and bias."""
    source = call.tensor("self")
    require(source.shape[1:2] == call.tensor("weight").shape, "the weight is not one for each channel")
    new = [] if call.optional("out") else [like(source)]
    return _pass(call, (NORMALISE_STEPS + 2) * source.numel, *new)


@engine_formula("elementwise", one_type=True)
def rotary(call: Call) -> Cost:
    """3 steps for each rotated element, which is read and written; one row of the table for each token."""
    positions, query, table = call.tensor("positions"), call.tensor("query"), call.tensor("table")
    key, rotated_size = call.optional("key"), table.shape[-1]
    head_size = int(
        call.setting("head_size", rotated_size if "head_size" in call.arguments else query.shape[-1])
    )
    tokens = positions.shape[-1] if query.shape[0] == positions.shape[-1] else positions.numel
    require(len(table.shape) == 2 and rotated_size <= head_size, "the table is wider than a head")
    require(query.numel % (tokens * head_size or 1) == 0, "the query doesn't hold whole heads")
    rotated = (query.numel + (key.numel if key else 0)) // head_size * rotated_size
    moved = 2 * rotated * element_size(query.dtype) + size_of(positions, like(table, (tokens, rotated_size)))
    if key and (value := call.optional("value")):
        moved += size_of(value) + (key.numel + value.numel) * element_size(call.tensor("key_cache").dtype)
    return Cost(ROTATION_STEPS * rotated, moved, dtype=query.dtype)


@engine_formula("elementwise", one_type=True)
def rotary_copy(call: Call) -> Cost:
    """3 steps for each element, which is read and written."""
    _require_result(call, call.tensor("self").numel)
    call.note("whole heads are taken to be rotated")
    return _pass(call, ROTATION_STEPS * call.tensor("self").numel)


@engine_formula("norm")
def norm_and_rotary(call: Call) -> Cost:
    """For each element of the queries and keys, 4 steps to normalise and 3 to rotate. Values are left alone."""
    packed, size = call.tensor("self"), call.integer("head_size")
    heads = call.integer("heads") + call.integer("key_heads")
    require(packed.shape[-1] == (heads + call.integer("value_heads")) * size, "the heads don't fill a row")
    call.note("whole heads are taken to be rotated")
    touched = like(packed, (*packed.shape[:-1], heads * size))
    return Cost((RMS_STEPS + 1 + ROTATION_STEPS) * touched.numel, 2 * size_of(touched))


@engine_formula("elementwise", one_type=True)
def gated_activation(call: Call) -> Cost:
    """For each result, the activation's steps (2 for SiLU, 5 for GELU) and a multiplication."""
    results = call.tensor("self").numel // 2
    _require_result(call, results)
    return _pass(call, (_activation_steps(call.name) + 1 + _scaling_steps(call)) * results)


@engine_formula("elementwise", one_type=True)
def activation(call: Call) -> Cost:
    """5 steps for each element of a GELU, and 2 of a squared ReLU."""
    _require_result(call, call.tensor("self").numel)
    return _pass(call, _activation_steps(call.name) * call.tensor("self").numel)


@engine_formula("elementwise")
def quantise(call: Call) -> Cost:
    """For each element 1 step to scale it, and 2 more where the op finds the scale."""
    source = call.tensor("self")
    if call.optional("rows"):
        raise SizeIsData("the trace doesn't say how many of its rows are in use")
    require(element_size(source.dtype) > 1, "the input is already quantised")
    _require_result(call, source.numel)
    return _pass(call, _scaling_steps(call) * source.numel)


@engine_formula("elementwise")
def quantise_in_blocks(call: Call) -> Cost:
    """3 steps for each element, to find its block's scale and apply it. A byte of scale is written for each block."""
    source = call.tensor("self")
    require(source.shape and element_size(source.dtype) > 1, "the input is already quantised")
    if call.optional("out"):
        _require_result(call, source.numel)
    block = call.setting("block", _MX_BLOCK if "mxfp" in call.name else _NVFP4_BLOCK)
    written = source.numel // (1 if "fp8" in call.name else 2) + source.numel // int(block)
    return Cost(3 * source.numel, size_of(source) + written, dtype=source.dtype)


@engine_formula("copy")
def cache_write(call: Call) -> Cost:
    """The new keys and values are read, and written in the cache's type; 1 step each if that is narrower."""
    key, value, cache, slots = map(call.tensor, ("key", "value", "key_cache", "slots"))
    require(
        not is_float(slots.dtype) and slots.numel <= key.shape[0] == value.shape[0], "the slots don't fit"
    )
    elements = (key.numel + value.numel) // (key.shape[0] or 1) * slots.numel
    wide, narrow = element_size(key.dtype), element_size(cache.dtype)
    return Cost(elements if narrow < wide else 0, elements * (wide + narrow) + size_of(slots))


@engine_formula("copy", one_type=True)
def concatenate(call: Call) -> Cost:
    """Both parts are read and the result is written."""
    widths = (call.tensor(name).shape[-1] for name in ("self", "other"))
    require(sum(widths) == call.tensor("out").shape[-1], "the parts don't make up the result")
    return _pass(call, 0)


@engine_formula("elementwise")
def merge_attention(call: Call) -> Cost:
    """Two multiplications and an addition for each result."""
    _require_result(call, call.tensor("self").numel)
    return _pass(call, 3 * call.tensor("self").numel)


@engine_formula("random")
def sample(call: Call) -> Cost:
    """A comparison and a sum or product for each score."""
    scores = call.tensor("self")
    require(len(scores.shape) == 2 and is_float(scores.dtype), "the scores are not a matrix")
    if "penalties" not in call.arguments:
        call.note("how often it goes over the scores depends on them; one pass is counted")
    return _pass(call, 2 * scores.numel)


@engine_formula("sort")
def route(call: Call) -> Cost:
    """For each of the router's scores, a softmax's 5 steps or a sigmoid's 1, and a comparison."""
    scores, choices = call.tensor("self"), call.tensor("choices", "self")
    require(
        is_float(scores.dtype) and scores.shape[:-1] == choices.shape[:-1], "the scores don't fit the choices"
    )
    return _pass(call, (1 + (SOFTMAX_STEPS if "softmax" in call.name else 1)) * scores.numel)


@engine_formula("sort")
def sort_by_expert(call: Call) -> Cost:
    """A counting sort: each choice is counted and placed."""
    return Cost(2 * call.tensor("choices").numel, operand_bytes(call))


@engine_formula("reduction", one_type=True)
def sum_experts(call: Call) -> Cost:
    """An addition for each element of each chosen expert's result."""
    source = call.tensor("self")
    _require_result(call, source.numel // (source.shape[-2] or 1))
    return _pass(call, source.numel)


@engine_formula("communication")
def message(call: Call) -> Cost:
    """The message: the larger of what this rank passes in and gets out, counted once. No FLOPs."""
    source = call.tensor("self")
    ranks = call.integer("ranks") if "ranks" in call.arguments else None
    whole = like(source, (source.numel * (ranks or 1),))
    return message_cost([whole], ranks)
