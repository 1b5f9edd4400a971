"""Which ranges are open at which moments, by sorting and searching. Ranges may overlap without nesting.

A call counts as inside the ranges that are open at its midpoint, so times here are doubled. A range
includes both its bounds, unless another of its track starts just as it ends: then that moment is the next one's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from pyprof.model.large.windows import array_put_away, gathered
from pyprof.model.threads import map_side_by_side, shared_property
from pyprof.parse.arrays import Flags, Ints, changes, first_of_each, mix

_SEARCHED_AT_ONCE = 16_384


def _by_thread(thread: Ints) -> Iterator[tuple[int, slice]]:
    starts = np.flatnonzero(changes(thread)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(thread)], strict=False):
        yield int(thread[start]), slice(start, stop)


def _places(ordered: Ints, values: Ints, side: Literal["left", "right"] = "left") -> Ints:
    """A quicker `np.searchsorted` for nearly sorted values. Each block searches a part that fits the CPU's cache."""
    places = np.empty(len(values), np.int32)
    for first in range(0, len(values), _SEARCHED_AT_ONCE):
        block = values[first : first + _SEARCHED_AT_ONCE]
        low, high = np.searchsorted(ordered, np.array([block.min(), block.max()]), side)
        places[first : first + len(block)] = low + np.searchsorted(ordered[low:high], block, side)
    return places


def thread_order(thread: Ints, time: Ints, rows: Ints | None = None) -> Ints:
    """A stable sort of these rows, or of all, by thread and time. It is quick on the nearly sorted rows of a trace."""
    thread = thread if rows is None else thread[rows]
    thread = thread.astype(np.int16) if thread.max(initial=0) < 2**15 else thread  # 16 bits get a radix sort
    order = np.argsort(thread, kind="stable")
    thread, order = thread[order], order if rows is None else rows[order]
    for _, own in _by_thread(thread):
        times = time[order[own]]
        if (times[1:] < times[:-1]).any():
            order[own] = order[own][np.argsort(times, kind="stable")]
    return order


@dataclass(frozen=True)
class Points:
    """Moments on threads, sorted by thread and then by time. Times are doubled, so that midpoints are whole."""

    thread: Ints
    moment: Ints

    def __len__(self) -> int:
        return len(self.thread)

    def subset(self, index: Ints | slice) -> "Points":
        return Points(self.thread[index], self.moment[index])


class Track:
    """Ranges of one kind, sorted by thread and start, the outer one first."""

    def __init__(self, thread: Ints, start: Ints, end: Ints, label: Ints, counter: Ints, rows: Ints) -> None:
        order = thread_order(thread, start, rows)
        self.thread, self.start = gathered(thread, order), gathered(start, order)
        tied = ~changes(self.thread, self.start)
        if tied.any():
            involved = np.flatnonzero(tied | np.append(tied[1:], False))
            ties = order[involved]
            order[involved] = ties[np.lexsort((-end[ties], start[ties], thread[ties]))]
        self.end, self.label, self.counter = (gathered(column, order) for column in (end, label, counter))

    def __len__(self) -> int:
        return len(self.thread)

    def subset(self, keep: Flags) -> "Track":
        return Track(self.thread, self.start, self.end, self.label, self.counter, np.flatnonzero(keep))

    @shared_property
    def _reach(self) -> Ints:
        """The latest end of each range and those before it on its thread."""
        reach = np.empty_like(self.end)
        for _, rows in self._threads:
            np.maximum.accumulate(self.end[rows], out=reach[rows])
        return array_put_away(reach)

    @shared_property
    def _threads(self) -> list[tuple[int, slice]]:
        return list(_by_thread(self.thread))

    @shared_property
    def depth(self) -> Ints:
        """How many ranges were open as each one started."""
        depth = np.empty(len(self), np.int32)

        def fill(rows: slice) -> None:
            start, end = self.start[rows], self.end[rows]
            over = end + (end <= start)  # an instant is still open for a range that starts with it
            over.sort(kind="stable")  # the quickest on what is nearly sorted
            depth[rows] = np.arange(len(start), dtype=np.int32)
            depth[rows] -= _places(over, start, "right")

        each_thread = map_side_by_side if len(self) > _SEARCHED_AT_ONCE else map
        list(each_thread(fill, [rows for _, rows in self._threads]))
        return array_put_away(depth)

    def levels(self, first: int = 0, upwards: bool = False) -> Iterator[Ints]:
        """The ranges at each depth from `first` on, or from the deepest to `first`."""
        depths = range(first, self.depth.max(initial=0) + 1)
        return (np.flatnonzero(self.depth == depth) for depth in (reversed(depths) if upwards else depths))

    @shared_property
    def parent(self) -> Ints:
        """The range directly around each one, or -1. Like `is_inside` and `contains`, it needs ranges that nest."""
        parent = np.full(len(self), -1, np.int32)
        for outer, inner in pairwise(self.levels()):
            parent[inner] = outer[_places(outer, inner) - 1]
        return array_put_away(parent)

    def is_inside(self, flagged: Flags) -> Flags:
        inside = np.zeros(len(self), bool)
        for level in self.levels(1):
            inside[level] = inside[self.parent[level]] | flagged[self.parent[level]]
        return inside

    def contains(self, flagged: Flags) -> Flags:
        contains = np.zeros(len(self), bool)
        for level in self.levels(1, upwards=True):
            contains[self.parent[level[contains[level] | flagged[level]]]] = True
        return contains

    def pairs(self, points: Points) -> tuple[Ints, Ints]:
        """Pair each point with every range around it. The pairs are sorted by point, with the outermost range
        first.
        """
        holding, first, stop = self._runs(points)
        counts = stop - first
        point = _counting_from(first, counts)
        order = np.argsort(point, kind="stable")
        return point[order], np.repeat(holding, counts)[order]

    def innermost(self, points: Points) -> Ints:
        """For each point, the range around it that started last, or -1."""
        point, enclosing = self.pairs(points)
        innermost = np.full(len(points), -1)
        innermost[point] = enclosing  # of repeated indices the last one stays
        return innermost

    def stacks(self, points: Points) -> tuple[list[list[int]], Ints]:
        """The distinct stacks of labels around the points, outermost first, and each point's number in them.

        Deep stacks cost nothing here: each range adds a hash to the run of points that it holds.
        """
        if not len(self):
            return [[]], np.zeros(len(points), np.int64)
        holding, first, stop = self._runs(points)
        weights = mix(self.label[holding], self.depth[holding])
        steps = np.zeros(len(points) + 1, np.uint64)
        np.add.at(steps, first, weights)
        np.subtract.at(steps, stop, weights)
        examples, numbers = first_of_each(np.cumsum(steps[:-1]))
        example, enclosing = self.pairs(points.subset(examples))
        labels = self.label[enclosing].tolist()
        bounds = np.searchsorted(example, np.arange(len(examples) + 1)).tolist()
        return [labels[begin:end] for begin, end in pairwise(bounds)], numbers

    def last_before(self, points: Points) -> Ints:
        """The position of the last range, in this track's order, that starts before each point."""
        last = np.zeros(len(points), np.int64)
        for thread, rows in self._threads:
            asked = points.thread == thread
            last[asked] = rows.start + np.searchsorted(self.start[rows], (points.moment[asked] + 1) >> 1) - 1
        return last

    def starts(self, index: Ints) -> Points:
        """The first moments of some of these ranges, which must be given in order."""
        return Points(self.thread[index], 2 * self.start[index] + (self.end[index] > self.start[index]))

    def _runs(self, points: Points) -> tuple[Ints, Ints, Ints]:
        """The ranges that contain points. For each, also its first point and the one after its last."""
        parts = [(np.zeros(0, np.int64),) * 3]
        for thread, rows in self._threads:
            begin, end = np.searchsorted(points.thread, np.array([thread, thread + 1], points.thread.dtype))
            if end > begin:
                ranges = self.start[rows], self.end[rows], self._reach[rows]
                holding, first, stop = _runs_in_thread(*ranges, points.moment[begin:end])
                parts.append((holding + rows.start, first + begin, stop + begin))
        holding, first, stop = map(np.concatenate, zip(*parts, strict=True))
        return holding, first, stop


def _runs_in_thread(start: Ints, end: Ints, reach: Ints, moments: Ints) -> tuple[Ints, Ints, Ints]:
    """`Track._runs` for one thread. It searches from the moments, since most ranges contain none."""
    earlier, later = moments >> 1, (moments + 1) >> 1
    # A range's first moment is the first one after its start. So each moment tries only the ranges that began
    # since the moment before, and skips those that have all ended.
    begun = _places(start, earlier, "right")
    untried = np.maximum(np.r_[0, begun[:-1]], _places(reach, later))
    counts = np.maximum(begun - untried, 0)
    holding, first = _counting_from(untried, counts), np.repeat(np.arange(len(moments)), counts)
    lasts = end[holding] >= later[first]
    holding, first = holding[lasts], first[lasts]
    closing = 2 * end[holding]
    stop = _places(moments, closing, "right")

    at_end = np.flatnonzero(moments[stop - 1] == closing)
    if not len(at_end):
        return holding, first, stop
    ends = end[holding[at_end]]
    following = start[np.minimum(np.searchsorted(start, ends), len(start) - 1)]
    ceded = at_end[(following == ends) & (ends > start[holding[at_end]])]
    stop[ceded] = np.searchsorted(moments, closing[ceded])
    holds = stop > first
    return holding[holds], first[holds], stop[holds]


def _counting_from(firsts: Ints, counts: Ints) -> Ints:
    """Concatenate `range(first, first + count)` for each first and count."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts - firsts, counts)
