"""Tells which of several files are not ranks of their own, from a few figures of each.

Beside its ranks' traces, a job's folder can hold a merged trace, copies, and later recordings of the same ranks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from pyprof.analysis.file_names import file_names
from pyprof.model.tables import COPY_KINDS, Capture
from pyprof.parse.collection import Input

Bounds = tuple[int, int]
# nsys numbers repeated capture ranges as in `run.2.nsys-rep`, and each one's clock can start anew.
_NSYS_REPEAT = re.compile(r"\.[0-9]+(?=\.(nsys-rep|sqlite))")


class Mark(NamedTuple):
    """A few figures that identify one process of a file."""

    rank: int | None
    pid: int | None
    rows: int
    time_ns: int
    on_cpu: bool
    starts: Bounds | None
    correlations: Bounds | None
    steps: Bounds | None  # only if the program numbered them

    @property
    def in_records(self) -> tuple[int | None, ...]:
        """The part that is the same in a trace and in the records that any release made of it."""
        return self.rank, self.pid, self.rows, self.time_ns


Marks = Mapping[Input, tuple[Mark, ...]]


def marks_of(capture: Capture) -> tuple[Mark, ...]:
    """The processes that computed anything, by pid."""
    marked = capture.steps.filter(pl.col("source") == "marker")["step"]
    steps = _bounds(marked.min(), marked.max())
    computing = capture.work.lazy().filter(~pl.col("kind").is_in(COPY_KINDS))
    ids = pl.when(pl.col("correlation") > 0).then("correlation")  # ROCm writes 0 for none
    sums = (
        computing.with_columns(ids)
        .group_by("rank", "pid")
        .agg(
            pl.len(),
            pl.col("duration").sum(),
            (pl.col("kind") == "cpu").all(),
            pl.col("start", "correlation").min().name.prefix("least "),
            pl.col("start", "correlation").max().name.prefix("most "),
        )
    )
    marks = [
        Mark(rank, pid, rows, ns, on_cpu, _bounds(first, last), _bounds(first_id, last_id), steps)
        for rank, pid, rows, ns, on_cpu, first, first_id, last, last_id in sums.collect().iter_rows()
    ]
    return tuple(sorted(marks, key=lambda mark: (mark.pid or 0, mark.rank or 0)))


def _bounds(least: Any, most: Any) -> Bounds | None:
    return None if least is None else (least, most)


def rank_in_name(file: Input) -> int | None:
    return file_names([file.name])[file.name].rank


def merged_repeats(marks: Marks) -> dict[Input, Input]:
    """The files to leave out where a merged trace lies beside its parts, each with one that has its work.

    The parts are better, as each has its own header. The merged trace is kept if some of its parts are missing.
    """
    parts = defaultdict(list)
    for file, own in marks.items():
        if len(own) == 1:
            parts[own[0].rows, own[0].time_ns].append(file)
    repeats: dict[Input, Input] = {}
    for file, own in marks.items():
        if len(own) < 2:
            continue
        found: list[Input] = []
        for mark in own:  # merging tools change process ids and clocks, and some add ranks
            equal = (part for part in parts[mark.rows, mark.time_ns] if part not in found)
            fitting = [
                part for part in equal if marks[part][0].rank in (None, mark.rank) or mark.rank is None
            ]
            found += fitting[:1]
        repeats |= {file: found[0]} if len(found) == len(own) else dict.fromkeys(found, file)
    return repeats


def windows(marks: Marks) -> Iterator[list[Input]]:
    """The files that the same processes wrote one after another, in that order.

    Containers give other ranks and other runs the same process id. But ranks run at the same time, and a new
    run counts its steps and its launches from the start.
    """
    by_identity = defaultdict(list)
    for file, own in marks.items():
        if own and all(mark.pid for mark in own):
            processes = tuple((mark.rank, mark.pid) for mark in own)
            by_identity[rank_in_name(file), processes].append(file)
    for files in by_identity.values():
        by_time, by_step, by_launch = (
            _in_turn({file: getattr(marks[file][0], name) for file in files})
            for name in ("starts", "steps", "correlations")
        )
        if by_time and by_time in (by_step, by_launch):
            yield by_time
        elif by_launch and len({_NSYS_REPEAT.sub("", file.name) for file in files}) == 1:
            yield by_launch


def _in_turn(bounds: Mapping[Input, Bounds | None]) -> list[Input] | None:
    """The files in order, if there are several and their bounds don't overlap."""
    known = sorted((own, file.name, file) for file, own in bounds.items() if own)
    if len(known) < max(len(bounds), 2) or any(
        first[0][1] >= second[0][0] for first, second in pairwise(known)
    ):
        return None
    return [file for _, _, file in known]
