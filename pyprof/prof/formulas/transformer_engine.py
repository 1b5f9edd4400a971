"""Transformer Engine's autograd Functions, which launch their kernels with no ATen op.

Their arguments move with every release, and torch.profiler leaves out those that are objects. So operands are told
by their order among the tensors and by their shapes. A backward gets only a gradient, so it uses its forward's.
"""

import math
import re
from dataclasses import dataclass, replace

from pyprof.model.engine_steps import INSIDE
from pyprof.model.signature import Signature, Tensor
from pyprof.prof.cost import AnotherOp, Cost, NotRecorded, Part, SizeIsData
from pyprof.prof.formulas.attention import with_gradients
from pyprof.prof.formulas.engines.streaming import RMS_STEPS, ROTATION_STEPS
from pyprof.prof.formulas.norms import INPUT_GRADIENT_STEPS, NORMALISE_STEPS, RMS_INPUT_GRADIENT_STEPS
from pyprof.prof.formulas.packing import Side, packed_pairs
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.roles import multipliers
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.dtypes import element_size, is_float, short_name
from pyprof.prof.ops.tensors import size_of, visible_pairs

_AND_BACKWARD = "{} {}Backward"
_CASTS = re.compile(r"transformer_engine.*(cast|quantize)", re.IGNORECASE)


def _is_backward(call: Call) -> bool:
    return call.name.endswith("Backward")


def _forward(call: Call) -> Signature:
    """Other programs have Functions of these names, and only those that launch kernels themselves can be these."""
    if not call.context.kernels:
        raise AnotherOp
    if not _is_backward(call):
        return replace(call.signature, args=tuple(call.arguments.values()))
    name = call.name.removesuffix("Backward")
    forward = next((op for op in call.context.forward if op.op == name and op.args), None)
    if forward is None:
        raise NotRecorded("its forward call, which has the operands, is not in the trace")
    return forward


def _operands(forward: Signature) -> list[Tensor]:
    """Some releases pass an empty tensor in place of None."""
    return [tensor for tensor in tensors_in(forward.args or ()) if tensor.shape and tensor.numel]


def _rows(tensor: Tensor) -> int:
    return math.prod(tensor.shape[:-1])


def _kernels_of(call: Call, category: str) -> tuple[int, ...]:
    return tuple(
        place for place, name in enumerate(call.context.kernels) if describe(name).category == category
    )


def _norm_cost(call: Call, source: Tensor) -> tuple[int, int]:
    """The FLOPs and bytes, as torch's own norms are counted."""
    is_rms = "rms" in " ".join((call.name, *call.context.kernels)).lower()
    if _is_backward(call):
        steps = RMS_INPUT_GRADIENT_STEPS + 2 if is_rms else INPUT_GRADIENT_STEPS + 3
        return steps * source.numel, 3 * size_of(source)
    return (RMS_STEPS + 1 if is_rms else NORMALISE_STEPS + 2) * source.numel, 2 * size_of(source)


@prices("norm", each(_AND_BACKWARD, "_LayerNorm", "_RMSNorm", "_OperationFuserAutogradFunction"))
def norm(call: Call) -> Cost:
    """For each element 7 steps of a layer norm and 4 of an RMS norm; in the backward, 12 and 9."""
    operands = _operands(_forward(call))
    only_norms = len(_kernels_of(call, "norm")) == len(call.context.kernels)
    if not (only_norms and operands[1:] and all(t.shape == operands[0].shape[-1:] for t in operands[1:])):
        raise AnotherOp
    return Cost(*_norm_cost(call, operands[0]), dtype=operands[0].dtype)


@prices("elementwise", each(_AND_BACKWARD, "FusedRoPEFunc"))
def rotary(call: Call) -> Cost:
    """3 steps for each rotated element. The whole input is read and written."""
    source, angles, *_ = _operands(_forward(call))
    rotated = _rows(source) * min(angles.shape[-1], source.shape[-1])
    return Cost(ROTATION_STEPS * rotated, 2 * size_of(source) + size_of(angles), dtype=source.dtype)


@dataclass(frozen=True, slots=True)
class _Layers:
    tokens: Tensor
    weights: list[Tensor]  # (N, K), one for each product that a token passes through
    biases: int  # how many results of a token get one
    groups: int = 1  # each takes some of the tokens, and has weights of its own


def _layers(name: str, operands: list[Tensor]) -> _Layers:
    if name.startswith("_Linear"):
        # The weight comes first, and early releases pass its 8-bit copy next.
        wide = [tensor for tensor in operands if len(tensor.shape) > 1]
        weights, source, after = wide[:1], next(reversed(wide[1:]), None), operands
    else:
        source, weights = next(iter(operands), None), [t for t in operands[1:] if len(t.shape) == 2]
        after = operands[operands.index(weights[0], 1) :] if weights else []
    if not (source and weights) or weights[0].shape[1:] != source.shape[-1:]:
        raise AnotherOp
    groups = len(weights) if name.startswith("_Grouped") else 1
    weights = [weights[0], weights[-1]] if "MLP" in name else weights[:1]
    biases = {tensor.shape for tensor in after if len(tensor.shape) == 1}
    return _Layers(source, weights, sum(w.shape[0] for w in weights if w.shape[:1] in biases), groups)


def _tokens(call: Call, forward: Signature, layers: _Layers) -> int:
    """Under sequence parallelism a layer first gathers the other ranks' tokens. Then longer tensors show inside it."""
    source, widths = layers.tokens, {size for weight in layers.weights for size in weight.shape}
    stored = {shape for weight in layers.weights for shape in (weight.shape, weight.shape[::-1])}
    inside = (t for t in tensors_in([forward.fact(INSIDE)]) if t.shape not in stored)
    lengths = (
        tensor.shape[0]
        for tensor in (*inside, *(call.inputs[:1] if _is_backward(call) else ()))
        if len(tensor.shape) == len(source.shape)
        and tensor.shape[1:-1] == source.shape[1:-1]
        and tensor.shape[-1] in widths
        and tensor.shape[0] % source.shape[0] == 0
    )
    ranks = max((source.shape[0], *lengths)) // source.shape[0] if layers.groups == 1 else 1
    if ranks > 1:
        call.note(f"it gathers the tokens of {ranks} ranks, by the buffers that it allocates")
    return ranks * _rows(source)


def _passes(call: Call, layers: _Layers, products: int) -> int:
    """How often each product is done. A backward does it for the input's gradient, and again for a weight's."""
    if not _is_backward(call):
        return 1
    if layers.groups > 1:  # A pass has a kernel for each group, or one for all.
        both = products > layers.groups or products == 2 < layers.groups
    elif products == len(layers.weights) or products >= 2 * len(layers.weights):
        both = products > len(layers.weights)
    else:
        raise NotRecorded("its kernels don't show which gradients it computes")
    call.note(f"it computes {'both gradients' if both else 'one gradient'}, by the number of its kernels")
    return 2 if both else 1


def _product_dtype(call: Call, products: list[int], source: Tensor) -> str | None:
    """The operands are recorded before autocast and before the library casts them to 8 bits."""
    named = next(filter(None, (describe(call.context.kernels[place]).dtype for place in products)), None)
    dtype: str | None
    if named and element_size(named) < 2:
        dtype = named
    elif any(map(_CASTS.search, call.context.kernels)):
        dtype = "float8_e4m3fn"
    else:
        dtype = named if named in ("float16", "bfloat16") else source.dtype or call.context.usual_dtype
    if dtype != source.dtype:
        call.note(f"the products are taken to run in {dtype}, by the kernels' names")
    return dtype


@prices("gemm", each(_AND_BACKWARD, "_Linear", "_LayerNormLinear", "_LayerNormMLP", "_GroupedLinear"))
def linear(call: Call) -> Cost:
    """2·M·N·K for each product, plus M·N for a bias, and the steps of a norm before it. Each gradient of a
    product costs what the product did."""
    forward = _forward(call)
    layers = _layers(call.name, _operands(forward))
    products = multipliers([describe(name) for name in call.context.kernels])
    if not products or describe(call.context.kernels[products[0]]).category not in ("gemm", "other"):
        raise AnotherOp
    tokens, passes = _tokens(call, forward, layers), _passes(call, layers, len(products))
    dtype = _product_dtype(call, products, layers.tokens)
    width = element_size(dtype)
    flops, moved = tokens * layers.biases, 0
    for columns, inner in (weight.shape for weight in layers.weights):
        flops += passes * 2 * tokens * columns * inner
        moved += passes * (
            (tokens + layers.groups * columns) * inner * width + tokens * columns * max(2, width)
        )
    norms = _kernels_of(call, "norm") if "Norm" in call.name else ()
    parts = (Part("vector", *_norm_cost(call, layers.tokens), norms),) if norms else ()
    columns, inner = layers.weights[0].shape
    return Cost(
        flops=flops + sum(part.flops for part in parts),
        bytes=moved + sum(part.bytes for part in parts),
        parts=parts,
        params=f"M={columns},N={tokens},K={inner},{short_name(dtype)},",
        dtype=dtype,
    )


def _sequences(call: Call, query: Tensor, key: Tensor, starts: Tensor | None) -> int:
    """How many there are. The layout is a string, which no trace keeps."""
    if starts:
        return starts.numel - 1
    if len(query.shape) == 3:
        raise SizeIsData("the trace doesn't say how many sequences are packed into its tensors")
    shared = [size for size, other in zip(query.shape[:2], key.shape[:2], strict=True) if size == other]
    if len(set(shared)) > 1 and min(shared) > 1:
        call.assume("its sequences are longer than they are many; the trace lacks their layout")
    return min(shared)


def _is_causal(call: Call, is_square: bool) -> bool:
    kernels = " ".join(call.context.kernels).lower()
    if "aiter::fmha" in kernels:  # These are compiled for each mask, and named after it.
        call.note("its mask is taken from its kernel's name")
        return "causal" in kernels
    mask = "a causal mask, as is the library's default," if is_square else "no mask"
    call.assume(f"it has {mask} and no sliding window; the trace lacks the mask's type")
    return is_square


@prices("attention", each(_AND_BACKWARD, "FusedAttnFunc"))
def attention(call: Call) -> Cost:
    """2·H·(D + Dv) for each pair of a query and a key that the mask leaves, and 2·H·(3·D + 2·Dv) in the
    backward."""
    forward = _forward(call)
    operands = _operands(forward)
    query, key, value, *_ = (tensor for tensor in operands if len(tensor.shape) > 2)
    before = operands[: operands.index(query)]
    if any(len(tensor.shape) == 2 for tensor in before):
        raise SizeIsData("the trace doesn't say how much of the key cache is in use")
    if not (len(query.shape) == len(key.shape) <= 4 and query.shape[-1] == key.shape[-1]):
        raise AnotherOp
    count = _sequences(call, query, key, next((t for t in before if not is_float(t.dtype or "int32")), None))
    queries, keys = (math.prod(tensor.shape[:-2]) for tensor in (query, key))
    right = 0 if (causal := _is_causal(call, queries == keys)) else -1
    longest = [number for number in forward.args or () if type(number) is int][:2]
    if len(query.shape) == 4:
        longest = [queries // count, keys // count]
    sides = map(Side, (queries, keys), (*longest, None, None))
    pairs = packed_pairs(
        call, count, next(sides), next(sides), lambda q, k: visible_pairs(q, k, 0, -1, right)
    )
    (heads, size), value_size = query.shape[-2:], value.shape[-1]
    output = Tensor((*query.shape[:-1], value_size), query.dtype)
    cost = Cost(
        flops=2 * heads * (size + value_size) * pairs,
        bytes=size_of(query, key, value, output),
        params=f"B={count},H={heads},Hkv={key.shape[-2]},Lq={queries // count},Lk={keys // count},D={size},"
        f"Dv={value_size},causal={int(causal)},{short_name(query.dtype)},",
        dtype=query.dtype,
    )
    return with_gradients(cost, query, key, value, output) if _is_backward(call) else cost
