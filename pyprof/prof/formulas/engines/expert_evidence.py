"""The sizes of a layer of experts whose op records only the tokens and the router's scores.

They show in the buffers that it allocates, in its kernels' names, or else in the model's configuration.
"""

import math
import re
from dataclasses import dataclass

from pyprof.model.engine_steps import INSIDE
from pyprof.model.signature import Tensor
from pyprof.prof.cost import NeedsConfig, NotRecorded
from pyprof.prof.formulas.engines.forms import require
from pyprof.prof.formulas.engines.products import FLOAT4
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.roles import multipliers
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.dtypes import element_size

_FLOAT8 = "float8_e4m3fn"
# A type as kernels and configurations spell it: bytes with its share of a scale, and torch's name.
_TYPES = {
    **dict.fromkeys(("mxfp4", "mxe2m1"), (1 / 2 + 1 / 32, FLOAT4)),
    **dict.fromkeys(("nvfp4", "e2m1"), (1 / 2 + 1 / 16, FLOAT4)),
    **dict.fromkeys(("mxfp8", "mxe4m3"), (1 + 1 / 32, _FLOAT8)),
    **dict.fromkeys(("fp8", "fp8e4nv", "fp8e4b8", "e4m3"), (1, _FLOAT8)),
    **dict.fromkeys(("bf16", "bfloat16"), (2, "bfloat16")),
    **dict.fromkeys(("fp16", "float16"), (2, "float16")),
}
_TYPE = "|".join(_TYPES)
_TYPED_KERNELS = (
    re.compile(
        rf"_(?:p_)?matmul(?:_ogs)?_[nt]+_(?P<out>\w+?)x(?P<tokens>{_TYPE})x(?P<weights>{_TYPE})_"
    ),  # Triton's
    re.compile(rf"bmm_(?P<out>{_TYPE})_(?P<weights>{_TYPE})(?P<tokens>{_TYPE})_"),  # TensorRT-LLM's
)
_NARROWEST_EXPERT = 32  # Narrower buffers hold routing data or scales, and not an expert's activations.
_UNTYPED_KERNEL = "fused_moe_kernel"
_GATED_KERNEL = re.compile("swiglu|geglu")
_CONFIG = "; pass the model's config.json to --config"


@dataclass(frozen=True, slots=True)
class Layer:
    tokens: int
    chosen: int
    experts: int
    local: int  # the experts on this GPU
    hidden: int
    width: int
    up_width: int  # twice the width if there is a gate
    weight_bytes: float  # of one weight, with its share of the scales
    activation_bytes: float
    dtype: str | None


def layer_of(call: Call) -> Layer:
    source, scores = call.tensor("self"), call.tensor("scores")
    require(len(source.shape) == len(scores.shape) == 2, "the tokens or their scores are not a matrix")
    (tokens, hidden), experts = source.shape, scores.shape[1]
    names = call.context.kernels
    products = [names[place].lower() for place in multipliers([describe(name) for name in names])]
    if len(products) != 2 or not all(name == _UNTYPED_KERNEL or _types(name) for name in products):
        raise NotRecorded("the experts' weights are not among its arguments, and its kernels don't show them")
    inside = list(tensors_in([call.signature.fact(INSIDE)]))
    if experts == hidden:  # the layer is given the tokens twice, and computes the scores itself
        experts = _configured(call, "experts", "how many experts there are")
    weights, activations = _operand_types(call, products[0], inside)
    chosen = _chosen(call, inside, tokens, experts)
    if call.context.model is None or call.context.model.gated:
        local, width = _from_weights(call, inside, hidden) or _local_and_width(
            call, _buffer_width(inside, tokens * chosen, hidden, products[0]), experts
        )
        up_width = 2 * width
    else:
        local, width = _local_and_width(call, None, experts)
        up_width = width
    (weight_bytes, _), (activation_bytes, dtype) = _TYPES[weights], _TYPES[activations]
    return Layer(
        tokens, chosen, experts, local, hidden, width, up_width, weight_bytes, activation_bytes, dtype
    )


def _types(kernel: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(kernel) for pattern in _TYPED_KERNELS)), None)


def _configured(call: Call, field: str, what: str) -> int:
    value = getattr(call.context.model, field, None)
    if not value:
        raise NeedsConfig(f"the trace doesn't show {what}{_CONFIG}")
    call.note(f"{what} is taken from --config: {value}")
    return int(value)


def _operand_types(call: Call, kernel: str, inside: list[Tensor]) -> tuple[str, str]:
    if named := _types(kernel):
        call.note(
            f"the weights are {named['weights']} and the tokens {named['tokens']}, by the kernel's name"
        )
        return named["weights"], named["tokens"]
    if any((tensor.dtype or "").startswith("float8") for tensor in inside):
        call.note("the weights are taken as fp8, since the op quantises its tokens to that")
        return "fp8", "fp8"
    model, dtype = call.context.model, call.tensor("self").dtype
    if model is None:
        raise NeedsConfig(f"the trace doesn't show the weights' type{_CONFIG}")
    if model.quantised or dtype not in _TYPES:
        raise NotRecorded("the trace doesn't show the weights' type")
    call.note("the weights are taken to be of the tokens' type, since --config names no quantisation")
    return str(dtype), str(dtype)


def _chosen(call: Call, inside: list[Tensor], tokens: int, experts: int) -> int:
    """Routing first makes a row of choices for each token."""
    rows = (
        t.shape[1] for t in inside if len(t.shape) == 2 and t.shape[0] == tokens and 0 < t.shape[1] < experts
    )
    sizes = [size for tensor in inside for size in (tensor.shape[0], math.prod(tensor.shape[:-1]))]
    chosen = next(rows, None)
    if chosen is None or tokens * chosen not in sizes:
        return _configured(call, "chosen_experts", "how many experts a token chooses")
    call.note(f"a token chooses {chosen} experts, by the buffers that the op allocates")
    return chosen


def _from_weights(call: Call, inside: list[Tensor], hidden: int) -> tuple[int, int] | None:
    """Triton's kernels take a view of each 4-bit weight, as (experts, K/2, N)."""
    stacks = [t.shape for t in inside if len(t.shape) == 3 and t.dtype and element_size(t.dtype) == 1]
    for local, inner, doubled in stacks:
        if 2 * inner == hidden and (local, doubled // 4, hidden) in stacks:
            call.note(f"an expert is {doubled // 2} wide, by the views that the op takes of its weights")
            return local, doubled // 2
    return None


def _buffer_width(inside: list[Tensor], rows: int, hidden: int, up_kernel: str) -> int | None:
    """Between the products lies a buffer with a row for each choice, or more with padding."""
    buffers = {(math.prod(t.shape[:-1]), t.shape[-1]) for t in inside if len(t.shape) > 1}
    heights = {height for height, width in buffers if width == hidden and height >= rows}
    widths = {width for height, width in buffers if height in heights and width >= _NARROWEST_EXPERT}
    widths.discard(hidden)
    if not _GATED_KERNEL.search(up_kernel):  # then the gate's input is a buffer too
        halves = {width // 2 for width in widths} & {*widths, hidden}
        widths = halves or widths & {hidden // 2}
    named = _types(up_kernel)
    packed = named is not None and named["out"].endswith("e2m1")
    if len(widths) != 1:
        return None
    return 2 * widths.pop() if packed else widths.pop()


def _local_and_width(call: Call, seen: int | None, experts: int) -> tuple[int, int]:
    model = call.context.model
    shards = model.shards if model else None
    if seen is None:
        whole = _configured(call, "expert_width", "an expert's width")
        if not shards:
            raise NotRecorded("the trace doesn't show over how many GPUs the experts are spread")
        if shards > 1:
            call.note(f"the experts are taken to be cut over {shards} GPUs, as attention's heads are")
        return experts, whole // shards
    call.note(f"an expert is {seen} wide on this GPU, by the buffers that the op allocates")
    if model and shards and shards > 1 and model.expert_width and seen >= model.expert_width:
        return experts // shards, seen
    call.note("each expert is taken to be on this GPU, whole or in part")
    return experts, seen
