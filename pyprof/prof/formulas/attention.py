"""Fused attention, and the fused encoder layers built round it."""

import math
import re
from dataclasses import dataclass, replace

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, Part, SizeIsData, Unpriceable
from pyprof.prof.formulas.norms import NORMALISE_STEPS
from pyprof.prof.formulas.packing import Side, packed_pairs
from pyprof.prof.formulas.pointwise import STEPS
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import short_name
from pyprof.prof.ops.neighbours import inherit
from pyprof.prof.ops.tensors import broadcast, like, one_pass, size_of, visible_pairs

# Ops that take (batch, length, heads, size); all others take (batch, heads, length, size).
_LENGTH_FIRST = ("_flash_attention", "_efficient_attention", "flash_attn::")
# FlashAttention's kernels have `Is_causal` among the flags that follow their traits.
_FLASH_FLAGS = re.compile(
    r"flash_(fwd|fwd_splitkv|bwd_dq_dk_dv_loop_seqk_parallel)_kernel<.*?> ?>, (.{0,40})"
)


@dataclass(frozen=True, slots=True)
class _Problem:
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    packed: bool = False  # then `queries` and `keys` are the sequences' mean lengths


def _problem(call: Call, query: Tensor, key: Tensor) -> _Problem:
    starts = call.optional("cum_seq_q") or call.optional("cu_seqlens_q")
    if call.optional("block_table") or call.optional("seqused_k") or call.optional("seqlen_k"):
        raise SizeIsData("the trace doesn't say how much of the key cache is in use")
    length_first = call.name.startswith(_LENGTH_FIRST)
    if starts and starts.numel > 1 and (len(query.shape) == 3 or (length_first and query.shape[0] == 1)):
        batch = starts.numel - 1
        queries, keys = query.shape[-3] // batch, key.shape[-3] // batch
        return _Problem(batch, query.shape[-2], key.shape[-2], queries, keys, packed=True)
    if min(len(query.shape), len(key.shape)) < (4 if length_first else 2):
        raise Unpriceable("the query or key has too few dimensions")
    if length_first:
        return _Problem(
            math.prod(query.shape[:-3]), query.shape[-2], key.shape[-2], query.shape[-3], key.shape[-3]
        )
    heads, key_heads = (math.prod(tensor.shape[-3:-2]) for tensor in (query, key))
    batch = math.prod(broadcast(query.shape[:-3], key.shape[:-3]))
    return _Problem(batch, key_heads if heads == 1 else heads, key_heads, query.shape[-2], key.shape[-2])


def _is_causal(call: Call) -> bool:
    name = "custom_mask_type" if "custom_mask_type" in call.arguments else "is_causal"
    if not call.known(name):
        inherit(call, "attention", "is_causal")
        name = "is_causal" if "is_causal" in call.arguments else name
    if not call.known(name):
        for match in filter(None, map(_FLASH_FLAGS.search, call.context.kernels)):
            flags = re.findall(r"true|false|(?<=\(bool\))[01]", match[2])
            if match[1] != "fwd_splitkv":  # The other kernels have `Is_dropout` first.
                flags = flags[1:]
            if flags:
                causal = call.arguments[name] = flags[0] in ("true", "1")
                call.note(f"`{name}` was not recorded; taken as {causal} from the kernel's name")
    return bool(call.setting(name, False, doubtful=True))


def _pairs(call: Call, problem: _Problem, causal: bool) -> int:
    """The (query, key) pairs of one head, in all sequences, that no causal mask or sliding window hides."""
    ends_align = "flash_att" in call.name and "for_cpu" not in call.name
    ends_align = ends_align or call.arguments.get("custom_mask_type") == 2
    left, right = (int(call.setting(f"window_size_{side}", -1)) for side in ("left", "right"))
    if (window := int(call.setting("window_size", 0))) > 0:
        left = window - 1
    right = 0 if causal else right

    def pairs(queries: int, keys: int) -> int:
        return visible_pairs(queries, keys, keys - queries if ends_align else 0, left, right)

    def side(name: str) -> Side:
        longest = call.arguments.get(f"max_{name[0]}") or call.arguments.get(f"max_seqlen_{name[0]}")
        return Side(call.tensor(name).shape[-3], longest)

    if problem.packed:
        return packed_pairs(call, problem.batch, side("query"), side("key"), pairs)
    return problem.batch * pairs(problem.queries, problem.keys)


_FUSED = (
    *(f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")),
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_fused_attention_overrideable",
)
_BACKENDS = (
    "_flash_attention",
    "_efficient_attention",
    "_cudnn_attention",
    "flash_attn::_flash_attn",
    "flash_attn::_flash_attn_varlen",
)


@prices(
    "attention",
    "scaled_dot_product_attention _scaled_dot_product_attention_math "
    "_flash_attention_forward_no_dropout_inplace" + each("{}", *_FUSED) + each("{}_forward", *_BACKENDS),
)
def attention(call: Call) -> Cost:
    """2·B·H·(D + Dv) for each of the Lq·Lk pairs that a causal mask or a sliding window leaves."""
    query, key, value = call.tensor("query"), call.tensor("key"), call.tensor("value")
    if not value.shape or query.shape[-1:] != key.shape[-1:]:
        raise Unpriceable("the query's and the key's head sizes differ")
    problem, causal = _problem(call, query, key), _is_causal(call)
    size, value_size = query.shape[-1], value.shape[-1]
    batch = broadcast(query.shape[:-3], key.shape[:-3])
    output = like(query, (*batch, *query.shape[-3:-1], value_size))
    mask = call.optional("attn_mask") or call.optional("attn_bias") or call.optional("bias")
    return Cost(
        flops=2 * problem.heads * _pairs(call, problem, causal) * (size + value_size),
        bytes=size_of(query, key, value, mask, output),
        outputs=(output,),
        params=f"B={problem.batch},H={problem.heads},Hkv={problem.key_heads},Lq={problem.queries},"
        f"Lk={problem.keys},D={size},Dv={value_size},causal={int(causal)},{short_name(query.dtype)},",
        dtype=query.dtype,
    )


@prices("attention", each("{}_backward", *_FUSED, *_BACKENDS))
def attention_backward(call: Call) -> Cost:
    """2·B·H·(3·D + 2·Dv) for each visible pair: the scores again, and the gradients of the weights, the
    value, the query and the key. With equal head sizes that is 2.5 times the forward."""
    query, key, value, gradient = map(call.tensor, ("query", "key", "value", "grad_output"))
    return with_gradients(attention(call), query, key, value, gradient, call.optional("logsumexp"))


@prices("attention", "pretend::flex_attention")
def flex_attention(call: Call) -> Cost:
    """2·B·H·(D + Dv) for each pair in the blocks that the mask leaves, which the pretend GPU has counted."""
    dense, query, value = attention(call), call.tensor("query"), call.tensor("value")
    return replace(
        dense, flops=2 * query.shape[1] * call.integer("pairs") * (query.shape[-1] + value.shape[-1])
    )


@prices("attention", "pretend::flex_attention_backward")
def flex_attention_backward(call: Call) -> Cost:
    """2·B·H·(3·D + 2·Dv) for each pair in the blocks that the mask leaves."""
    query, key, value, gradient = map(call.tensor, ("query", "key", "value", "grad_output"))
    return with_gradients(flex_attention(call), query, key, value, gradient, call.optional("logsumexp"))


def with_gradients(forward: Cost, query: Tensor, key: Tensor, value: Tensor, *read: Tensor | None) -> Cost:
    """The cost of the backward of `forward`, which also reads the tensors of `read`."""
    size, value_size = query.shape[-1], value.shape[-1]
    flops = forward.flops // max(1, size + value_size) * (3 * size + 2 * value_size)
    gradients = (like(query), like(key), like(value))
    moved = forward.bytes + size_of(*read, *gradients)
    return Cost(flops, moved, gradients, params=forward.params, dtype=forward.dtype)


def _self_attention(source: Tensor, keys: Tensor) -> tuple[int, int]:
    """The FLOPs of the matrix products, and those of the biases, in attention and its four projections."""
    if len(source.shape) != 3 or len(keys.shape) != 3:
        raise SizeIsData("the lengths of a nested tensor's sequences were not recorded")
    projected = 2 * (source.numel + keys.numel)
    return 2 * projected * source.shape[-1] + 4 * source.numel * keys.shape[-2], projected


def _layer(call: Call, source: Tensor, products: int, steps: int) -> Cost:
    cost = one_pass(call, products + steps, like(source))
    return Cost(cost.flops, cost.bytes, cost.outputs, (Part("vector", steps, 0),))


@prices("attention", "_native_multi_head_attention")
def multi_head_attention(call: Call) -> Cost:
    """The four projections with their biases, and 4·B·Lq·Lk·E for attention."""
    query = call.tensor("query")
    return _layer(call, query, *_self_attention(query, call.tensor("key")))


@prices("attention", "_transformer_encoder_layer_fwd")
def encoder_layer(call: Call) -> Cost:
    """Multi-head attention, two linear layers with an activation, two residual sums and two layer norms."""
    source = call.tensor("src")
    products, steps = _self_attention(source, source)
    hidden = math.prod(source.shape[:-1]) * call.tensor("ffn_weight_1").shape[0]
    activation = STEPS["gelu"] if call.setting("use_gelu", False) else 1
    steps += hidden * (1 + activation) + source.numel * (3 + 2 * (NORMALISE_STEPS + 2))
    return _layer(call, source, products + 4 * hidden * source.shape[-1], steps)


@prices("elementwise", "_transform_bias_rescale_qkv")
def bias_and_rescale(call: Call) -> Cost:
    """An addition for each element, and a multiplication for each of the query's."""
    packed = call.tensor("qkv")
    return Cost(packed.numel * 4 // 3, size_of(*call.inputs, like(packed)))
