"""The memory of a run with shapes only."""

import numpy as np
import polars as pl

from pyprof.model.signature import decode_ops
from pyprof.model.tables import ALLOCATIONS, conform, map_distinct
from pyprof.pretend.protocol import ALLOCATION, UNKNOWN, Run
from pyprof.pretend.tables.launches import unpacked
from pyprof.pretend.tables.pools import pool_sizes
from pyprof.pretend.tables.rows import PID, places_of

_BLOCK = 512  # the allocator rounds every request up to this


def counted_allocations(run: Run) -> pl.DataFrame:
    """Those on the GPU, of the whole run, with their rounded `bytes` and the sum that is then `allocated`."""
    events = unpacked(run.allocations, ALLOCATION)
    if run.uses_gpu:
        events = events.filter(pl.col("on_gpu") == 1)
    rounded = (pl.col("bytes").abs() + _BLOCK - 1) // _BLOCK * _BLOCK * pl.col("bytes").sign()
    return events.with_columns(bytes=rounded, allocated=rounded.cum_sum())


def allocations_table(
    run: Run, events: pl.DataFrame, rows: pl.DataFrame, began: int, memory_bytes: int | None
) -> pl.DataFrame:
    """The blocks that are alive at the peak, or during the shown launches, `rows`, which start at `began`.

    `events` are what `with_pools` gives. Those before and after the launches are put just outside them.
    """
    first, end = rows["place"][0], rows["place"][-1] + 1
    if events.is_empty():
        return conform({}, ALLOCATIONS)
    pools = pool_sizes(run, events, memory_bytes)
    moments = events["launches_before"].to_numpy()
    since, until = np.searchsorted(moments, [first, end + 1]).tolist()
    peak = events["allocated"].arg_max()
    made = pl.col("index").min().over("block")
    freed = pl.col("index").filter(pl.col("bytes") < 0).first().over("block").fill_null(len(events))
    events = events.with_row_index().filter(
        ((made <= peak) & (peak < freed)) | ((made < until) & (since <= freed))
    )

    def name_of(op: int) -> str | None:
        return None if op == UNKNOWN else decode_ops(run.ops[op])[0].op

    host = np.append(min(began, rows["launched"][0]), rows["resumed"])
    start = host[np.searchsorted(rows["place"], events["launches_before"])]
    outside = (events["launches_before"] > end).cast(pl.Int64) - (events["launches_before"] < first).cast(
        pl.Int64
    )
    table = events.select(
        "action",
        stream=pl.when(not pools.is_empty()).then("stream"),
        start=outside + start,
        address="block",
        bytes=pl.col("bytes").abs(),
        allocated=(pl.col("bytes") * pl.col("action").is_in(["alloc", "free"])).cum_sum(),
        op=map_distinct(events["op"], name_of, pl.String),
    )
    places = places_of(run, events["site"].replace(UNKNOWN, None)).drop("layer", "module_class")
    table = table.hstack(places)
    if len(pools):
        reserved = pools.with_columns(action=pl.lit("reserve"), start=table["start"][0], allocated=0)
        table = pl.concat([reserved, table], how="diagonal_relaxed")
        table = table.with_columns(reserved=pools["bytes"].sum())
    return conform(table.with_columns(pid=PID, tid=0, device=0), ALLOCATIONS)
