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
    runs = pl.Series("run", np.cumsum(begins) - 1, pl.Int32)
    merged = _merged(bars, runs)
    return replace(lanes, bars=merged, parts=_parts(lanes, runs, merged), detailed=detailed)


def with_merged_bars_named(lanes: Lanes, site_names: pl.Series) -> Lanes:
    """Gives each merged bar the name that took most of its time, and then drops the labels that no bar has.

    One name can be spread over many sites or labels, so the costliest of those may have another name.
    """
    label_names = pl.Series([label.name or label.style for label in reversed(lanes.labels)], dtype=pl.String)
    names = (
        pl.concat([site_names, label_names]).rank("dense").to_numpy()
    )  # a negative `of` counts from the end
    main = (
        lanes.parts.with_columns(name=names[lanes.parts["of"].to_numpy()])
        .group_by("bar", "name")
        .agg(pl.col("busy").sum(), pl.col("of").get(pl.col("busy").arg_max()))
        .sort("busy", "name", descending=True)
        .unique("bar", keep="first")
    )
    of = lanes.bars["of"].to_numpy().copy()
    of[main["bar"].to_numpy()] = main["of"].to_numpy()
    used, places = np.unique(-1 - of[of < 0], return_inverse=True)
    of[of < 0] = -1 - places
    labels = [lanes.labels[place] for place in used]
    return replace(lanes, bars=lanes.bars.with_columns(of=of), labels=labels, parts=lanes.parts.clear())


def _affordable(stretches: list[tuple[int, int]], starts: Times, most: int) -> Iterator[tuple[int, int]]:
    for start, end in stretches:
        first, last = np.searchsorted(starts, [start, end]).tolist()
        if last - first > most:
            if most > 0:
                yield start, int(starts[first + most])
            return
        most -= last - first
        yield start, end


def _merged(bars: pl.DataFrame, runs: pl.Series) -> pl.DataFrame:
    return (
        bars.lazy()
        .group_by(pl.lit(runs), maintain_order=True)
        .agg(
            pl.col("lane", "of", "queued").first(),
            pl.col("start").min(),
            pl.col("end").max(),
            pl.col("count", "busy").sum(),
        )
        .with_columns(queued=pl.when(pl.col("count") == 1).then("queued"))
        .select(bars.columns)
        .collect()
    )


def _parts(lanes: Lanes, runs: pl.Series, merged: pl.DataFrame) -> pl.DataFrame:
    """The parts of the bars that were merged before are carried over, so that merging twice loses nothing."""
    is_new = (lanes.bars["count"] == 1) & (merged["count"].gather(runs) > 1)
    new = lanes.bars.select(bar=runs, of="of", busy="busy").filter(is_new)
    old = lanes.parts.with_columns(bar=runs.gather(lanes.parts["bar"]))
    return pl.concat([new, old]).group_by("bar", "of", maintain_order=True).agg(pl.col("busy").sum())
