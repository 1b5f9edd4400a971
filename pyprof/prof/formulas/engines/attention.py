"""Engines' attention. With a paged cache the op doesn't record its lengths, so the step's range gives them."""

import math
import operator
from dataclasses import dataclass

from pyprof.model.engine_steps import INSIDE, Requests
from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded, SizeIsData
from pyprof.prof.formulas.attention import with_gradients
from pyprof.prof.formulas.engines.forms import engine_formula, family_of, operand_bytes, require
from pyprof.prof.formulas.packing import EQUAL_LENGTHS, Side, packed_pairs
from pyprof.prof.kernels.names import describe
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.dtypes import element_size, short_name
from pyprof.prof.ops.tensors import visible_pairs

FAMILIES = ("attention", "decode_attention", "attention_layer")
_MASK_IS_AN_ARGUMENT = ("attention", "attention_backward")
UNKNOWN_WINDOW = -1  # The layer may well see only some of the keys, and nothing says how many.
_NO_LENGTHS = "the op doesn't record the lengths of its sequences"


@dataclass(frozen=True, slots=True)
class _Heads:
    count: int
    key_count: int
    size: int
    value_size: int
    cached_bytes: int  # of one token's key and value, for one head


@dataclass(frozen=True, slots=True)
class _Extent:
    """What one head attends to, summed over the sequences."""

    sequences: int
    queries: int
    keys: int  # those that are read
    pairs: int


@dataclass(frozen=True, slots=True)
class _Mask:
    """How many keys a query sees on each side of its own; negative for all."""

    left: int = -1
    right: int = 0

    def pairs(self, queries: int, keys: int) -> int:
        return visible_pairs(queries, keys, keys - queries, self.left, self.right)


def _mask(call: Call) -> _Mask:
    if "left" in call.arguments or ("key" in call.arguments and family_of(call.name) in _MASK_IS_AN_ARGUMENT):
        causal = call.setting("is_causal", False, doubtful=True)
        return _Mask(int(call.setting("left", -1)), 0 if causal else int(call.setting("right", -1)))
    if call.known("window") and (given := int(call.setting("window", 0))) > 0:
        return _Mask(given - 1)
    window = call.context.window
    if window == UNKNOWN_WINDOW:
        raise SizeIsData(
            "its layer may have a sliding window, whose size no op records; pass a --config that gives it"
        )
    if window:
        call.note(f"this layer has a sliding window of {window}, by --config")
    elif any("sliding" in kernel.lower() for kernel in call.context.kernels):
        raise SizeIsData("its kernel has a sliding window, whose size no op records; pass --config")
    elif window is None:
        call.assume(
            "it is causal and has no sliding window; pass the model's config.json to --config to check"
        )
    return _Mask((window or 0) - 1)


def _requests(call: Call, tokens: int, only_decode: bool, whole_step: bool) -> list[Requests]:
    """The step's requests that this call serves. Some backends give prefill and decode a call each."""
    step = call.context.step
    if step is None:
        raise SizeIsData(f"{_NO_LENGTHS}, and no step range of an engine is around it")
    parts = [step.decode] if only_decode else [step.prefill, step.decode]
    if not (only_decode or whole_step) and tokens != step.tokens and step.kind == "mixed":
        parts = [part for part in parts if part.tokens == tokens]
    parts = [part for part in parts if part.count != 0]
    if any(part.tokens is None for part in parts) or (step.decode in parts and step.decode.keys is None):
        raise SizeIsData(f"{_NO_LENGTHS}, and the step's range has no sums of them")
    if not parts or tokens < sum(part.tokens or 0 for part in parts):
        raise SizeIsData(f"{_NO_LENGTHS}, and its queries are not those of the step's range")
    call.note("the sequences' lengths are taken from the step's range")
    return parts


def _serves_only(call: Call, requests: Requests) -> bool:
    """Whether the call's longest sequence must be one of these."""
    starts = call.optional("starts")
    return starts is not None and starts.numel - 1 == requests.count


def _extent(call: Call, requests: Requests, mask: _Mask) -> _Extent:
    count, queries, keys = requests.count or 1, requests.tokens or 0, requests.keys
    squares, pairs = requests.squares, requests.pairs
    if squares is None:
        side = Side(queries, call.arguments.get("max_queries") if _serves_only(call, requests) else None)
        squares = packed_pairs(call, count, side, side, operator.mul)
    if pairs is None and keys is not None:
        call.assume(EQUAL_LENGTHS)
    if keys is None:
        keys, pairs = _keys_of_prefill(call, count, queries, squares)
    pairs = queries * keys // count if pairs is None else pairs
    require(keys >= queries and pairs >= squares, "the step's range has fewer keys than queries")
    if mask.right == 0:
        pairs -= (squares - queries) // 2
    if mask.left >= 0:
        if count > 1:
            call.note("the window is applied to sequences of the mean length")
        each, seen = math.ceil(queries / count), math.ceil(keys / count)
        pairs = min(pairs, mask.pairs(each, seen) * queries // (each or 1))
        keys = min(keys, queries + count * mask.left)
    return _Extent(count, queries, keys, pairs)


def _keys_of_prefill(call: Call, count: int, queries: int, squares: int) -> tuple[int, int]:
    """Σk and Σq·k where the range leaves out what the cache already held."""
    most_queries, most_keys = (call.arguments.get(name) for name in ("max_queries", "max_keys"))
    if not (isinstance(most_queries, int) and isinstance(most_keys, int)):
        call.assume(
            "no part of the prompts was cached, which gives the least work; the step's range doesn't say"
        )
    elif most_keys > most_queries:
        if count > 1 or most_queries != queries:
            raise SizeIsData(
                f"{_NO_LENGTHS}, and the step's range doesn't say how much of the prompts was cached"
            )
        return most_keys, queries * most_keys
    return queries, squares


def _from_step(call: Call, heads: _Heads, only_decode: bool = False, whole_step: bool = False) -> Cost:
    mask, tokens = _mask(call), math.prod(call.tensor("query").shape[:-2])
    extents = [_extent(call, part, mask) for part in _requests(call, tokens, only_decode, whole_step)]
    return _cost(call, heads, mask, extents)


def _cost(call: Call, heads: _Heads, mask: _Mask, extents: list[_Extent]) -> Cost:
    require(heads.key_count and heads.count % heads.key_count == 0, "the query's heads don't fit the key's")
    query = call.tensor("query")
    queries, keys = sum(extent.queries for extent in extents), sum(extent.keys for extent in extents)
    width = element_size(query.dtype)
    token_bytes = heads.count * (heads.size * width + heads.value_size * max(2, width))
    window = f"window={mask.left + 1}," if mask.left >= 0 else ""
    return Cost(
        flops=2 * heads.count * (heads.size + heads.value_size) * sum(extent.pairs for extent in extents),
        bytes=queries * token_bytes + keys * heads.key_count * heads.cached_bytes,
        params=f"B={sum(extent.sequences for extent in extents)},H={heads.count},Hkv={heads.key_count},"
        f"Q={queries},K={keys},D={heads.size},Dv={heads.value_size},causal={int(mask.right == 0)},"
        f"{window}{short_name(query.dtype)},",
        dtype=query.dtype,
    )


def _key_heads(call: Call, key: Tensor, size: int) -> int:
    if "key_heads" in call.arguments:
        return call.integer("key_heads")
    if len(key.shape) == 5:  # (pages, heads, size/x, page, x)
        require(key.shape[2] * key.shape[4] == size, "the query's and the key's head sizes differ")
        return key.shape[1]
    require(key.shape[-1] == size, "the query's and the key's head sizes differ")
    if "page_size" in call.arguments and len(key.shape) == 4:  # heads come before or after the page's tokens
        return key.shape[1] * key.shape[2] // call.integer("page_size")
    return key.shape[-2]


def _heads(call: Call) -> _Heads:
    query, latent = call.tensor("query"), call.optional("latent_query")
    key = call.tensor("key", "key_cache", "latent_cache")
    require(len(query.shape) in (3, 4) and len(key.shape) > 2, "the query or key has too few dimensions")
    (count, size), width = query.shape[-2:], element_size(key.dtype)
    if latent:  # the value is the key's latent part
        both = size + latent.shape[-1]
        require(
            latent.shape[:-1] == query.shape[:-1] and key.shape[-1] in (size, both), "the latents don't fit"
        )
        return _Heads(count, 1, both, latent.shape[-1], both * width)
    value, key_count = call.tensor("value", "value_cache"), _key_heads(call, key, size)
    value_size = size * value.numel // (key.numel or 1)
    shared = key_count == 1 and value_size < size and "value_cache" in call.arguments
    cached_size = size if shared else size + value_size
    return _Heads(count, key_count, size, value_size, cached_size * width)


@engine_formula("attention", one_type=True)
def attention(call: Call) -> Cost:
    """2·H·(D + Dv) for each pair of a query and a key that the mask leaves. Only the keys in use are read."""
    heads = _heads(call)
    if any(map(call.optional, ("key_cache", "pages", "used"))):
        return _from_step(call, heads)
    query, key, mask, step = call.tensor("query"), call.tensor("key"), _mask(call), call.context.step
    starts = call.optional("starts")
    require(
        len(query.shape) == len(key.shape) == (3 if starts else 4), "the query is not laid out in sequences"
    )
    count = starts.numel - 1 if starts else query.shape[0]
    queries, keys = (math.prod(tensor.shape[:-2]) for tensor in (query, key))
    if (
        starts
        and step
        and (count, queries, keys) == (step.prefill.count, step.prefill.tokens, step.prefill.tokens)
    ):
        squares = step.prefill.squares
        return _cost(
            call, heads, mask, [_extent(call, Requests(count, queries, keys, squares, squares), mask)]
        )
    if starts:
        sides = Side(queries, call.arguments.get("max_queries")), Side(keys, call.arguments.get("max_keys"))
        pairs = packed_pairs(call, count, *sides, mask.pairs)
    else:
        pairs = count * mask.pairs(queries // count, keys // count)
    return _cost(call, heads, mask, [_Extent(count, queries, keys, pairs)])


@engine_formula("attention", one_type=True)
def attention_backward(call: Call) -> Cost:
    """2·H·(3·D + 2·Dv) for each pair of a query and a key that the mask leaves. With equal head sizes that is
    2.5 times the forward."""
    query, key, value, gradient, sums = map(call.tensor, ("query", "key", "value", "grad_output", "sums"))
    return with_gradients(attention(call), query, key, value, gradient, sums)


@engine_formula("attention")
def quantised_attention(call: Call) -> Cost:
    """4·B·H·D for each pair of a query and a key that the mask leaves."""
    query, key, value, out = map(call.tensor, ("query", "key", "value", "out"))
    require(len(query.shape) == len(key.shape) == 4 and out.shape == query.shape, "the result doesn't fit")
    head_axis, length_axis = (1, 2) if call.integer("heads_first") else (2, 1)
    (batch, *_, size), queries, keys = query.shape, query.shape[length_axis], key.shape[length_axis]
    causal = call.integer("is_causal")
    return Cost(
        flops=4
        * batch
        * query.shape[head_axis]
        * size
        * visible_pairs(queries, keys, 0, -1, 0 if causal else -1),
        bytes=operand_bytes(call),
        params=f"B={batch},H={query.shape[head_axis]},Hkv={key.shape[head_axis]},Lq={queries},Lk={keys},"
        f"D={size},causal={causal},{short_name(query.dtype)},{short_name(value.dtype)},",
        dtype=query.dtype,
    )


@engine_formula("attention")
def decode_attention(call: Call) -> Cost:
    """2·H·(D + Dv) for each key that a request in decode sees. Only those are read from the cache."""
    return _from_step(call, _heads(call), only_decode=True)


@engine_formula("attention")
def attention_layer(call: Call) -> Cost:
    """2·H·(D + Dv) for each pair of a query and a key that the mask leaves. Only the keys in use are read."""
    kernels = [describe(kernel) for kernel in call.context.kernels]
    if kernels and not any(info.category in ("attention", "other") and not info.helper for info in kernels):
        raise NotRecorded("the kernels that it launches itself don't do the attention")
    query, key, value = call.tensor("query"), call.optional("key"), call.optional("value")
    if not (key and value and len(query.shape) == len(key.shape) == 3 and key.shape[2] == query.shape[2]):
        raise NotRecorded("its arguments don't show the heads of its keys")
    caches = [t for t in tensors_in([call.signature.fact(INSIDE)]) if t.dtype and len(t.shape) > 3]
    dtype = max(caches, key=lambda tensor: tensor.numel).dtype if caches else query.dtype
    if not caches:
        call.note(f"the cache's type was not recorded; taken as {dtype}, like the query's")
    (count, size), value_size = query.shape[1:], value.shape[-1]
    heads = _Heads(count, key.shape[1], size, value_size, (size + value_size) * element_size(dtype))
    return _from_step(call, heads, whole_step=True)
