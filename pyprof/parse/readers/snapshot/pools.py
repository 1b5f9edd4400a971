"""Adds to a snapshot's events what tells its unused memory apart: the pools, and the frees that were delayed."""

import polars as pl

_ACTION, _BYTES = pl.col("action"), pl.col("bytes")
_POOL = ("stream", "pool")
GROWTH = pl.when(_ACTION == "reserve").then(_BYTES).when(_ACTION == "release").then(-_BYTES).otherwise(0)


def with_pools(events: pl.DataFrame, segments: pl.DataFrame) -> pl.DataFrame:
    """Few versions of torch name the pool in an event, so it is that of the last state's segment at its address."""
    private = segments.drop_nulls(["pool", "address"])
    if private.is_empty() or events.is_empty():
        return events
    private = private.sort("address").select(
        first="address", length="bytes", its_stream="stream", its_pool="pool"
    )
    around = private[(private["first"].search_sorted(events["address"], "right").cast(pl.Int64) - 1).clip(0)]
    # An earlier segment at the same address was nearly always another stream's, as captures have their own.
    is_inside = (pl.col("address") - pl.col("first")).is_between(0, pl.col("length"), "left")
    is_inside &= pl.col("stream").eq_missing(pl.col("its_stream"))
    pool = pl.coalesce("pool", pl.when(is_inside).then("its_pool"))
    return events.hstack(around).with_columns(pool=pool).drop(around.columns)


def first_sizes(events: pl.DataFrame, segments: pl.DataFrame) -> pl.DataFrame:
    """A `reserve` event for each pool that is older than the history."""
    changes = pl.concat([segments.select(*_POOL, "bytes"), events.select(*_POOL, bytes=-GROWTH)])
    sizes = changes.group_by(_POOL, maintain_order=True).agg(_BYTES.sum()).filter(_BYTES > 0)
    return sizes.with_columns(action=pl.lit("reserve", events["action"].dtype), stack=pl.lit(0, pl.Int64))


def with_delays(events: pl.DataFrame, waiting: pl.DataFrame) -> pl.DataFrame:
    """Keeps one `free` for each block, with a `defer` and a `complete` where the block was not free at once.

    `waiting` has the blocks whose free is pending in the last state.
    """

    def named(action: str) -> pl.Expr:
        return pl.lit(action, events["action"].dtype).alias("action")

    is_free, is_end, address = _ACTION == "free", _ACTION == "complete", pl.col("address")
    if "free" not in events["action"] and not events.filter(is_end).is_empty() and waiting.is_empty():
        # Some files have no requests. A first completion's request may have fallen out of the history.
        events = events.filter(~(address.is_first_distinct() & is_end))
        return events.with_columns(pl.when(is_end).then(named("free")).otherwise("action").alias("action"))
    is_prompt = (is_free & is_end.shift(-1) & (address == address.shift(-1))).fill_null(False)
    events = events.with_columns(prompt=is_prompt).filter(~pl.col("prompt").shift(fill_value=False))
    events = events.with_row_index("order")
    ends = events.filter(is_free | is_end).with_columns(
        is_completed=is_end.shift(-1).over("address").fill_null(False),
        is_requested=is_free.shift().over("address").fill_null(False),
        is_waiting=address.is_last_distinct() & address.is_in(waiting["address"].implode()),
    )
    delayed = ends.filter(is_free, ~pl.col("prompt"), pl.col("is_completed") | pl.col("is_waiting"))
    # These were requested before the history begins.
    early = pl.concat(
        [
            ends.filter(is_end, ~pl.col("is_requested")).select(waiting.columns),
            waiting.filter(~address.is_in(ends["address"].implode())),
        ]
    )
    later = pl.concat([events, delayed.select(events.columns).with_columns(named("defer"))])
    later = later.sort("order", maintain_order=True).select(waiting.columns)
    return pl.concat([early.with_columns(named("defer"), time=pl.lit(None, pl.Int64)), later])
