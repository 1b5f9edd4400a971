"""When each launch of a run with shapes only starts and ends, where the script uses streams and events.

A replay needs each row's duration, and here that depends on what runs beside the row. So the GPU is moved
along from one start or end to the next.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.schedule.graph import Edges
from pyprof.analysis.schedule.streams import Streams, named_waits
from pyprof.pretend.protocol import SYNC, UNKNOWN, Run, Sync
from pyprof.pretend.tables.launches import unpacked

_PENDING = -1.0
_NEAR = 4  # so many kernels, such as float8's scales, may stand between a collective and its product


class Waits(NamedTuple):
    """For some rows, the rows that must have ended first."""

    before_start: dict[int, list[int]]
    before_launch: dict[int, list[int]]


def syncs_of(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """The calls on streams and events, in order, each with how many of `rows` came `before` it."""
    syncs = unpacked(run.syncs, SYNC)
    kinds = pl.Series([kind.name.lower() for kind in Sync])
    return syncs.select(
        "launches_before",
        pl.col("stream", "record").cast(pl.Int64).replace(UNKNOWN, None),
        kind=kinds.gather(syncs["kind"]),
        before=pl.Series(np.searchsorted(rows["place"], syncs["launches_before"]), dtype=pl.Int64),
        correlation=pl.int_range(pl.len()),
    )


def _named_waits(rows: pl.DataFrame, syncs: pl.DataFrame) -> tuple[Streams, Edges, dict[int, set[int]]]:
    """As for a trace, with a row's number for its time. The host's waits are listed by their `correlation`."""
    streams = Streams(rows, ["stream"], np.arange(1, len(rows) + 1))
    return streams, *named_waits(streams, syncs.with_columns(start="before", end="correlation"))


def rows_before_events(run: Run, rows: pl.DataFrame, records: Sequence[int]) -> list[set[int]]:
    """For each of those records of an event, the rows whose end it marks."""
    syncs = syncs_of(run, rows)
    asked = range(len(syncs), len(syncs) + len(records))
    questions = pl.DataFrame({"kind": "event", "record": records, "correlation": asked, "before": len(rows)})
    _, _, blocking = _named_waits(rows, pl.concat([syncs, questions], how="diagonal_relaxed"))
    return [blocking[number] for number in asked]


def waits_of(run: Run, rows: pl.DataFrame) -> Waits:
    """No work runs across the end of a step, so that a step's time does not depend on its neighbours."""
    syncs = syncs_of(run, rows)
    streams, edges, blocking = _named_waits(rows, syncs)
    if rows["is_chunked"].any():
        edges = _beside_products(edges, rows, streams)
    before_start: dict[int, list[int]] = defaultdict(list)
    before_launch: dict[int, list[int]] = defaultdict(list)
    for source, target in zip(edges.source.tolist(), edges.target.tolist(), strict=True):
        before_start[target].append(source)
    launches_before = syncs["before"].to_list()
    for sync, awaited in blocking.items():
        before_launch[launches_before[sync]] += awaited
    for row in rows["waits"].arg_true():
        before_launch[row + 1].append(row)

    def last_of_each_stream(moment: int) -> list[int]:
        return [row for stream in ids for row in streams.around(stream, moment)[0]]

    ids = rows["stream"].unique().to_list()
    for moment in np.searchsorted(rows["place"], run.waits).tolist():
        before_launch[moment] += last_of_each_stream(moment)
    for moment in np.searchsorted(rows["place"], run.step_ends).tolist():
        earlier = last_of_each_stream(moment)
        for row in (row for stream in ids for row in streams.around(stream, moment)[1]):
            before_start[row] += earlier
    return Waits(dict(before_start), dict(before_launch))


def _beside_products(edges: Edges, rows: pl.DataFrame, streams: Streams) -> Edges:
    """Asynchronous tensor parallelism sends in chunks, beside the product that makes the data or uses it."""
    is_chunked, is_product = rows["is_chunked"].to_numpy(), rows["is_product"].to_numpy()
    gathers = rows["gathers"].to_numpy()
    following = np.full(len(rows), -1)
    following[streams.previous[streams.previous >= 0]] = np.flatnonzero(streams.previous >= 0)
    source, target = edges.source.copy(), edges.target.copy()
    scatters = is_chunked[target] & ~gathers[target] & is_product[source]
    source[scatters] = streams.previous[source[scatters]]
    for edge in np.flatnonzero(is_chunked[source] & gathers[source]):
        row = target[edge]
        for _ in range(_NEAR):
            if row >= 0 and not is_product[row]:
                row = following[row]
        if row >= 0 and is_product[row] and following[row] >= 0:
            target[edge] = following[row]
    return edges._replace(source=source, target=target).only(source >= 0)


def overlapped(rows: pl.DataFrame, waits: Waits) -> pl.DataFrame:
    """`rows` with when each was `launched`, its `start` and its `end`."""
    machine = _Machine(rows, waits)
    machine.run()
    times = {"launched": machine.launched, "start": machine.start, "end": machine.end}
    return rows.with_columns(**{name: np.round(each).astype(np.int64) for name, each in times.items()})


class _Machine:
    def __init__(self, rows: pl.DataFrame, waits: Waits) -> None:
        columns = ("stream", "duration", "host_ns", "compute", "sm_share")
        self._stream, self._duration, self._host_ns, self._compute, self._sm_share = (
            rows[name].to_list() for name in columns
        )
        self._waits = waits
        self.launched: list[float] = []
        self.start, self.end = [_PENDING] * len(rows), [_PENDING] * len(rows)
        self._now = 0.0
        self._queues: dict[int, deque[int]] = defaultdict(deque)  # by stream; a row leaves when it ends
        self._left: dict[int, float] = {}  # of each running row, as the time that it would take alone

    def run(self) -> None:
        self._launch()
        while self._queues:
            self._advance(self._start_rows())
            self._launch()

    def _launch(self) -> None:
        """The host goes on until it waits for a row that has not ended."""
        launched = self.launched
        for row in range(len(launched), len(self.end)):
            host = launched[-1] if launched else 0.0
            for awaited in self._waits.before_launch.get(row, ()):
                if self.end[awaited] == _PENDING:
                    return
                host = max(host, self.end[awaited])
            launched.append(host + self._host_ns[row])
            self._queues[self._stream[row]].append(row)

    def _start_rows(self) -> float:
        """Start all that can start now, and give the moment at which the next launch would let another."""
        next_launch = math.inf
        for queue in self._queues.values():
            row = queue[0]
            if row in self._left:
                continue
            if self.launched[row] > self._now:
                next_launch = min(next_launch, self.launched[row])
            elif _PENDING not in map(self.end.__getitem__, self._waits.before_start.get(row, ())):
                self.start[row], self._left[row] = self._now, self._duration[row]
        return next_launch

    def _advance(self, latest: float) -> None:
        kernels, taken = 0, 0.0
        for row in self._left:
            kernels += self._compute[row]
            taken = max(taken, self._sm_share[row])
        slowdown = kernels / (1 - taken)
        paces = [(row, left, slowdown if self._compute[row] else 1) for row, left in self._left.items()]
        before = self._now
        self._now = min([latest] + [before + left * pace for _, left, pace in paces])
        for row, left, pace in paces:
            if before + left * pace > self._now:
                self._left[row] = left - (self._now - before) / pace
                continue
            self.end[row] = self._now
            del self._left[row]
            queue = self._queues[self._stream[row]]
            queue.popleft()
            if not queue:
                del self._queues[self._stream[row]]
