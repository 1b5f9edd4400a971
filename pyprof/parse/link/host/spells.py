"""Finds what the host did in the long gaps between its launches, or between its ops on a CPU.

A *spell* is a part of such a gap in which one range was the innermost.
"""

import heapq
import re

import numpy as np
import polars as pl

from pyprof.model.large.windows import by_windows, parts_by, sorted_by
from pyprof.model.tables import SHORTEST_GAP_NS, SPELLS, TEXT, conform, rows_at
from pyprof.parse.arrays import Ints
from pyprof.parse.dialects.decoding import is_marker
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.scopes.attribution import Attributor
from pyprof.parse.link.scopes.placing import placed

# These bound the cost on a long trace; the longest gaps and ranges are kept.
MOST_GAPS, MOST_RANGES_TRIED, MOST_RANGES = 10_000, 300_000, 20_000
_LONGEST_NAME = 200  # characters; a range can be named by a whole repr
_ADDRESS = re.compile(r" (of \w+ object )?at 0x[0-9a-f]+")


def spells_of(host: HostRanges, attributor: Attributor, rows: pl.DataFrame) -> pl.DataFrame:
    """Make the SPELLS table. Each moment is named after the open range that began last on a launching thread."""
    on_cpu = pl.col("kind") == "cpu"
    start = pl.when(on_cpu).then("start").otherwise("launch_start")
    end = pl.when(on_cpu).then(pl.col("start") + pl.col("duration")).otherwise("launch_end")
    acts = by_windows(rows, lambda window: window.select("pid", "tid", start=start, end=end).drop_nulls())
    parts = [_in_process(host, own) for _, own in parts_by(acts, "pid")]
    if not parts:
        return conform({}, SPELLS)
    spells = placed(pl.concat(parts), SPELLS, attributor, rows)
    run = pl.struct(pl.exclude("start", "end", "name"), name=pl.coalesce("op", "name")).rle_id()
    run += (pl.col("start") != pl.col("end").shift()).fill_null(False).cum_sum()
    first_of_run, last_of_run = (run.ne_missing(run.shift(offset)) for offset in (1, -1))
    return spells.filter(first_of_run).with_columns(spells.filter(last_of_run)["end"])


def _in_process(host: HostRanges, acts: pl.DataFrame) -> pl.DataFrame:
    threads = host.thread_of(acts.select("pid", "tid").unique())
    thread, start, end, label = host.longest(threads, MOST_RANGES_TRIED)
    acts = sorted_by(acts.select("start", "end"), "start")
    reach, begins = acts["end"].cum_max().to_numpy(), acts["start"].to_numpy()
    opens, closes = np.r_[start.min(initial=begins[0]), reach], np.r_[begins, end.max(initial=reach[-1])]
    long = np.flatnonzero(closes - opens >= SHORTEST_GAP_NS)
    long = long[_longest((closes - opens)[long], MOST_GAPS)]
    opens, closes = opens[long], closes[long]

    in_a_gap = np.flatnonzero(np.searchsorted(closes, start, "right") < np.searchsorted(opens, end))
    kept = in_a_gap[_longest((end - start)[in_a_gap], MOST_RANGES)]
    cuts = np.unique(np.r_[opens, closes, start[kept], end[kept]])
    pieces = np.flatnonzero(np.searchsorted(opens, cuts, "right") > np.searchsorted(closes, cuts, "right"))
    innermost = _latest_open(start[kept], end[kept], cuts[pieces])
    pieces, ranges = pieces[innermost >= 0], kept[innermost[innermost >= 0]]
    names = {number: _name(host, number) for number in np.unique(label[ranges]).tolist()}
    return rows_at(host.threads, thread[ranges]).with_columns(
        start=cuts[pieces],
        end=cuts[pieces + 1],
        name=pl.Series(list(map(names.get, label[ranges].tolist())), dtype=TEXT),
    )


def _name(host: HostRanges, number: int) -> str | None:
    label = host.labels[number]
    if label.step or label.note:
        return None
    if label.ours or label.from_pyprof or is_marker(host.texts[number].name):
        return label.node or label.name or label.path
    return label.node or _ADDRESS.sub("", host.texts[number].name).rpartition("-packages/")[2][:_LONGEST_NAME]


def _longest(lengths: Ints, most: int) -> Ints:
    """The positions of the `most` greatest lengths, in ascending order."""
    return np.sort(np.argsort(-lengths, kind="stable")[:most])


def _latest_open(start: Ints, end: Ints, moments: Ints) -> Ints:
    """For each of the sorted moments, the open range that began last, or -1."""
    waiting = sorted(zip(start.tolist(), end.tolist(), range(len(start)), strict=True), reverse=True)
    opened: list[tuple[int, int, int]] = []
    found = []
    for moment in moments.tolist():
        while waiting and waiting[-1][0] <= moment:
            began, ends, number = waiting.pop()
            heapq.heappush(opened, (-began, ends, -number))
        while opened and opened[0][1] <= moment:
            heapq.heappop(opened)
        found.append(-opened[0][2] if opened else -1)
    return np.array(found, np.int64)
