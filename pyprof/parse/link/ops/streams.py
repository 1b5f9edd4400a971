"""Corrects times that the order of a stream proves wrong. One such record can outweigh a whole trace."""

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.large.windows import sorted_by
from pyprof.parse.link.ops.clocks import CLOCKS_APART_NS

_STREAM = ("pid", "device", "stream")
_JITTER_NS = 10_000  # timestamps on one stream can be out of order by this much
_SURELY_NS = 1_000_000  # no real overlap on one stream lasts this long
_RARE = 0.05  # where more of a stream's work overlaps, its id stands for several queues
_FEW = 2  # wrong records, which count as rare even on a short stream
_MENDED = "shortened GPU work that outlasted the next work of its stream: the profiler recorded a wrong time"


def with_possible_times(work: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
    """`work` is in order of start, and stays so.

    A dependent launch starts before the kernel in front of it ends, but does not end first. Only a graph's
    branches do that.
    """
    if not (work["end"] - work["end"].shift(-1) > _JITTER_NS).any():
        return work
    start, end = pl.col("start"), pl.col("end")
    queued = (
        work.select(*_STREAM, "start", "end", "launch_start", "replayed", "graph_id")
        .with_row_index()
        .filter(~pl.col("replayed"), pl.col("graph_id").is_null(), pl.col("stream").is_not_null())
    )
    overtaken = end - pl.min_horizontal(end.shift(-1), end.shift(-2)) > _JITTER_NS
    by_far = pl.coalesce(end - start.shift(-3) > _JITTER_NS, end - end.shift(-1) > _SURELY_NS, False)
    mended = []
    for stream in queued.partition_by(_STREAM):
        wrong = stream.with_columns(following=start.shift(-1)).filter(overtaken & by_far)
        if 0 < len(wrong) <= max(_FEW, _RARE * len(stream)):
            mended.append(_mended(wrong, stream))
    if not mended:
        return work
    changes = pl.concat(mended)
    warnings.add(_MENDED, len(changes))
    columns = (work[name].clone().scatter(changes["index"], changes[name]) for name in ("start", "end"))
    return sorted_by(work.with_columns(columns), "start")


def _mended(wrong: pl.DataFrame, stream: pl.DataFrame) -> pl.DataFrame:
    """End each wrong row when the next one starts. If it began long before its launch, correct its start instead."""
    ends = stream.select(previous="end").sort("previous")
    wrong = wrong.sort("end").join_asof(ends, left_on="end", right_on="previous", allow_exact_matches=False)
    early = (pl.col("launch_start") - pl.col("start") > CLOCKS_APART_NS).fill_null(False)
    earliest = pl.min_horizontal(pl.max_horizontal("launch_start", "previous"), "end")
    return wrong.select(
        "index",
        start=pl.when(early).then(earliest).otherwise("start"),
        end=pl.when(early).then("end").otherwise("following"),
    )
