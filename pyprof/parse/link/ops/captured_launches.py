"""Finds the launch calls that were captured into a CUDA or HIP graph. They ran nothing, but ops enclose them."""

import os
import re

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.tables import CAPTURED, TEXT, conform, decode_list, map_distinct
from pyprof.parse.arrays import list_cell
from pyprof.parse.events import Events, launch_keys
from pyprof.parse.link.ops.kernel_names import long_name
from pyprof.parse.link.ops.pyprof_columns import with_pyprofs_columns
from pyprof.parse.link.scopes.attribution import Attributor
from pyprof.parse.link.scopes.phases import with_phases

_ROLES = {
    "begin": re.compile(r"StreamBeginCapture"),
    "end": re.compile(r"StreamEndCapture"),
    "fork": re.compile(r"StreamWaitEvent"),
    "kernel": re.compile(r"Launch(Cooperative)?Kernel"),
    "memcpy": re.compile(r"Memcpy\w*Async"),
    "memset": re.compile(r"Memset\w*Async"),
}
_SIZE_IN_RANGE = re.compile(
    r"captur[a-z_ ]*[\[(]?(?:bs|size|tokens)?[_ =:]?(\d{1,9})(?![\dx])", re.IGNORECASE
)
_SIZE_IN_FILE = re.compile(r"(?<![a-z])bs[-_=]?(\d{1,9})(?!\d)", re.IGNORECASE)


def calls_in_captures(events: Events) -> pl.DataFrame:
    """For each capture, its first call with the kind `begin`, and then its launches.

    Launches of all threads count, because a backward pass has a thread of its own.
    """
    if not any(map(_ROLES["begin"].search, events.calls["name"].unique().drop_nulls())):
        return pl.DataFrame()

    def role(name: str | None) -> str | None:
        return next((role for role, pattern in _ROLES.items() if pattern.search(name or "")), None)

    calls = events.calls.with_columns(kind=map_distinct(events.calls["name"], role)).drop_nulls("kind")
    # A runtime call can have the driver's row inside it.
    is_inner = (pl.col("start") < pl.col("end").cum_max().shift(1).over("pid", "tid")) & (
        pl.col("kind") == pl.col("kind").shift(1).over("pid", "tid")
    )
    calls = calls.sort("pid", "start", -pl.col("end")).filter(~is_inner.fill_null(False))
    begins, ends = pl.col("kind") == "begin", pl.col("kind") == "end"
    calls = calls.with_columns(
        graph=begins.cum_sum().cast(pl.Int64),
        is_open=pl.when(begins | ends).then(begins).forward_fill().over("pid"),
    )
    forks = pl.col("kind") == "fork"
    calls = calls.filter("is_open").with_columns(has_branches=forks.any().over("graph")).filter(~forks)
    # What ran meanwhile was on a stream outside the capture.
    keys = launch_keys(events.work, calls)
    calls = calls.join(events.work.select(keys), keys, "anti", maintain_order="left")
    details = events.launch_details.unique(["pid", "correlation"], keep="first")
    return calls.join(details, ["pid", "correlation"], "left", maintain_order="left").drop("name", "is_open")


def captured_launches(calls: pl.DataFrame, attributor: Attributor, events: Events) -> pl.DataFrame:
    if calls.is_empty():
        return conform({}, CAPTURED)
    rows = calls.hstack(attributor.of(calls))
    begins = rows.filter(kind="begin").select("graph", around="ops", outer_ranges="ranges", begun="start")
    rows = rows.filter(pl.col("kind") != "begin").join(begins, "graph", maintain_order="left")
    if rows.is_empty():
        return conform({}, CAPTURED)
    rows = with_pyprofs_columns(with_phases(rows.with_columns(moment="start")))
    named = _SIZE_IN_FILE.search(os.path.basename(events.file))
    sizes = map_distinct(rows["outer_ranges"], _size_among, pl.Int64)
    pairs = list(zip(rows["outer_ranges"], rows["ranges"], strict=True))
    inner = {pair: _inner_ranges(*pair) for pair in set(pairs)}
    rows = rows.with_columns(
        kernel=map_distinct(rows["kernel"], lambda name: long_name(name, Warnings()) if name else None),
        graph_size=sizes.fill_null(int(named[1])) if named else sizes,
        ranges=pl.Series([inner[pair] for pair in pairs], dtype=TEXT),
        rank=pl.col("pid").replace_strict(events.ranks, default=None)
        if events.ranks
        else pl.lit(events.rank),
    )
    return conform(rows.select(name for name in CAPTURED if name in rows), CAPTURED)


def _size_among(ranges: str | None) -> int | None:
    found = filter(None, map(_SIZE_IN_RANGE.search, reversed(decode_list(ranges))))
    return next((int(match[1]) for match in found), None)


def _inner_ranges(outer: str | None, ranges: str | None) -> str | None:
    """Drop the ranges that were already open when the capture began, as they do not apply to a replay."""
    before = decode_list(outer)
    return list_cell([name for name in decode_list(ranges) if name not in before])
