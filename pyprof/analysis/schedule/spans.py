"""Sets of time, as sorted intervals that don't overlap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from pyprof.model.large.piles import is_long
from pyprof.model.large.windows import array_put_away, gathered, table_by_windows, windows

Times = NDArray[np.int64]
_FOREVER = np.iinfo(np.int64)


@dataclass(frozen=True)
class Spans:
    start: Times
    end: Times

    @staticmethod
    def covering(starts: ArrayLike, ends: ArrayLike) -> "Spans":
        """The union of any intervals."""
        start, end = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        lasting = end > start
        if not lasting.all():
            start, end = array_put_away(start[lasting]), array_put_away(end[lasting])
        if not len(start):
            return Spans(start, end)
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            start, end = gathered(start, order), gathered(end, order)
        reach = np.maximum.accumulate(end)
        breaks = start[1:] > reach[:-1]
        return Spans(array_put_away(start[np.r_[True, breaks]]), array_put_away(reach[np.r_[breaks, True]]))

    @cached_property
    def _lengths_before(self) -> Times:
        lengths = np.zeros(len(self.start) + 1, np.int64)
        np.subtract(self.end, self.start, out=lengths[1:])
        return array_put_away(np.cumsum(lengths, out=lengths))

    @property
    def total(self) -> int:
        return sum(int((self.end[window] - self.start[window]).sum()) for window in windows(len(self.start)))

    def _before(self, times: Times) -> Times:
        begun = np.searchsorted(self.start, times, "right")
        still_to_run = np.maximum(self.end[begun - 1] - times, 0)
        return np.where(begun > 0, self._lengths_before[begun] - still_to_run, 0)

    def within(self, start: Times, end: Times) -> Times:
        """How much of this set lies in each interval; nothing in one that runs backwards."""
        if not len(self.start):
            return np.zeros(len(start), np.int64)
        return np.maximum(self._before(end) - self._before(start), 0)

    def overlap(self, other: "Spans") -> int:
        few, many = (self, other) if len(self.start) < len(other.start) else (other, self)
        return int(many.within(few.start, few.end).sum())

    def __and__(self, other: "Spans") -> "Spans":
        if len(self.start) > len(other.start):
            return other & self
        if not is_long(len(other.start)):
            return self._inside(other)

        def in_window(window: slice) -> pl.DataFrame:
            theirs = Spans(other.start[window], other.end[window])
            near = slice(
                np.searchsorted(self.end, theirs.start[0]), np.searchsorted(self.start, theirs.end[-1])
            )
            both = Spans(self.start[near], self.end[near])._inside(theirs)
            return pl.DataFrame({"start": both.start, "end": both.end})

        start, end = table_by_windows(len(other.start), in_window)
        return Spans(start.to_numpy(), end.to_numpy())

    def _inside(self, other: "Spans") -> "Spans":
        first = np.searchsorted(other.end, self.start, "right")
        counts = np.maximum(np.searchsorted(other.start, self.end, "left") - first, 0)
        mine = np.repeat(np.arange(len(counts)), counts)
        theirs = np.arange(len(mine)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return Spans(
            np.maximum(self.start[mine], other.start[theirs]), np.minimum(self.end[mine], other.end[theirs])
        )

    def __or__(self, other: "Spans") -> "Spans":
        return Spans.covering(np.r_[self.start, other.start], np.r_[self.end, other.end])

    def __sub__(self, other: "Spans") -> "Spans":
        if not len(other.start):
            return self
        return self & Spans(np.r_[_FOREVER.min, other.end], np.r_[other.start, _FOREVER.max])
