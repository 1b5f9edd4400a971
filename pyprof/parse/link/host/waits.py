"""Finds where the host waited for data or for the GPU, allocated memory, or made streams wait for each other."""

import re

import numpy as np
import polars as pl

from pyprof.model.tables import SYNCS, TEXT, conform, map_distinct, rows_at
from pyprof.parse.link.host_ranges import HostRanges

_SUFFIXES = re.compile(r"(_v\d+|_ptsz|_ptds)+$")
_ACTIVITIES = {
    "sync": r"(cuda|hip|cu)((Device|Stream|Event|Ctx|Thread)Synchronize"
    r"|Memcpy([23]D|WithStream|[DH]to[DH]|Peer|ToSymbol|FromSymbol)?)",
    "alloc": r"(cuda|hip)(Malloc(Host|Managed)?|Free(Host)?|Host(Alloc|Malloc|Free))|cuMem(Alloc|Free)",
}
_SYNC_KINDS = {
    "record": r"(cuda|hip|cu)EventRecord(WithFlags)?",
    "wait": r"(cuda|hip|cu)StreamWaitEvent",
    "query": r"(cuda|hip|cu)EventQuery",
    "event": r"(cuda|hip|cu)EventSynchronize",
    "stream": r"(cuda|hip|cu)StreamSynchronize",
    "device": r"(cuda|hip|cu)(Device|Ctx|Thread)Synchronize",
}


def _plain_name(name: str | None) -> str:
    return _SUFFIXES.sub("", name or "")


def _calls_among(calls: pl.DataFrame, patterns: dict[str, str], column: str) -> pl.DataFrame:
    """The calls whose name fits a pattern, with its key in a new column."""

    def key_of(name: str | None) -> str | None:
        return next((key for key in patterns if re.fullmatch(patterns[key], _plain_name(name))), None)

    return calls.with_columns(map_distinct(calls["name"], key_of).alias(column)).drop_nulls(column)


def waits_of(host: HostRanges, calls: pl.DataFrame, work: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([_blocking_calls(calls, work), _waits_for_data(host)]).sort("start", "tid")


def syncs_of(calls: pl.DataFrame, details: pl.DataFrame) -> pl.DataFrame:
    """Make the SYNCS table: a row for each synchronising call, with what the GPU recorded about it."""
    syncs = _calls_among(calls, _SYNC_KINDS, "kind").drop("name").sort("start", maintain_order=True)
    # The driver's row for a runtime call has the same id.
    syncs = syncs.filter(
        pl.struct("pid", "correlation").is_first_distinct() | pl.col("correlation").is_null()
    )
    details = details.drop("pid") if details["pid"].has_nulls() else details
    keys = [key for key in ("pid", "correlation") if key in details]
    syncs = syncs.join(details.unique(keys, keep="first"), keys, "left", maintain_order="left")

    def last_recorded(column: str) -> pl.Expr:
        """That column of the event's latest record, since that is the one that a later wait is for."""
        is_record = pl.col("kind") == "record"
        latest = pl.when(is_record).then(column).forward_fill().over("pid", "event")
        return pl.when(~is_record & pl.col("event").is_not_null()).then(latest)

    syncs = syncs.with_columns(
        record=pl.coalesce("record", last_recorded("correlation")),
        record_stream=pl.coalesce("record_stream", last_recorded("stream")),
    )
    # torch.profiler describes a record only in the waits for it.
    waited = syncs.select("pid", "event", correlation="record", stream="record_stream").drop_nulls()
    return conform(syncs.update(waited.unique(["pid", "correlation"]), on=["pid", "correlation"]), SYNCS)


def _blocking_calls(calls: pl.DataFrame, work: pl.DataFrame) -> pl.DataFrame:
    # A copy to pageable memory returns only when it is done, even if the call says Async.
    blocking = work.lazy().filter(pl.col("copy_direction") == "DtoH", "copy_pageable")
    copies = calls.join(blocking.select("pid", "correlation").collect(), ["pid", "correlation"], "semi")
    both = [_calls_among(calls, _ACTIVITIES, "activity"), copies.with_columns(activity=pl.lit("sync", TEXT))]
    # One call can have two rows, one inside the other.
    repeated = pl.col("end") <= pl.col("end").cum_max().shift(1).over("pid", "tid")
    waits = pl.concat(both).sort("start", maintain_order=True).filter(~repeated.fill_null(False))
    return waits.select(
        "pid", "tid", "start", "end", "activity", name=map_distinct(waits["name"], _plain_name)
    )


def _waits_for_data(host: HostRanges) -> pl.DataFrame:
    track = host.track(lambda label: label.phase == "data" and not label.signature and label.name)
    outermost = np.flatnonzero(track.depth == 0)
    # A frame of `__next__` says less than the range inside it, which names the iterator's class.
    names = {label.name for label in host.labels}
    iterators = {match[0] for name in names if (match := re.search(r"\w+DataLoaderIter", name))}
    name = iterators.pop() if len(iterators) == 1 else "DataLoader"
    return rows_at(host.threads, track.thread[outermost]).with_columns(
        start=track.start[outermost],
        end=track.end[outermost],
        activity=pl.lit("data", TEXT),
        name=pl.lit(name, TEXT),
    )
