"""Finds what an inference engine's attention op doesn't record: its step, and its layer's sliding window."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from pyprof.model.engine_steps import parse_step, step_among
from pyprof.model.signature import Tensor, decode_ops
from pyprof.model.tables import TEXT, decode_list, map_distinct
from pyprof.prof.formulas.engines.attention import FAMILIES, UNKNOWN_WINDOW
from pyprof.prof.formulas.engines.forms import family_of, listed_under
from pyprof.prof.model_config import ModelConfig

# Sorted by time, equal layers are each within a few percent of the next. A jump by this factor parts two kinds.
_UNLIKE_LAYERS = 1.2
_FEWEST_FULL_LAYERS = 2  # One slow layer alone may have met a cold cache, or another kernel.


class Serving(NamedTuple):
    cells: pl.DataFrame  # for each row of attention, its `step_range` and `window`; null elsewhere
    model: ModelConfig | None
    doubts: list[str]


def _attention_depth(cell: str | None) -> int | None:
    return next((depth for depth, op in enumerate(decode_ops(cell)) if family_of(op.op) in FAMILIES), None)


def _op_and_query(cell: str | None) -> str:
    """A key that is equal for all layers of a step, unless the backend has separate calls for prefill and decode."""
    op = decode_ops(cell)[_attention_depth(cell) or 0]
    return repr((op.op, [value.shape for value in op.args or () if isinstance(value, Tensor)][:1]))


def _step_range(cell: str | None) -> str | None:
    ranges = decode_list(cell)
    step = step_among(ranges)
    return next(text for text in ranges if parse_step(text) == step) if step else None


def serving_of(work: pl.DataFrame, model: ModelConfig | None) -> Serving:
    named = work["ops"].unique().cast(pl.String)
    attending = [
        cell
        for cell in named.filter(named.str.contains_any(listed_under(*FAMILIES)))
        if _attention_depth(cell) is not None
    ]
    cells = pl.DataFrame(
        {"step_range": work["ops"].clear(work.height), "window": work["step"].clear(work.height)}
    )
    if not attending:
        return Serving(cells, model, [])
    rows = work.select("ops", "ranges", "calls", "pid", "step", "duration").with_row_index("row")
    rows = rows.filter(pl.col("ops").is_in(attending))
    rows = rows.with_columns(
        step_range=map_distinct(rows["ranges"], _step_range),
        query=map_distinct(rows["ops"], _op_and_query),
        call=pl.col("calls").list.get(
            pl.lit(map_distinct(rows["ops"], _attention_depth, pl.Int32)), null_on_oob=True
        ),
    )
    step = ("pid", "step", "step_range")
    calls = (
        rows.group_by(*step, "call", maintain_order=True)
        .agg("row", pl.col("duration").sum(), pl.col("query").first())
        .with_columns(layer=pl.int_range(pl.len()).over(step), layers=pl.len().over(step))
    )
    calls, doubts = _with_windows(calls, model)
    found = calls.select("row", "step_range", "window").explode("row", empty_as_null=False)
    places = work.select("step").with_row_index("row")
    cells = places.join(found, "row", "left", maintain_order="left").select(
        pl.col("step_range").cast(TEXT), "window"
    )
    return Serving(cells, model and replace(model, shards=_shards(model, attending)), doubts)


def _with_windows(calls: pl.DataFrame, model: ModelConfig | None) -> tuple[pl.DataFrame, list[str]]:
    """No op records its layer, so a step's nth call is taken as the nth layer's, if the counts agree."""
    if model is None or not model.windows:
        return _with_quick_layers_unknown(calls), []
    windows = [UNKNOWN_WINDOW if window is None else window for window in model.windows]
    layers = len(windows)
    by_layer = pl.col("layer").replace_strict(dict(enumerate(windows)), default=None, return_dtype=pl.Int64)
    if len(set(windows)) == 1:  # A pipeline stage or a cut-off step then needs no counting.
        return calls.with_columns(window=pl.lit(windows[0], pl.Int64)), []
    fits = pl.col("layers") == layers
    misfits = calls.filter(pl.col("step_range").is_not_null(), ~fits)["layers"]
    doubts = [
        f"--config has {layers} attention layers, but a step has {count} such calls, so their windows are unknown"
        for count in misfits.head(1)
    ]
    return calls.with_columns(window=pl.when(fits).then(by_layer).otherwise(UNKNOWN_WINDOW)), doubts


def _with_quick_layers_unknown(calls: pl.DataFrame) -> pl.DataFrame:
    """Mark the window as unknown in layers that are clearly quicker than others with the same queries."""
    alike = ("layers", "query")
    layers = (
        calls.filter(pl.col("step_range").is_not_null())
        .group_by(*alike, "layer")
        .agg(pl.col("duration").mean())
        .sort("duration")
    )
    time = pl.col("duration")
    slower = time.cum_count(reverse=True) - 1
    is_below_gap = (time.shift(-1) > _UNLIKE_LAYERS * time) & (slower >= _FEWEST_FULL_LAYERS)
    quick = layers.filter((time <= time.filter(is_below_gap).max()).over(alike))
    unknown = quick.select(*alike, "layer", window=pl.lit(UNKNOWN_WINDOW, pl.Int64))
    return calls.join(unknown, [*alike, "layer"], "left", maintain_order="left")


def _shards(model: ModelConfig, attending: list[str]) -> int | None:
    """The tensor-parallel size: the model's heads divided by those of the query, which is the first argument."""
    ops = (op for cell in attending for op in decode_ops(cell) if family_of(op.op) == "attention_layer")
    queries = (op.args[0] for op in ops if op.args)
    heads = {query.shape[1] for query in queries if isinstance(query, Tensor) and len(query.shape) == 3}
    count = heads.pop() if len(heads) == 1 else 0
    return model.heads // count if model.heads and count and model.heads % count == 0 else None
