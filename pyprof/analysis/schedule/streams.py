"""The edges between rows of work: order on a stream, and waits for events."""

from bisect import bisect_right
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from pyprof.analysis.rows import END
from pyprof.analysis.schedule.graph import NEVER, Edges, Link
from pyprof.analysis.schedule.spans import Times

MOST_STREAMS = 64  # the busiest ones are searched for what an unnamed wait may have been for
MOST_AWAITED = 4  # of those, the rows that ended last are kept; the others had time to spare


class Streams:
    """`issued` is when each row was launched, or for want of that when it started, from the graph's origin."""

    def __init__(self, rows: pl.DataFrame, queue: list[str], issued: Times) -> None:
        grouped = rows.select(queue).with_row_index().group_by(queue, maintain_order=True).agg("index")
        self.members = [part.to_numpy().astype(np.int64) for part in grouped["index"]]
        self.number = np.zeros(len(rows), np.int64)
        self.previous = np.full(len(rows), -1)
        self.issued = issued.copy()
        self._by_id: dict[int | None, list[int]] = {}
        for number, (rows_of, name) in enumerate(zip(self.members, grouped[queue[-1]], strict=True)):
            self.number[rows_of], self.previous[rows_of[1:]] = number, rows_of[:-1]
            self.issued[rows_of] = np.maximum.accumulate(issued[rows_of])
            self._by_id.setdefault(name, []).append(number)
        self._issued_on = [self.issued[rows_of] for rows_of in self.members]

    def last_issued(self, moments: Times) -> Iterator[Times]:
        """For each stream, its last row issued by each moment, or -1."""
        for number in sorted(range(len(self.members)), key=lambda each: -len(self.members[each]))[
            :MOST_STREAMS
        ]:
            yield np.r_[-1, self.members[number]][np.searchsorted(self._issued_on[number], moments, "right")]

    def latest(self, rows: set[int]) -> set[int]:
        """The last of those rows on each stream. Waiting for it is waiting for the ones before it too."""
        return set({self.number[row]: row for row in sorted(rows)}.values())

    def around(self, stream: int, moment: int) -> tuple[set[int], set[int]]:
        """On the stream with that id, the last row issued by a moment and the first after it."""
        before, after = set(), set()
        for number in self._by_id.get(stream, ()):
            place, rows_of = bisect_right(self._issued_on[number], moment), self.members[number]
            before.update(rows_of[max(place - 1, 0) : place].tolist())
            after.update(rows_of[place : place + 1].tolist())
        return before, after


def named_waits(streams: Streams, syncs: pl.DataFrame) -> tuple[Edges, dict[int, set[int]]]:
    """What the trace says each wait was for: edges between rows, and by its end the rows of each blocking call."""
    pairs: list[tuple[int, int]] = []
    blocking: dict[int, set[int]] = {}
    recorded: dict[int, set[int]] = {}
    # What a stream has waited for since its last row counts as done by whatever is recorded on it next.
    awaited: dict[int, tuple[set[int], set[int]]] = {}

    def outstanding(stream: int, moment: int) -> set[int]:
        last, _ = streams.around(stream, moment)
        since, rows = awaited.get(stream, (last, set()))
        return last | rows if since == last else last

    named = syncs.filter(pl.col("stream").is_not_null() | pl.col("record").is_not_null())
    for kind, start, end, call, stream, record in named.select(
        "kind", "start", "end", "correlation", "stream", "record"
    ).iter_rows():
        if kind == "record" and stream is not None:
            recorded[call] = outstanding(stream, start)
        elif kind == "stream" and stream is not None:
            blocking[end] = outstanding(stream, start)
        elif kind == "event" and record in recorded:
            blocking[end] = recorded[record]
        elif kind == "wait" and stream is not None and record in recorded:
            last, following = streams.around(stream, start)
            awaited[stream] = last, streams.latest(outstanding(stream, start) | recorded[record])
            pairs += [(source, target) for source in recorded[record] - last for target in following]
    return Edges.between(pairs, Link.EVENT), blocking


def unnamed_waits(
    streams: Streams, syncs: pl.DataFrame, rows: pl.DataFrame, origin: int, possible: Callable[[Edges], Edges]
) -> Edges:
    """A wait whose streams weren't recorded is taken to hold its thread's next launch behind all other streams.

    `possible` leaves the edges that the recorded times allow.
    """
    waits = syncs.filter(pl.col("kind") == "wait", pl.col("stream").is_null()).select("tid", "start")
    edges = Edges.of([], [], Link.EVENT)
    if waits.height and len(streams.members) > 1:
        launches = rows.select("tid", start=pl.col("launch_start") - origin).with_row_index().drop_nulls()
        held = waits.sort("start").join_asof(
            launches.sort("start", maintain_order=True),
            on="start",
            by="tid",
            strategy="forward",
            check_sortedness=False,
        )
        held = held.drop_nulls("index").unique("index", keep="last", maintain_order=True)
        target = held["index"].to_numpy().astype(np.int64)
        end = rows.select(END).to_series().to_numpy()
        for source in streams.last_issued(held["start"].to_numpy()):
            elsewhere = streams.number[source] != streams.number[target]
            more = possible(Edges.of(np.where(elsewhere, source, -1), target, Link.EVENT, inferred=True))
            edges = _without_earliest(Edges.joined(edges, more), end)
    return edges


def _without_earliest(edges: Edges, end: Times) -> Edges:
    """Of a target with too many edges, drops the one whose source ended first."""
    crowded = np.flatnonzero(np.bincount(edges.target)[edges.target] > MOST_AWAITED)
    targets, ends = edges.target[crowded], end[edges.source[crowded]]
    earliest, dropped = np.full(len(end), -NEVER), np.full(len(end), -1)
    np.minimum.at(earliest, targets, ends)
    is_earliest = ends == earliest[targets]
    dropped[targets[is_earliest]] = crowded[is_earliest]
    return edges.only(dropped[edges.target] != np.arange(len(edges.target)))


def last_to_end(work_end: Times, after: Times, until: Times) -> Times:
    """The row that ended last in each interval, or -1."""
    order = np.r_[-1, np.argsort(work_end, kind="stable")]
    ends = np.r_[NEVER, work_end[order[1:]]]
    place = np.searchsorted(ends, until, "right") - 1
    return np.where(ends[place] > after, order[place], -1)
