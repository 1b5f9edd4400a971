"""What every reader produces: tables of ranges, API calls and GPU work, not yet linked to each other."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.facts import Facts
from pyprof.model.large.piles import piled
from pyprof.model.large.windows import array_by_windows, by_windows, filtered, put_away, sorted_by, windows
from pyprof.model.signature import Signature
from pyprof.model.tables import ALLOCATIONS, COUNTERS, TEXT, Schema, conform
from pyprof.parse.arrays import Ints, take

MAX_TIME = 2**61  # times are doubled in the linker; this is the year 2043 in epoch nanoseconds
FIRST_SPARE_PID = 5_000_000  # above every Linux process id
_IDS_OF_A_PROCESS = 2**40  # CUPTI's correlation ids have 32 bits

RANGES: Schema = {
    "pid": pl.Int32,
    "tid": pl.Int64,
    "start": pl.Int64,
    "end": pl.Int64,  # null if the range was still open
    "text": pl.Int32,  # an index into Events.texts
    "counter": pl.Int64,  # the autograd sequence number, or the integer payload
}

CALLS: Schema = {
    "pid": pl.Int32,
    "tid": pl.Int64,
    "start": pl.Int64,
    "end": pl.Int64,
    "correlation": pl.Int64,
    "name": TEXT,
}

GPU_WORK: Schema = {
    "kind": TEXT,
    "start": pl.Int64,
    "end": pl.Int64,
    "pid": pl.Int32,  # null if the file holds one process and doesn't say
    "tid": pl.Int64,  # the launching thread, where the work itself names it
    "correlation": pl.Int64,
    "device": pl.Int64,
    "stream": pl.Int64,
    "gpu": TEXT,
    "kernel": TEXT,  # as recorded, so perhaps mangled
    "grid": TEXT,
    "block": TEXT,
    "copy_bytes": pl.Int64,
    "copy_direction": TEXT,
    "copy_pageable": pl.Boolean,
    "graph_id": pl.Int64,
    "graph_node": pl.Int64,
    "own_ops": TEXT,  # encode_ops() of arguments recorded on the work itself
}

# What the GPU recorded about a synchronising call. The columns mean what they do in SYNCS.
SYNC_DETAILS: Schema = {
    "pid": pl.Int32,  # null as in GPU_WORK
    **dict.fromkeys(("correlation", "device", "stream", "event", "record", "record_stream"), pl.Int64),
}

# The kernel that a ROCm launch call names. A launch that was captured into a graph has nothing else.
LAUNCH_DETAILS: Schema = {
    "pid": pl.Int32,
    "correlation": pl.Int64,
    "kernel": TEXT,
    "grid": TEXT,
    "block": TEXT,
}

_SURELY_NOT_INSTANT_NS = 5_000  # a trace in whole microseconds shows a kernel of under one as lasting 0


class RangeText(NamedTuple):
    """The text and arguments of a range. Counters are left out, so that equal ranges share one of these."""

    name: str
    origin: str = "nvtx"  # nvtx, torch (it recorded the range), annotation, python, or module
    numbered: bool = False  # torch gave it a sequence number
    signature: Signature | None = None  # the arguments, under the name as recorded
    stack: tuple[str, ...] = ()  # `file(line): function`, outermost first
    forward_thread: int = 0  # of an autograd node: torch's own number for the thread that created it


@dataclass
class Events:
    """The contents of one trace file. Of two ranges with equal bounds, the earlier row is the outer one."""

    file: str
    format: str
    texts: list[RangeText]
    ranges: pl.DataFrame
    calls: pl.DataFrame
    work: pl.DataFrame
    rank: int | None = None
    machine_has_gpu: bool = False
    facts: Facts = field(default_factory=Facts)
    warnings: Warnings = field(default_factory=Warnings)
    sync_details: pl.DataFrame = field(default_factory=pl.DataFrame)
    ranks: dict[int, int] = field(default_factory=dict)  # by process, where a file holds several
    allocations: pl.DataFrame = field(default_factory=pl.DataFrame)  # the linker fills in their places
    launch_details: pl.DataFrame = field(default_factory=pl.DataFrame)
    counters: pl.DataFrame = field(default_factory=pl.DataFrame)
    accelerator: str | None = None  # torch's type of the device that allocations were made on, such as `xpu`

    def __post_init__(self) -> None:
        start, end = pl.col("start"), pl.col("end")
        timed = (start > -MAX_TIME) & (end >= start) & (end < MAX_TIME)
        on_thread = pl.col("pid").is_not_null() & pl.col("tid").is_not_null()
        still_open = end.is_null() & (start.abs() < MAX_TIME)
        self.ranges = self._usable(self.ranges, RANGES, (timed | still_open) & on_thread, "a range")
        self.calls = self._usable(self.calls, CALLS, timed & on_thread, "an API call")
        self.work = self._usable(self.work, GPU_WORK, timed & ~_lost_its_times(self.work), "GPU work")
        sized = (start.abs() < MAX_TIME) & (pl.col("bytes") >= 0)
        self.allocations = self._usable(self.allocations, ALLOCATIONS, sized, "an allocation", "size")
        self.sync_details = conform(self.sync_details, SYNC_DETAILS)
        self.launch_details = conform(self.launch_details, LAUNCH_DETAILS)
        self.counters = conform(self.counters, COUNTERS)

    def _usable(
        self, table: pl.DataFrame, schema: Schema, good: pl.Expr, what: str, needs: str = "thread"
    ) -> pl.DataFrame:
        table = conform(table, schema)
        usable = filtered(table, good)
        self.warnings.add(f"left out {what} without a usable time or {needs}", len(table) - len(usable))
        return put_away(usable)


def _lost_its_times(work: pl.DataFrame) -> pl.Expr:
    """A profiler that misses a kernel's timestamps gives it no duration. Kept, it would add FLOPs and no time."""
    duration = pl.col("end") - pl.col("start")
    if not conform(work, GPU_WORK).select((pl.col("end") == pl.col("start")).any()).item():
        return pl.lit(False)
    shortest_alike = duration.filter(duration > 0).min().over("kernel", "grid")
    takes_longer = (pl.col("kind") == "kernel") & (shortest_alike > _SURELY_NOT_INSTANT_NS)
    return (duration == 0) & ((pl.col("start") == 0) | takes_longer.fill_null(False))


def known_id(column: str, least: int = 0) -> pl.Expr:
    """The column with its "none" values as null. CUPTI writes those as 32 set bits, or for graphs as 0."""
    return pl.when((pl.col(column) >= least) & (pl.col(column) != 2**32 - 1)).then(column)


def launch_keys(work: pl.DataFrame, calls: pl.DataFrame) -> list[str]:
    """The columns that join work to its launch call. Ids restart in each process, but one column joins sooner."""
    pids = pl.concat([work["pid"], calls["pid"]], rechunk=False)
    is_one_process = not pids.has_nulls() and pids.min() == pids.max()
    return ["correlation"] if is_one_process or work["pid"].has_nulls() else ["pid", "correlation"]


def first_with_id(known: pl.DataFrame, wanted: pl.DataFrame, keys: list[str]) -> Ints:
    """For each row of `wanted`, the row of `known` with the same `launch_keys` that starts first, or -1."""
    numbers = pl.col("correlation")
    if "pid" in keys:
        numbers += pl.col("pid").cast(pl.Int64) * _IDS_OF_A_PROCESS
    listed = by_windows(known, lambda window: window.select(id=numbers))
    listed = filtered(listed.with_columns(known["start"]).with_row_index("row"), pl.col("id").is_not_null())
    ids, rows = sorted_by(listed, "id", "start").select("id", "row")
    ids_in_order, row_of_each = ids.to_numpy(), rows.cast(pl.Int32).to_numpy()

    def find(window: slice) -> Ints:
        sought = wanted[window].select(numbers).to_series()
        values = sought.fill_null(0).to_numpy()
        place = np.searchsorted(ids_in_order, values).clip(max=len(ids) - 1)
        found = (take(ids_in_order, place) == values) & sought.is_not_null().to_numpy()
        return np.where(found, take(row_of_each, place), -1)

    return array_by_windows(len(wanted), find)


def stack_tables(tables: list[pl.DataFrame], schema: Schema) -> pl.DataFrame:
    filled = [table for table in tables if len(table)]
    if len(filled) < 2:
        return conform(filled[0] if filled else {}, schema)
    return piled(conform(table[window], schema) for table in filled for window in windows(len(table)))
