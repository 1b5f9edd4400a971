"""A rank's replay, reduced to how its collectives depend on each other. Its size doesn't grow with the kernels.

Everything here is a *shift*: a time in the replay less the same time in the recording. So no clocks are compared. A
collective ends as much later as its last arrival is later, and each rank says how its arrivals follow from the ends of
earlier collectives.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.analysis.measures import collective_matching as matching
from pyprof.analysis.process import ProcessKey
from pyprof.analysis.schedule.graph import Graph
from pyprof.analysis.schedule.spans import Times
from pyprof.analysis.what_if.change import Change

ORIGIN = -1
# To keep outlines small, a moment depends on at most this many earlier collectives: those with the least slack.
MOST_SOURCES = 8
_RANKS_AT_ONCE = 64  # so many outlines are in memory together


class Ports(NamedTuple):
    """A rank's collectives, in the order of its graph's rows. Each is a *port*, where it meets other ranks."""

    places: list[tuple[matching.SequenceKey, int]]  # each one's sequence, and its position there
    duration: Times


class Marks(NamedTuple):
    """Moments at which a replay is timed. Each is the moment at which the last of some tasks ends."""

    tasks: Times  # those of all marks, one mark after another
    firsts: Times  # where each mark's tasks begin

    @staticmethod
    def of(marks: Sequence[Sequence[int]]) -> "Marks":
        firsts = np.cumsum([0, *map(len, marks)])[:-1]
        return Marks(np.array([task for mark in marks for task in mark], np.int64), firsts)

    def latest(self, ends: Times) -> Times:
        return np.maximum.reduceat(ends[self.tasks], self.firsts)

    def each(self) -> list[Times]:
        return np.split(self.tasks, self.firsts)[1:]


class Outline(NamedTuple):
    """Each entry says: the `target` is shifted by at least the `source`'s shift plus `extra`.

    A source is a port's end, or the origin. The targets are the arrivals at the ports, and after those the marks.
    """

    target: NDArray[np.int32]
    source: NDArray[np.int32]
    extra: Times
    transfer: NDArray[np.float32]  # the share of its transfer time that each port keeps

    @staticmethod
    def without_ports(mark_shifts: Times) -> "Outline":
        numbers = np.arange(len(mark_shifts), dtype=np.int32)
        return Outline(numbers, np.full_like(numbers, ORIGIN), mark_shifts, np.ones(0, np.float32))


def outline_of(graph: Graph, change: Change, port_tasks: Times, marks: Marks) -> Outline:
    variation = change.on(graph)
    # For each task: its distance from the end of each source, as a shared table and an offset.
    port_end = [*graph.end[port_tasks].tolist(), 0]
    distances: list[_Distances | None] = [None] * len(graph.end)
    for task in np.flatnonzero(graph.binding < 0).tolist():
        distances[task] = {ORIGIN: 0}, int(graph.end[task])
    arrivals: dict[int, _Distances | None] = dict.fromkeys(port_tasks.tolist())
    for port, task in enumerate(arrivals):
        distances[task] = {port: 0}, 0
    for before, task, least in zip(
        *(column.tolist() for column in graph.edges_under(variation)), strict=True
    ):
        table, offset = distances[before] or _NO_WAY
        if task in arrivals:
            arrivals[task] = _furthest(arrivals[task], (table, offset + least), port_end)
        else:
            distances[task] = _furthest(distances[task], (table, offset + least), port_end)

    recorded = (graph.end - graph.duration + variation.duration)[port_tasks].tolist()
    targets = list(arrivals.values())
    for mark in marks.each():
        merged = None
        for task in mark.tolist():
            merged = _furthest(merged, distances[task] or _NO_WAY, port_end)
        targets.append(merged)
        recorded.append(int(graph.end[mark].max()))
    entries = [
        (number, source, port_end[source] + distance + offset - recorded[number])
        for number, (table, offset) in enumerate(target or _NO_WAY for target in targets)
        for source, distance in table.items()
    ]
    target, source, extra = np.array(entries, np.int64).reshape(-1, 3).T
    transfer = change.work_in(graph)[port_tasks].astype(np.float32)
    return Outline(target.astype(np.int32), source.astype(np.int32), extra.copy(), transfer)


_Distances = tuple[dict[int, int], int]
_NO_WAY: _Distances = {}, 0


def _furthest(one: _Distances | None, other: _Distances, port_end: list[int]) -> _Distances:
    if one is None:
        return other
    (ours, our_offset), (theirs, their_offset) = one, other
    if ours is theirs:
        return ours, max(our_offset, their_offset)
    lead = their_offset - our_offset
    longer = {key: far + lead for key, far in theirs.items() if key not in ours or far + lead > ours[key]}
    if not longer:
        return one
    merged = ours | longer
    while len(merged) > MOST_SOURCES:
        del merged[min(merged.keys() - {ORIGIN}, key=lambda port: port_end[port] + merged[port])]
    return merged, our_offset


class Meetings:
    """Which ports of different ranks are one collective. With `begun_together`, late starts are no slack."""

    def __init__(
        self,
        ports: Iterable[tuple[ProcessKey, Ports]],
        sequences: matching.Sequences,
        begun_together: bool = False,
    ) -> None:
        shared = {
            (member.key, key): ((key, group), sequence, late if begun_together else 0)
            for key, groups in sequences.items()
            for group, sequence in enumerate(groups)
            if sequence.is_matched
            for member, late in zip(sequence.members, sequence.late_starts(), strict=True)
        }
        numbers: dict[object, int] = {}
        self._of_ports: dict[ProcessKey, Times] = {}  # three rows: the meeting, the waiting and the transfer
        for rank, own in ports:
            entries = []
            for (key, position), lasted in zip(own.places, own.duration.tolist(), strict=True):
                name, sequence, late = shared.get((rank, key), ((rank, key), None, 0))
                transfer = int(sequence.shortest[position]) if sequence else lasted
                number = numbers.setdefault((name, position), len(numbers))
                waited = lasted - transfer - (late if position == 0 else 0)
                entries.append((number, waited, transfer))
            self._of_ports[rank] = np.array(entries, np.int64).reshape(-1, 3).T
        self._count = len(numbers)

    def shifts(
        self, ranks: Collection[ProcessKey], outline_for: Callable[[ProcessKey], Outline]
    ) -> Iterator[tuple[ProcessKey, Times, Times]]:
        """Each rank, with the shift of each port's end and of each mark. Ranks not given hold nobody up."""
        ends = self._ends(list(ranks), outline_for)
        for rank in ranks:
            outline, own = outline_for(rank), ends[np.append(self._of_ports[rank][0], ORIGIN)]
            targets = np.full(outline.target.max(initial=-1) + 1, np.iinfo(np.int64).min)
            np.maximum.at(targets, outline.target, own[outline.source] + outline.extra)
            yield rank, own[:-1], targets[len(own) - 1 :]

    def _needs_of(self, rank: ProcessKey, outline: Outline) -> Times:
        """The outline's entries for the rank's arrivals, with meetings in place of its ports."""
        meeting, waited, transfer = self._of_ports[rank]
        meeting = np.append(meeting, ORIGIN)
        arriving = outline.target < len(meeting) - 1
        port, source, extra = (column[arriving] for column in outline[:3])
        faster = (transfer * (1 - outline.transfer.astype(float))).round().astype(np.int64)
        return np.column_stack([meeting[port], meeting[source], extra - waited[port] - faster[port]])

    def _ends(self, ranks: list[ProcessKey], outline_for: Callable[[ProcessKey], Outline]) -> Times:
        """The shift of each meeting's end, and last of the origin."""
        entries = pl.DataFrame(schema=dict.fromkeys(("target", "source", "extra"), pl.Int64))
        for first in range(0, len(ranks), _RANKS_AT_ONCE):
            more = [self._needs_of(rank, outline_for(rank)) for rank in ranks[first : first + _RANKS_AT_ONCE]]
            entries = entries.vstack(pl.DataFrame(np.concatenate(more), entries.schema, orient="row"))
            entries = entries.group_by("target", "source").max()
        needs: dict[int, dict[int, int]] = {}
        for target, source, extra in entries.iter_rows():
            needs.setdefault(target, {})[source] = extra
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError:  # ranks leave a collective at different times, so inferred edges can cross
            order = sorted(needs)
        ends = [0] * (self._count + 1)
        for target in order:
            ends[target] = max(
                (ends[source] + extra for source, extra in needs.get(target, {}).items()), default=0
            )
        return np.array(ends, np.int64)
