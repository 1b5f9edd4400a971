"""Takes the waiting out of kernels that start before the one in front of them on their stream has ended.

Programmatic dependent launch, from Hopper on, starts such a kernel early. It then waits for the other's results.
"""

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.large.windows import sorted_by

_STREAM = ("pid", "device", "stream")
# Of a GPU's summed time. Less overlap is only the kernels' own set-up, and the times stay as other tools show them.
_NOTABLE_SHARE = 0.02
_RARE = 0.05  # where more of a stream's overlapping kernels end first, they are a graph's branches
_MENDED = (
    "kernels that began early and waited for the one before them (dependent launches) count from its end"
)


def without_early_starts(work: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
    """`work` has `start` and `end`. It is in order of start, and stays so."""
    if not (work["end"] > work["start"].shift(-1)).any():
        return work
    start, end, free = pl.col("start"), pl.col("end"), pl.col("free")
    is_queued = (pl.col("kind") == "kernel") & pl.col("stream").is_not_null()
    overlaps = (is_queued & (start < free)).fill_null(False)
    ends_first = overlaps & (end < free)
    keeps_order = ends_first.sum().over(_STREAM) <= _RARE * overlaps.sum().over(_STREAM)
    waiting = pl.when(overlaps & ~ends_first & keeps_order).then(free - start).otherwise(0)
    is_notable = pl.col("waiting").sum() >= _NOTABLE_SHARE * (end - start).sum()
    waited = (
        work.lazy()
        .with_columns(free=pl.when(is_queued).then(end).cum_max().forward_fill().shift().over(_STREAM))
        .with_columns(waiting=waiting)
        .select(pl.col("waiting") * is_notable.over("pid", "device"))
        .collect()
        .to_series()
    )
    if not (count := int((waited > 0).sum())):
        return work
    warnings.add(_MENDED, count)
    return sorted_by(work.with_columns(start + waited), "start")
