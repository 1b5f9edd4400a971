"""Caps a timeline. Its most telling stretches keep every bar; elsewhere, short neighbours are merged."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from pyprof.analysis.explore.lanes import Lanes
from pyprof.analysis.schedule.spans import Spans, Times

MOST_DETAIL = 100_000  # kernels, copies or ops, over all the ranks of a page
_DETAIL_PER_STRETCH = 25  # the more detail a rank may keep, the shorter its merged bars
_FEWEST_STRETCHES = 400  # a merged bar then spans a few pixels of the whole view at most
_BARS_PER_ROW = 8  # a kernel comes with a launch, a gap and so on, but seldom with more bars than this


def thinned(lanes: Lanes, most: int) -> Lanes:
    """Keeps full detail for `most` pieces of work. The result can be thinned again, with a lower limit."""
    bars = lanes.bars
    is_work = pl.col("lane").is_in([place for place, lane in enumerate(lanes.lanes) if lane.kind == "work"])
    starts = np.sort(bars.select(pl.col("start").filter(is_work))["start"].to_numpy())
    if bars.height > _BARS_PER_ROW * len(starts):  # mostly the host's calls, then
        starts = np.sort(bars["start"].to_numpy())[::_BARS_PER_ROW]
    detailed = list(_affordable(lanes.detailed, starts, most))
    if detailed == lanes.detailed:
        return lanes
    whole = Spans.covering([start for start, _ in detailed], [end for _, end in detailed])
    start, end = bars["start"].to_numpy(), bars["end"].to_numpy()
    width = (lanes.end - lanes.start) // max(most // _DETAIL_PER_STRETCH, _FEWEST_STRETCHES) + 1
    stays = (whole.within(start, start + 1) > 0) | (end - start >= width)
    lane, stretch = bars["lane"].to_numpy(), (start - lanes.start) // width
    begins = np.r_[True, (lane[1:] != lane[:-1]) | (stretch[1:] != stretch[:-1]) | stays[1:] | stays[:-1]]
    merged = _merged(bars.with_columns(run=np.cumsum(begins)))
    return _without_unused_labels(replace(lanes, bars=merged, detailed=detailed))


def _without_unused_labels(lanes: Lanes) -> Lanes:
    of = lanes.bars["of"].to_numpy().copy()
    used, places = np.unique(-1 - of[of < 0], return_inverse=True)
    of[of < 0] = -1 - places
    return replace(lanes, bars=lanes.bars.with_columns(of=of), labels=[lanes.labels[place] for place in used])


def _affordable(stretches: list[tuple[int, int]], starts: Times, most: int) -> Iterator[tuple[int, int]]:
    for start, end in stretches:
        first, last = np.searchsorted(starts, [start, end]).tolist()
        if last - first > most:
            if most > 0:
                yield start, int(starts[first + most])
            return
        most -= last - first
        yield start, end


def _merged(bars: pl.DataFrame) -> pl.DataFrame:
    """A merged bar is named after whatever took most of its time."""
    sums = (pl.col("lane").first(), pl.col("start").min(), pl.col("end").max(), pl.col("count", "busy").sum())
    return (
        bars.lazy()
        .group_by("run", "of", maintain_order=True)
        .agg(*sums, pl.col("queued").first())
        .group_by("run", maintain_order=True)
        .agg(*sums, pl.col("queued").first(), pl.col("of").get(pl.col("busy").arg_max()))
        .with_columns(queued=pl.when(pl.col("count") == 1).then("queued"))
        .select(bars.drop("run").columns)
        .collect()
    )
