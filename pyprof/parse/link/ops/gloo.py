"""Links Gloo's collectives, which run on a thread of their own, to the ops that queued them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.collectives import QUEUED_BY, RECORD, is_collective, is_gloo_range, kind_in
from pyprof.model.signature import Signature, Tensor, Value, decode_ops, encode_ops
from pyprof.model.tables import TEXT, map_distinct, rows_at
from pyprof.parse.arrays import Flags, first_of_each, positions_of
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track
from pyprof.parse.link.scopes.attribution import Attributor

_PLACE = ("moment", "dir", "phase", "path", "module", "trace", "line", "line_is_def", "layer", "ranges")
_SEARCHED = 64  # so many queued calls are searched for one with the range's shapes


class _Described(NamedTuple):
    op: Signature
    kind: str | None
    shapes: frozenset[tuple[int, ...]]


def on_gloos_threads(host: HostRanges, track: Track, enqueueing: Flags) -> Flags:
    """Flag Gloo's ranges on its own threads. Each is one piece of work, including the copies inside it.

    On the caller's thread, such a range stays open while unrelated ops run.
    """
    is_gloo = host.per_label(lambda label: is_gloo_range(label.name))[track.label]
    if not is_gloo.any():
        return is_gloo
    callers = track.thread[enqueueing if enqueueing.any() else ~(is_gloo | track.is_inside(is_gloo))]
    return is_gloo & ~np.isin(track.thread, callers)


def with_queueing_calls(rows: pl.DataFrame, attributor: Attributor, enqueueing: Flags) -> pl.DataFrame:
    """Give each Gloo row the module, line and message of the call that queued it.

    `rows` are in order of start, and `enqueueing` flags the calls of torch.distributed.
    """
    host, track = attributor.host, attributor.ops.track
    ran = np.flatnonzero(map_distinct(rows["kernel"], is_gloo_range, pl.Boolean).to_numpy())
    if not len(ran):
        return rows
    sends = host.per_label(lambda label: is_collective(label.name) and label.name != RECORD)[track.label]
    sends &= enqueueing
    calls = np.flatnonzero(sends & ~track.contains(sends))
    queued = attributor.at(track.starts(calls), deepest=calls).with_columns(
        moment=track.start[calls], pid=host.pid_of_thread[track.thread[calls]]
    )
    queued = queued.drop_nulls("ops").sort("moment")
    call = np.full(len(rows), -1)
    firsts, numbers = first_of_each(rows["inner_call"][ran].to_numpy())  # other ops can split a range's row
    call[ran] = np.fromiter(_queuers(rows[ran[firsts]], queued), int)[numbers]
    theirs = rows_at(queued, call)
    merged = cache(_with_queuer)
    ops = pl.Series(map(merged, rows["ops"][ran], theirs["ops"][ran]), dtype=TEXT)
    theirs = theirs.select(*_PLACE, ops=rows_at(ops, positions_of(ran, len(rows))))
    return rows.with_columns(column.zip_with(pl.Series(call >= 0), rows[column.name]) for column in theirs)


def _shapes(values: tuple[Value, ...]) -> Iterator[tuple[int, ...]]:
    for value in values:
        if isinstance(value, Tensor):
            yield value.shape
        elif isinstance(value, tuple):
            yield from _shapes(value)


def _innermost(ops: str) -> _Described:
    op = decode_ops(ops)[-1]
    return _Described(op, kind_in(op.op), frozenset(_shapes(op.args or ())))


def _queuers(ran: pl.DataFrame, queued: pl.DataFrame) -> Iterator[int]:
    """Each range's row in `queued`, or -1. Gloo's threads take calls in order, but can start them out of it."""
    described = cache(_innermost)
    moments, calls = queued["moment"].to_list(), list(map(described, queued["ops"]))
    pending: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    for number, pid in reversed(list(enumerate(queued["pid"]))):
        # Gloo has no reduce-scatter: it runs an all-reduce for each tensor.
        pending[pid, "all_reduce" if calls[number].kind == "reduce_scatter" else calls[number].kind].append(
            number
        )
    scattering: dict[int, int] = {}
    for pid, start, ops in ran.select("pid", "start", "ops").rows():
        own = described(ops)
        waiting = pending[pid, own.kind]
        earlier = [number for number in waiting[: -_SEARCHED - 1 : -1] if moments[number] <= start]
        fitting = [number for number in earlier if own.shapes <= calls[number].shapes] or earlier
        if not fitting:
            yield scattering.get(pid, -1) if own.kind == "all_reduce" else -1
            continue
        del waiting[-1 - earlier.index(fitting[0])]
        if calls[fitting[0]].kind == "reduce_scatter":
            scattering[pid] = fitting[0]
        yield fitting[0]


def _with_queuer(ops: str, queuers: str | None) -> str:
    """Add the queueing call's facts to Gloo's op. Gloo records only the inputs, not the results or the group."""
    *outer, own = decode_ops(ops)
    calls = [op for op in decode_ops(queuers) if is_collective(op.op)]
    facts = dict(own.extra) | {key: value for call in calls for key, value in call.extra}
    if calls and kind_in(calls[-1].op) == kind_in(own.op):
        facts[QUEUED_BY] = encode_ops(calls[-1:])
    return encode_ops([*outer, replace(own, extra=tuple(facts.items()))])
