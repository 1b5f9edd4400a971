"""Mixtures of experts. No trace shows which experts the tokens chose, so even routing is assumed."""

import math
from dataclasses import dataclass

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, Part
from pyprof.prof.formulas.engines.expert_evidence import Layer, layer_of
from pyprof.prof.formulas.engines.forms import engine_formula, further_tensors, require
from pyprof.prof.formulas.engines.products import require_weights, unpacked
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.roles import multipliers
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import element_size, short_name
from pyprof.prof.ops.tensors import size_of

_ROUNDING_SLACK = 1e-9  # so that a whole number of experts is not rounded up for a floating-point error


@dataclass(frozen=True, slots=True)
class _Load:
    rows: int  # pairs of a token and one of this GPU's experts
    used: int  # how many of those experts have any


def _load(call: Call, tokens: int, chosen: int, local: int, experts: int) -> _Load:
    require(0 < chosen <= experts, "more experts are chosen than there are")
    used = math.ceil(local * (1 - (1 - chosen / experts) ** tokens) - _ROUNDING_SLACK)
    call.note(
        f"the trace lacks the choice of experts; if it is even, the weights of {used} of {local} are read"
    )
    if local < experts:
        call.note(
            f"this GPU holds {local} of {experts} experts, and is taken to get that share of the tokens"
        )
    return _Load(tokens * chosen * local // experts, used)


def _all_experts(call: Call, local: int) -> int:
    """With experts spread over GPUs, an op gets a map of them all."""
    maps = (t.numel for t in further_tensors(call) if t.dtype == "int32" and len(t.shape) == 1)
    scores = (
        op.args[1] for op in call.context.enclosing if "moe_forward" in op.op and op.args and op.args[1:]
    )
    routed = (tensor.shape[-1] for tensor in scores if isinstance(tensor, Tensor) and tensor.shape)
    configured = call.context.model.experts if call.context.model else None
    return max(local, next(routed, None) or configured or max(maps, default=0))


def _two_products(call: Call, layer: Layer, moved: int) -> Cost:
    """`moved` is the bytes of the tokens, as they come in or go out."""
    load = _load(call, layer.tokens, layer.chosen, layer.local, layer.experts)
    kernels = multipliers([describe(kernel) for kernel in call.context.kernels])
    apart = len(kernels) == 2
    between = round(load.rows * layer.width * layer.activation_bytes) if apart else 0
    parts = tuple(
        Part(
            role,
            2 * load.rows * layer.hidden * width,
            round(load.used * layer.hidden * width * layer.weight_bytes) + moved + between,
            (kernels[place],) if apart else tuple(kernels),
        )
        for place, (role, width) in enumerate((("up", layer.up_width), ("down", layer.width)))
    )
    return Cost(
        flops=sum(part.flops for part in parts),
        bytes=sum(part.bytes for part in parts),
        parts=parts,
        weight_bytes=sum(part.bytes - moved - between for part in parts),
        params=f"T={layer.tokens},E={layer.local},k={layer.chosen},H={layer.hidden},W={layer.width},"
        f"{short_name(layer.dtype)},",
        dtype=layer.dtype,
        own_kernels=True,
    )


@engine_formula("gemm")
def experts(call: Call) -> Cost:
    """For each token and each of its k experts, 2·H·2W up through a gate and 2·W·H down. Only chosen experts'
    weights and scales are read."""
    source, up, down = map(call.tensor, ("self", "up", "down"))
    require(len(up.shape) == len(down.shape) == 3 and up.shape[0] == down.shape[0], "the weights don't fit")
    (hidden, dtype), (local, up_width, _) = unpacked(source), up.shape
    require_weights(up, local * up_width * hidden)
    width = up_width * down.numel // up.numel
    require(up_width in (width, 2 * width) and down.shape[1] == hidden, "the weights don't fit each other")
    require(_multiplies(call), "none of its own kernels is a product")
    scales = (t for t in further_tensors(call) if t.shape[:1] == (local,) and t.dtype != "int32")
    if (up.dtype or "").startswith("float8") and dtype != up.dtype and "a16" not in call.name:
        call.note(f"the tokens are taken to be quantised to {up.dtype}, like the weights")
        dtype = up.dtype
    layer = Layer(
        tokens=math.prod(source.shape[:-1]),
        chosen=call.integer("chosen") if "chosen" in call.arguments else call.tensor("choices").shape[-1],
        experts=_all_experts(call, local),
        local=local,
        hidden=hidden,
        width=width,
        up_width=up_width,
        weight_bytes=size_of(up, down, *scales) / (local * hidden * (up_width + width)),
        activation_bytes=element_size(dtype),
        dtype=dtype,
    )
    return _two_products(call, layer, size_of(source))


def _multiplies(call: Call) -> bool:
    infos = [describe(kernel) for kernel in call.context.kernels]
    return not infos or any(info.category in ("gemm", "other") and not info.helper for info in infos)


@engine_formula("gemm")
def expert_layer(call: Call) -> Cost:
    """For each token and each of its k experts, 2·H·2W up through a gate and 2·W·H down. Only chosen experts'
    weights and scales are read."""
    return _two_products(call, layer_of(call), size_of(call.tensor("self")))


@engine_formula("gemm")
def expert_product(call: Call) -> Cost:
    """2·N·K for each token and each of its experts. Only chosen experts' weights and scales are read."""
    source, weight, out = map(call.tensor, ("self", "weight", "out"))
    require(len(weight.shape) == 3, "the weight is not one for each expert")
    (inner, dtype), local = unpacked(source), weight.shape[0]
    columns = out.shape[-1] if "marlin" in call.name or "cutlass" in call.name else weight.shape[1]
    require_weights(weight, local * columns * inner)
    rows_in, rows_out = (math.prod(tensor.shape[:-1]) for tensor in (source, out))
    rows, tokens = max(rows_in, rows_out), min(rows_in, rows_out)
    # A second product may show a row for each choice on both sides, which hides how many tokens there are.
    load = _load(call, tokens, rows // (tokens or 1), local, _all_experts(call, local))
    per_expert = size_of(weight, *map(call.optional, ("weight_scale", "zero", "bias"))) // local
    return Cost(
        flops=2 * load.rows * columns * inner,
        bytes=load.used * per_expert + size_of(source, call.optional("scale"), out),
        weight_bytes=load.used * per_expert,
        params=f"E={local},M={columns},N={load.rows},K={inner},{short_name(dtype)},",
        dtype=dtype,
    )
