"""How long fused kernels take on a CPU, judged by the recording's own best ops.

An op that writes a large new tensor often spends most of its time on page faults, and which op does so varies with the
allocator's state. Fusing ends that, so these estimates start from ops that were spared it.
"""

import re

import polars as pl

from pyprof.analysis.findings.scope import Rows, Scope
from pyprof.analysis.rows import IS_BACKWARD
from pyprof.model.signature import Tensor, decode_ops
from pyprof.model.tables import map_distinct

CORE_BYTES_PER_NS = 20  # one core, mostly in its caches
LEAST_STREAMED_BYTES = 2**20  # a smaller op shows its overhead, not a rate
ALWAYS_FRESH_BYTES = 32 * 2**20  # glibc maps every allocation of this size anew
CHAIN_TRAFFIC = 0.25  # the share that a fused chain still moves: its inputs and its result
BEST_QUANTILE = 0.75  # ops this high in the order of rates are taken to have had no page faults
SOFTMAX_FLOPS = 24  # a score's maximum, exponential, sum and scaling
RECOMPUTING = 5 / 4  # fused attention's backward computes the scores again

_DURATION, _BYTES = pl.col("duration"), pl.col("bytes")
_IS_COSTLY = re.compile(
    "exp(?!and)|log(?!ical)|sin|cos|tan(h|_|$)|erf|sigmoid|(^|[gcs])elu|silu|mish|softplus|dropout"
).search


def chain_ns(scope: Scope, members: pl.DataFrame) -> pl.DataFrame:
    """For each `chain` of priced rows, its time when `fused`. `members` has their `index` in the scope."""
    rows = scope.rows.select(
        "signature", "duration", "bytes", "category", "dtype", costly=scope.where("op", _IS_COSTLY)
    )
    rows = rows[members["index"]].with_columns(members["chain"])
    reduces, costly = pl.col("category") == "reduction", pl.col("costly")
    large = rows.filter(~reduces, _BYTES >= LEAST_STREAMED_BYTES)
    rate = max(
        large.select((_BYTES / _DURATION.clip(1)).quantile(BEST_QUANTILE)).item() or 0, CORE_BYTES_PER_NS
    )
    best, width = pl.col("best"), pl.when(pl.col("dtype").is_in(["float16", "bfloat16"])).then(2).otherwise(4)
    moved = pl.when(~reduces).then(_BYTES)
    one_pass = pl.max_horizontal(moved.max(), moved.sum() * CHAIN_TRAFFIC) / rate
    fresh = pl.when(~reduces & (pl.col("tensor_bytes") >= ALWAYS_FRESH_BYTES)).then(best).min()
    # In an op that always faults, the arithmetic is what it takes beyond the cheapest such op.
    arithmetic = (best - pl.max_horizontal(_BYTES / rate, fresh)).clip(0).filter(costly).sum()
    return (
        rows.with_columns(
            best=_DURATION.min().over("signature", "bytes"), tensor_bytes=_largest(rows["signature"]) * width
        )
        .group_by("chain")
        .agg(fused=pl.max_horizontal(one_pass, fresh, best.min()) + arithmetic + best.filter(reduces).sum())
    )


def attention_ns(scope: Scope, products: Rows, softmaxes: Rows) -> int | None:
    """All products go as fast as the best of their size, with the softmax's arithmetic on top. None if unpriced."""
    flops = pl.col("flops").cast(pl.Float64)
    kinds = (
        scope.chosen(products)
        .group_by("signature", "flops", backward=IS_BACKWARD)
        .agg(_DURATION.median(), pl.len())
        .collect()
    )
    if not (kinds["flops"].fill_null(0) > 0).all():
        return None
    times = _DURATION.min().over("flops") * pl.col("len") * pl.when("backward").then(RECOMPUTING).otherwise(1)
    rate = kinds.select((flops / _DURATION.clip(1)).max()).item()
    scores = _largest(scope.chosen(softmaxes).select("signature").collect().to_series()).sum()
    return int(kinds.select(times.sum()).item() + scores * SOFTMAX_FLOPS / rate)


def first_pass_rate(scope: Scope, ops: Rows) -> float | None:
    """Bytes a nanosecond of the slowest kind of these ops that allocates nothing.

    Later passes over a tensor find it in a cache. Fusing ends those, and leaves the one that waits for memory.
    """
    rate = (_BYTES.sum() / _DURATION.sum()).alias("rate")
    in_place = scope.where("op", lambda op: op.endswith("_")) & (_BYTES > 0) & (_DURATION > 0)
    rows = scope.chosen(ops & in_place).select("op", "bytes", "duration").collect()
    if rows.is_empty():
        return None
    # A small op shows its overhead, which counts only in the rate of all together.
    kinds = rows.filter(_BYTES.mean() <= _BYTES).group_by("op").agg(rate)
    return float(min(rows.select(rate).item(), *kinds["rate"]))


def _largest(signatures: pl.Series) -> pl.Series:
    """The elements of each call's largest tensor."""

    def elements(signature: str | None) -> float:
        args = decode_ops(signature)[0].args if signature else None
        return float(max((arg.numel for arg in args or () if isinstance(arg, Tensor)), default=0))

    return map_distinct(signatures, elements, pl.Float64).fill_null(0)
