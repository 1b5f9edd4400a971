"""What the allocator reserves in a run that uses streams.

Each stream has a pool of its own, which keeps the most that it ever held. A block that another stream was using
stays out of its pool until that stream has caught up.
"""

import numpy as np
import polars as pl

from pyprof.pretend.protocol import Run
from pyprof.pretend.tables.allocator import reserved_for
from pyprof.pretend.tables.overlap import rows_before_events

_LAUNCH_QUEUE = 1024  # The driver makes the host wait once about so many launches are pending.


def with_pools(run: Run, events: pl.DataFrame, timeline: pl.DataFrame) -> pl.DataFrame:
    """Gives each of the counted allocations its `action` and its pool's `stream`, and adds the deferred frees.

    `taken` is what an event takes from its pool.
    """
    is_free = pl.col("bytes") < 0
    events = events.with_columns(
        action=pl.when(is_free).then(pl.lit("free")).otherwise(pl.lit("alloc")),
        stream=pl.col("stream").first().over("block"),
        taken="bytes",
    )
    if not run.deferred:
        return events
    frees = events.with_row_index("order").filter(is_free).join(_completions(run, timeline), "block")
    frees = frees.filter(pl.col("completed") > pl.col("launches_before")).with_columns(bytes=-pl.col("bytes"))
    parts = [
        events.with_row_index("order"),
        frees.with_columns(action=pl.lit("defer"), taken="bytes"),
        frees.with_columns(action=pl.lit("complete"), launches_before="completed", order=0),
    ]
    merged = pl.concat(parts, how="diagonal_relaxed").sort("launches_before", "order", maintain_order=True)
    return merged.drop("order", "completed")


def _completions(run: Run, timeline: pl.DataFrame) -> pl.DataFrame:
    """For each deferred block, how many launches the host has made when its other streams are done with it."""
    blocks, records = zip(*run.deferred, strict=True)
    ends = timeline["end"].to_numpy()
    done = [ends[list(rows)].max(initial=0) for rows in rows_before_events(run, timeline, records)]
    held_back = pl.col("start").shift(_LAUNCH_QUEUE, fill_value=0)
    host = timeline.select(pl.max_horizontal("resumed", held_back).cum_max()).to_series()
    places = np.append(timeline["place"], timeline["place"][-1]) + 1
    completed = np.where(np.array(done) > 0, places[np.searchsorted(host, done)], 0)
    return pl.DataFrame({"block": blocks, "completed": completed}).group_by("block").max()


def pool_sizes(run: Run, events: pl.DataFrame, memory_bytes: int | None) -> pl.DataFrame:
    """Each `stream` with the `bytes` of its pool. It is empty for a run with one stream, whose peak says enough.

    Expandable segments leave no gaps. The allocator also closes them, by emptying its cache, when the GPU is full.
    """
    needed = events.group_by("stream", maintain_order=True).agg(bytes=pl.col("taken").cum_sum().max())
    if len(needed) < 2 and "defer" not in events["action"]:
        return needed.clear()
    if run.expands_segments:
        return needed
    pools = events.partition_by("stream", maintain_order=True)
    with_gaps = pl.Series([reserved_for(pool["block", "taken"].iter_rows()) for pool in pools])
    return needed if memory_bytes and with_gaps.sum() > memory_bytes else needed.with_columns(bytes=with_gaps)
