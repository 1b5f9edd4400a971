"""All ranges of the host's threads, with their decoded labels.

Each part of the linker asks for a *track*: the ranges of the one kind that it needs, such as ops or modules.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.large.windows import array_by_windows, with_columns
from pyprof.parse.arrays import Flags, Ints
from pyprof.parse.dialects.decoding import decode_texts
from pyprof.parse.dialects.labels import Label
from pyprof.parse.events import Events, RangeText
from pyprof.parse.link.nesting import Points, Track, thread_order

MAX_DEPTH = 500  # of ranges of one kind; only ranges that were never closed pile up like this


class HostRanges:
    def __init__(self, events: Events) -> None:
        self.texts = events.texts
        self.labels = decode_texts(events.texts, events.warnings)
        self.forward_thread_of_label = np.array([text.forward_thread for text in events.texts], np.int32)
        self._warnings = events.warnings
        tables = (events.ranges, events.calls)
        threads = pl.concat(table.select("pid", "tid")[_thread_changes(table)] for table in tables)
        self.threads = threads.unique().sort("pid", "tid")
        self.pid_of_thread = self.threads["pid"].to_numpy()
        ranges = self._without_leaks(events.ranges)
        ends = [table["end"].max() for table in (ranges, events.calls, events.work)] + [ranges["start"].max()]
        last = max((end for end in ends if isinstance(end, int)), default=0)
        self._thread = array_by_windows(len(ranges), lambda window: self.thread_of(ranges[window]))
        for name, filling in (("end", last), ("counter", -1)):
            if ranges[name].has_nulls():
                ranges = with_columns(ranges, pl.col(name).fill_null(filling))
        self._start = ranges["start"].to_numpy()
        self._end = ranges["end"].to_numpy()
        self._label = ranges["text"].to_numpy()
        self._counter = ranges["counter"].to_numpy()

    def thread_of(self, table: pl.DataFrame) -> Ints:
        """Each row's thread number, or -1 for a thread that has no ranges and no calls."""
        numbered = self.threads.with_columns(thread=pl.int_range(pl.len(), dtype=pl.Int32))
        firsts = _thread_changes(table)
        runs = table.select("pid", "tid")[firsts].join(
            numbered, ["pid", "tid"], "left", maintain_order="left"
        )
        return np.repeat(runs["thread"].fill_null(-1).to_numpy(), np.diff(firsts, append=len(table)))

    def points(self, spans: pl.DataFrame) -> tuple[Points, Ints]:
        """The midpoint of each row, or its start if the table has no `end`, sorted; and the row of each point."""
        end = spans.get_column("end", default=spans["start"])
        thread, moment = self.thread_of(spans), (spans["start"] + end).to_numpy()
        order = thread_order(thread, moment)
        return Points(thread[order], moment[order]), order

    def longest(self, threads: Ints, most: int) -> tuple[Ints, Ints, Ints, Ints]:
        """The thread, start, end and label of the longest named ranges on these threads, about `most` of them."""
        start, end, count = self._start, self._end, len(self._start)
        sample = slice(None, None, max(count // most, 1))
        shortest = np.quantile(end[sample] - start[sample], 1 - most / count) if count > most else 0
        rows = self._rows(lambda window: end[window] - start[window] > shortest)
        is_named = np.array([bool(text.name) for text in self.texts], bool)  # unlike those that we add
        rows = rows[np.isin(self._thread[rows], threads) & is_named[self._label[rows]]]
        return self._thread[rows], self._start[rows], self._end[rows], self._label[rows]

    def _rows(self, are_wanted: Callable[[slice], Flags]) -> Ints:
        return array_by_windows(
            len(self._label), lambda window: window.start + np.flatnonzero(are_wanted(window))
        )

    def per_label(self, question: Callable[[Label], object], dtype: Any = bool) -> NDArray[Any]:
        return np.array(list(map(question, self.labels)), dtype)

    def numbered(self, name_of: Callable[[Label], object]) -> Ints:
        """A number for each label, which is equal for labels with equal results of `name_of`."""
        known: dict[object, int] = {}
        return self.per_label(lambda label: known.setdefault(name_of(label), len(known)), np.int32)

    def track(self, belongs: Callable[[Label], object], counts_rows: bool = False) -> Track:
        """The ranges whose label `belongs`. With `counts_rows`, their counters are the rows that `relabel` takes."""
        counter = np.arange(len(self._label)) if counts_rows else self._counter
        wanted: Flags = np.fromiter(map(bool, map(belongs, self.labels)), bool, len(self.labels))
        rows = self._rows(lambda window: wanted[self._label[window]]) if wanted.any() else np.zeros(0, int)
        track = Track(self._thread, self._start, self._end, self._label, counter, rows)
        too_deep = track.depth >= MAX_DEPTH
        if too_deep.any():
            self._warnings.add(
                f"ignored a range nested more than the limit of {MAX_DEPTH} deep", too_deep.sum()
            )
            return track.subset(~too_deep)
        return track

    def new_labels(self, labels: Iterable[Label], like: Ints | None = None) -> Ints:
        """Add labels and return their numbers. With `like`, each keeps the recorded text of that existing label."""
        first = len(self.labels)
        self.labels.extend(labels)
        texts = (
            [RangeText("")] * (len(self.labels) - first) if like is None else [self.texts[n] for n in like]
        )
        self.texts.extend(texts)
        threads = np.array([text.forward_thread for text in texts], np.int32)
        self.forward_thread_of_label = np.append(self.forward_thread_of_label, threads)
        return np.arange(first, len(self.labels), dtype=self._label.dtype)

    def relabel(self, rows: Ints, labels: Ints) -> None:
        self._label = self._label.copy()
        self._label[rows] = labels

    def add(self, thread: Ints, start: Ints, end: Ints, label: Ints) -> None:
        self._thread, self._label = np.append(self._thread, thread), np.append(self._label, label)
        self._start, self._end = np.append(self._start, start), np.append(self._end, end)
        self._counter = np.append(self._counter, np.full(len(label), -1))

    def drop_before(self, moment: int) -> None:
        keep = self._end > moment
        self._thread, self._label, self._counter = self._thread[keep], self._label[keep], self._counter[keep]
        self._start, self._end = np.maximum(self._start[keep], moment), self._end[keep]

    def _without_leaks(self, ranges: pl.DataFrame) -> pl.DataFrame:
        """Drop the ranges that PyProf left open after an exception, as they would enclose all later work."""
        from_pyprof = self.per_label(lambda label: label.from_pyprof)
        if not from_pyprof.any():
            return ranges
        at_exit = pl.col("end") == pl.col("end").max().over("pid")
        closed_by_profiler = at_exit & (at_exit.sum().over("pid") > 1)
        never_closed = ranges.select(pl.col("end").is_null() | closed_by_profiler).to_series().to_numpy()
        leaked = never_closed & from_pyprof[ranges["text"].to_numpy()]
        self._warnings.add("ignored a PyProf marker that was never closed", leaked.sum())
        return ranges.filter(~leaked)


def _thread_changes(table: pl.DataFrame) -> Ints:
    """The rows at which the thread changes. A thread's rows come in long runs, so these are few."""
    pid, tid = pl.col("pid"), pl.col("tid")
    changed = pid.ne_missing(pid.shift()) | tid.ne_missing(tid.shift())
    return table.select(changed.arg_true()).to_series().to_numpy().astype(np.int64)
