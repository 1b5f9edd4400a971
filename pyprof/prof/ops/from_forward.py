"""Rebuilding a backward call that recorded no arguments from the forward call that it belongs to."""

from pyprof.model.signature import Signature, Tensor, Unknown, Value
from pyprof.prof.cost import NotRecorded
from pyprof.prof.ops.call import Call, Context
from pyprof.prof.ops.schemas import overloads, tags
from pyprof.prof.ops.tensors import like

_OUTPUTS = ("grad_output", "output", "out", "result", "self_or_result", "cx", "cy", "grad_hy", "grad_cy")
_SAVED_STATISTICS = ("mean", "rstd", "save_mean", "save_var", "save_invstd", "logsumexp")
# If a backward op's name has one of these words and the forward op's lacks it, the two don't belong together.
_FAMILIES = ("conv", "norm", "pool", "softmax", "loss", "embedding", "attention", "pad", "cell")
_ALIASES = {"attn_bias": "attn_mask", "weight": "params"}
# These take their operands in another layout than the forward op's; the op around them does not.
_TRANSPOSING = ("_flash_attention", "_efficient_attention")


def deduced_call(name: str, arguments: dict[str, Value], forward: Call, context: Context) -> Call:
    call = Call(name, arguments, Signature(f"aten::{name}"), context, notes=list(forward.notes))
    call.note(f"no arguments were recorded; they are taken from the forward {forward.name}")
    return call


def rebuild(name: str, forward: Call, result: Tensor, context: Context) -> Call:
    """`name` as it would have been called in the backward of `forward`, whose first result is `result`."""
    if forward.name == "cross_entropy_loss" and "softmax" in name:
        result = like(forward.tensor("self"))
    elif name.startswith(_TRANSPOSING) or any(
        word in name and word not in forward.name for word in _FAMILIES
    ):
        raise NotRecorded("no arguments were recorded")
    if overloads(name) and ("backward" in name or name == "_masked_scale"):
        arguments = _backward_arguments(name, forward, result)
    elif name == "sum":
        arguments = _sum_arguments(forward, result)
    elif "pointwise" in tags(name.removesuffix("_")) and "reduction" not in tags(name):
        arguments = _pointwise_arguments(name, forward, result)
    else:
        raise NotRecorded("no arguments were recorded")
    return deduced_call(name, arguments, forward, context)


def _sum_arguments(forward: Call, result: Tensor) -> dict[str, Value]:
    """The gradient of a bias or another broadcast operand is a sum over the dimensions that it lacks."""
    operand, rank = min(forward.inputs, key=lambda tensor: tensor.numel, default=result), len(result.shape)
    if "conv" in forward.name:
        return {"self": result, "dim": (0, *range(2, rank))}
    padded = (*[1] * rank, *operand.shape)[-rank:]
    dims = tuple(dim for dim in range(rank) if padded[dim] != result.shape[dim])
    if not dims or any(padded[dim] != 1 for dim in dims):
        raise NotRecorded("no arguments were recorded")
    return {"self": result, "dim": dims}


def _backward_arguments(name: str, forward: Call, result: Tensor) -> dict[str, Value]:
    source, weight = forward.optional("self"), forward.optional("weight")
    given: dict[str, Value] = {
        **dict.fromkeys(_OUTPUTS, result),
        **dict.fromkeys(_SAVED_STATISTICS),
        "mask": like(result, dtype="bool"),
        "indices": like(result, dtype="int64"),
        "transposed": "transpose" in forward.name,
        **dict.fromkeys(("input_size", "input_sizes", "self_size"), source.shape if source else Unknown()),
        "weight_size": weight.shape if weight else Unknown(),
        "num_weights": weight.shape[0] if weight and weight.shape else Unknown(),
        **{alias: forward.arguments[name] for alias, name in _ALIASES.items() if name in forward.arguments},
        **forward.arguments,
    }
    return {
        parameter.name: given.get(parameter.name, None if parameter.optional else Unknown())
        for parameter in max(overloads(name), key=len)
    }


def _pointwise_arguments(name: str, forward: Call, result: Tensor) -> dict[str, Value]:
    """A pointwise backward op works on a gradient as large as the forward op's largest tensor."""
    gradient = like(max((result, *forward.inputs), key=lambda tensor: tensor.numel))
    takes_other = any(parameter.name == "other" for overload in overloads(name) for parameter in overload)
    if not takes_other:
        return {"self": gradient}
    by_number = isinstance(forward.arguments.get("other"), int | float) or "reduction" in tags(forward.name)
    return {"self": gradient, "other": 1.0 if by_number else gradient}
