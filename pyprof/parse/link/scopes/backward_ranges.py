"""Gives backward work the user's ranges around `backward()`, which on a GPU are open on another thread."""

import re

import numpy as np
import polars as pl

from pyprof.model.tables import TEXT, decode_list, rows_at
from pyprof.parse.arrays import Ints, changes, first_of_each, list_cell, row_hashes, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track
from pyprof.parse.link.ops.autograd import Nodes

_NAMES_THE_FORWARD = re.compile(r"(?<![a-z])(?<!feed.)(forward|fwd|fprop)(?![a-z])", re.IGNORECASE)


def calling_threads(host: HostRanges, nodes: Nodes, ops: Track, named: list[Track]) -> Ints:
    """For each run of a node, the thread that called `backward()`.

    That is the thread of the forward op, unless it has ended, as DataParallel's do. Then it is the main one.
    """
    track, count = nodes.track, len(host.threads)
    thread, start = track.thread, track.start
    first_node, first_op = (_first_starts(each, count) for each in (track, ops))
    last_end = np.full(count, np.iinfo(np.int64).min)
    for each in filter(len, (ops, *named)):
        firsts = np.flatnonzero(changes(each.thread))
        np.maximum.at(last_end, each.thread[firsts], np.maximum.reduceat(each.end, firsts))

    only_runs_nodes = (first_node <= first_op) & (first_node < np.iinfo(np.int64).max)
    is_main = (host.threads["pid"] == host.threads["tid"]).to_numpy()
    busy = np.diff(np.searchsorted(ops.thread, np.arange(count + 1, dtype=ops.thread.dtype)))
    ranked = np.lexsort((busy, last_end > np.iinfo(np.int64).min, ~only_runs_nodes, is_main))
    main = dict(zip(host.pid_of_thread[ranked].tolist(), ranked.tolist(), strict=True))
    home = np.array([main[pid] for pid in host.pid_of_thread.tolist()])

    forward = take(ops.thread, nodes.forward_calls)
    calls_it = (forward >= 0) & ~only_runs_nodes[forward] & (last_end[forward] >= start)
    # A node without a forward op, such as AccumulateGrad, is of the same pass as the one before it.
    latest = np.maximum.accumulate(np.where((forward >= 0) | changes(thread), np.arange(len(track)), 0))
    caller = np.where(calls_it, forward, home[thread])[latest]
    return np.where(only_runs_nodes[thread] & ~is_main[thread], caller, thread).astype(thread.dtype)


def _first_starts(track: Track, threads: int) -> Ints:
    starts, firsts = np.full(threads, np.iinfo(np.int64).max), changes(track.thread)
    starts[track.thread[firsts]] = track.start[firsts]
    return starts


def joined_names(caller: pl.Series, forward: pl.Series, own: pl.Series, recompute: pl.Series) -> pl.Series:
    """Join the ranges around `backward()`, those of the forward op and those opened in the node, outermost first."""
    parts = pl.DataFrame({"caller": caller, "forward": forward, "own": own, "recompute": recompute})
    examples, numbers = first_of_each(row_hashes(parts))
    return rows_at(pl.Series([_joined(*row) for row in parts[examples].rows()], dtype=TEXT), numbers)


def _joined(callers: str | None, forwards: str | None, owns: str | None, recompute: bool) -> str | None:
    caller, forward, own = map(decode_list, (callers, forwards, owns))
    inside = [name for name in own if name not in caller]
    if recompute and inside:  # it opens the forward's ranges again
        return list_cell(caller + inside)
    inside = [name for name in inside if name not in forward]
    if set(caller) <= set(forward):
        return list_cell(forward + inside)
    kept = [name for name in forward if name not in caller and not _NAMES_THE_FORWARD.search(name)]
    return list_cell(caller + kept + inside)
