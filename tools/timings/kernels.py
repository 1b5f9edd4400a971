"""The tables of single kernels. Each row becomes the op that a script would call, priced as any other op is."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.signature import Signature, Tensor, encode_ops
from pyprof.model.tables import WORK, Capture, conform
from pyprof.prof.hardware.calibration import demand_of
from pyprof.prof.hardware.demands import demand_table, demands_of
from pyprof.prof.pricing import price
from timings.source import Source, device_named, fold_of, harness, terms_of

Row = dict[str, Any]

WEIGHT = 600  # in a fit, of all of a GPU's timings of one kind
_LESSER_WEIGHT = 60  # of the float32 ops, whose times include the launch, and of experts, whose kernels vary
_EVERY = 4  # The float32 ops lie close together, so a fit needs only every fourth.
_FLOAT8, _FLOAT4 = "float8_e4m3fn", "float4_e2m1fn_x2"
_DTYPES = {"bfloat16": "bfloat16", "fp8": _FLOAT8, "fp8_block": _FLOAT8, "nvfp4": _FLOAT4}
_PRODUCT_KINDS = {"bfloat16": "16-bit products", "fp8": "8-bit products", "nvfp4": "4-bit products"}
# The smallest of these take 55 to 290 us, against 5 us for other 8-bit products, so they time the host.
HOST_BOUND = "8-bit products in blocks"
UNEVEN_EXPERTS = "experts, routed unevenly over GPUs"


def _op(name: str, *args: Any, **kwargs: Any) -> Signature:
    return Signature(f"aten::{name}", args, tuple(kwargs.items()))


def _operands(dtype: str, rows: int, columns: int, inner: int, *groups: int) -> tuple[Tensor, ...]:
    """The two matrices, and their scales if they have any. Sixteen 4-bit numbers share a scale."""
    packed = inner // 2 if dtype == _FLOAT4 else inner
    matrices = Tensor((rows, packed), dtype), Tensor((*groups, packed, columns), dtype)
    if dtype == _FLOAT4:
        return (
            *matrices,
            Tensor((rows, inner // 16), _FLOAT8),
            Tensor((*groups, columns, inner // 16), _FLOAT8),
        )
    if dtype == _FLOAT8:
        return *matrices, Tensor((rows, 1), "float32"), Tensor((*groups, 1, columns), "float32")
    return matrices


def _product(row: Row) -> list[Signature]:
    operands = _operands(_DTYPES[row["dtype"]], row["m"], row["n"], row["k"])
    if row["dtype"] == "bfloat16":
        return [_op("mm", *operands)]
    return [_op("_scaled_mm", *operands, None, None, "bfloat16")]


def _attention(row: Row) -> list[Signature]:
    queries, keys, window = row["isl"], row["isl"] + row["step"], row["window_size"]
    if window and queries == 1:  # a cache keeps only its window
        keys, window = min(keys, window), 0
    batch, size, cached = row["batch_size"], row["head_dim"], _DTYPES[row["kv_cache_dtype"]]
    query = Tensor((batch, queries, row["num_heads"], size), "bfloat16")
    key = Tensor((batch, keys, row["num_key_value_heads"], size), cached)
    masked = None, None, queries, keys, 0.0, queries > 1, False
    return [_op("_flash_attention_forward", query, key, key, *masked, window_size_left=(window or 0) - 1)]


def _experts(row: Row) -> list[Signature]:
    """One GPU's part of the layer if routing is even: a gated product up, its activation, and a product down."""
    experts, dtype = row["num_experts"] // row["moe_ep_size"], _DTYPES[row["moe_dtype"]]
    rows = max(row["num_tokens"] * row["topk"] // row["moe_ep_size"], 1)
    hidden, width = row["hidden_size"], row["inter_size"] // row["moe_tp_size"]
    name, offsets = (
        "_grouped_mm" if dtype == "bfloat16" else "_scaled_grouped_mm",
        Tensor((experts,), "int32"),
    )
    between = Tensor((rows, width), "bfloat16")
    return [
        _op(name, *_operands(dtype, rows, 2 * width, hidden, experts), offsets),
        _op("mul", between, between),
        _op(name, *_operands(dtype, rows, hidden, width, experts), offsets),
        _op("sum", Tensor((max(rows // row["topk"], 1), row["topk"], hidden), "bfloat16"), (1,)),
    ]


def _priced_demands(rows: pl.DataFrame, ops_of: Callable[[Row], list[Signature]]) -> pl.DataFrame:
    calls = [(place, op) for place, row in enumerate(rows.iter_rows(named=True)) for op in ops_of(row)]
    numbers = list(range(len(calls)))
    columns = {
        "kind": ["kernel"] * len(calls),
        "kernel": [op.op.removeprefix("aten::") for _, op in calls],
        "ops": [encode_ops([op]) for _, op in calls],
        "calls": [[number] for number in numbers],
        "start": numbers,
        "launch_start": numbers,
        "duration": [0] * len(calls),
        "matched": [False] * len(calls),
    }
    demands, places = demands_of(price(Capture("table", "shapes", conform(columns, WORK))).work)
    assert not places.has_nulls()
    demands = demands.with_columns(portable=0.0)  # the engine picks the best attention kernel for each GPU
    return demands[places].with_columns(measurement=pl.Series([place for place, _ in calls]), count=1)


def _sources(
    corpus: Path, name: str, kind: pl.Expr, ops_of: Callable[[Row], list[Signature]]
) -> Iterator[Source]:
    """Rows without a `kind` have no equivalent op."""
    file = f"runs/{name}.tsv.gz"
    table = pl.read_csv(corpus / file, separator="\t", infer_schema_length=None)
    sizes = table.select(pl.selectors.integer().fill_null(0))
    table = table.with_columns(
        file=pl.lit(file),
        kind=kind,
        ns=pl.col("us") * 1e3,
        fold=pl.Series([fold_of(*row) for row in sizes.rows()]),
    ).drop_nulls("kind")
    is_fitted = ~pl.col("kind").is_in([HOST_BOUND, UNEVEN_EXPERTS])
    table = table.with_columns(
        weight=is_fitted
        * pl.when(pl.col("kind") == "experts").then(_LESSER_WEIGHT).otherwise(WEIGHT)
        / pl.len().over("device", "kind")
    )
    for (gpu,), rows in table.group_by("device", maintain_order=True):
        device = device_named(gpu)
        yield Source(device, rows, terms_of(_priced_demands(rows, ops_of), device, sustained=False))


def _with_passes(source: Source, **sizes: pl.Expr) -> Source:
    """Adds kernels that ran within the timed call. Each takes a constant's passes over so many bytes."""
    passes = source.rows.select(**{name: size / source.device.gb_per_s for name, size in sizes.items()})
    terms = [harness(name, passes[name].to_numpy()) for name in sizes]
    return Source(source.device, source.rows, [*source.terms, *terms])


def products(corpus: Path) -> Iterator[Source]:
    """The engine that timed the narrow products first quantises their 16-bit input."""
    dtype, size = pl.col("dtype"), 2 * pl.col("m") * pl.col("k")
    for source in _sources(
        corpus, "products", dtype.replace_strict(_PRODUCT_KINDS, default=HOST_BOUND), _product
    ):
        yield _with_passes(
            source, float8_passes=size * (dtype == "fp8"), float4_passes=size * (dtype == "nvfp4")
        )


def attention(corpus: Path) -> Iterator[Source]:
    """The engine first writes the new keys and values to its cache, and quantises the queries if that has 8 bits."""
    head = 2 * pl.col("batch_size") * pl.col("isl") * pl.col("head_dim")
    cached = 2 * head * pl.col("num_key_value_heads")
    quantised = head * pl.col("num_heads") * (pl.col("kv_cache_dtype") == "fp8")
    for name in ("prefill", "decode"):
        for source in _sources(corpus, f"{name}-attention", pl.lit(f"{name} attention"), _attention):
            yield _with_passes(source, cache_passes=cached, query_passes=quantised)


def experts(corpus: Path) -> Iterator[Source]:
    """Where experts are spread over GPUs and routed unevenly, the table doesn't give the timed GPU's load."""
    is_known = (pl.col("moe_ep_size") == 1) | (pl.col("distribution") == "balanced")
    kind = pl.when(is_known).then(pl.lit("experts")).otherwise(pl.lit(UNEVEN_EXPERTS))
    yield from _sources(
        corpus, "experts", pl.when(pl.col("moe_dtype").is_in(list(_DTYPES))).then(kind), _experts
    )


def float32_ops(corpus: Path) -> Iterator[Source]:
    file = "op-latencies.tsv.gz"
    table = pl.read_csv(corpus / file, separator="\t").sample(fraction=1 / _EVERY, seed=0)
    form = pl.when(pl.col("op").is_in(["linear", "bmm", "ln", "softmax"])).then("op").otherwise(pl.lit("map"))
    is_product = pl.col("op").is_in(["linear", "bmm"])
    table = table.with_columns(
        file=pl.lit(file),
        kind=pl.when(is_product)
        .then(pl.lit("float32 products"))
        .when(form == "map")
        .then(pl.lit("float32 element-wise ops"))
        .otherwise(pl.lit("float32 norms")),
        ns=pl.col("measured_us") * 1e3,
        weight=_LESSER_WEIGHT / pl.len().over("device", form),
        fold=pl.Series([fold_of(sizes) for sizes in table["sizes"]]),
    )
    for (gpu,), rows in table.group_by("device", maintain_order=True):
        calls = rows.select("op", pl.col("sizes").str.split("x").cast(pl.List(pl.Int64))).rows()
        demands = demand_table([demand_of(op, "float32", tuple(sizes)) for op, sizes in calls])
        demands, device = demands.with_columns(measurement=pl.int_range(pl.len()), count=1), device_named(gpu)
        # Two CUDA events add the host's time, which is longer for a call of cuBLAS.
        timer = harness("timer_us", np.full(len(rows), 1e3))
        linear_timer = harness("linear_timer_us", rows.select(is_product * 1e3).to_numpy()[:, 0])
        yield Source(device, rows, [*terms_of(demands, device, sustained=False), timer, linear_timer])
