"""Finds each execution of an autograd node, called a *run*, and the forward op that created the node."""

import re
from functools import lru_cache

import numpy as np
import polars as pl

from pyprof.model.large.windows import array_put_away, filtered, sorted_by, table_by_windows
from pyprof.model.tables import TEXT, rows_at
from pyprof.model.threads import shared_property
from pyprof.parse.arrays import Flags, Ints, changes, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Points, Track
from pyprof.parse.link.ops.creators import creators
from pyprof.parse.link.ops.op_calls import OpCalls

# Some releases numbered a node one off its op. That shows when few nodes find their op, and most do if shifted.
_FEW_LINKED, _MOST_LINKED = 0.25, 0.5
_DECORATION = re.compile(r"^.*::|(Legacy)?Backward\d*s?$|_forward$|\.(forward|apply)$|_")


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    """The name without its decoration, so `MaxPool2DWithIndicesBackward0` equals `aten::max_pool2d_with_indices`."""
    return _DECORATION.sub("", name).lower()


class Nodes:
    """One range for each run of a node. It is the autograd engine's range, or else the node's own, or else our
    marker.
    """

    def __init__(self, host: HostRanges, ops: OpCalls, ranges: Track) -> None:
        self._host, self._ops = host, ops
        self._names = host.numbered(lambda label: label.node)
        self.track = track = self._outermost_of_each_run(ranges)
        self.from_torch: Flags = ~host.per_label(lambda label: label.ours)[track.label]
        self.has_engine_ranges = any(label.engine for label in host.labels)
        # Our markers give each op of a run a range of its own.
        begins = (
            self.from_torch
            | (track.counter < 0)
            | changes(track.thread, self._names[track.label], track.counter)
        )
        self.run = array_put_away(np.maximum.accumulate(np.where(begins, np.arange(len(track)), 0)))
        self._name_of_label = pl.Series([label.node for label in host.labels], dtype=TEXT)

    def _outermost_of_each_run(self, track: Track) -> Track:
        ours = self._host.per_label(lambda label: label.ours)[track.label]
        engine = self._host.per_label(lambda label: label.engine)[track.label]
        name, parent = self._names[track.label], track.parent
        same_node = take(name, parent) == name
        in_torchs = take(~ours, parent, False)
        repeats = np.where(ours, same_node | in_torchs, ~engine & in_torchs & engine.any())
        # Under NVTX only the inner range has the sequence number.
        numbered = np.flatnonzero(
            repeats & same_node & (track.counter >= 0) & (take(track.counter, parent) < 0)
        )
        track.counter = track.counter.copy()
        track.counter[parent[numbered]] = track.counter[numbered]
        return track.subset(~repeats)

    def names(self, nodes: Ints) -> pl.Series:
        return rows_at(self._name_of_label, take(self.track.label, nodes))

    def is_named(self, pattern: str) -> Flags:
        fits = self._host.per_label(lambda label: bool(label.node and re.search(pattern, label.node)))
        return fits[self.track.label]

    @shared_property
    def backward_threads(self) -> Ints:
        """The threads on which everything is backward work.

        Old releases have no ranges for the autograd engine, and sum gradients between nodes on the engine's
        thread.
        """
        nodes, ops = self.track, self._ops.track
        if self.has_engine_ranges or not self.from_torch.any():
            return np.zeros(0, int)
        firsts = np.flatnonzero(changes(nodes.thread) & self.from_torch)
        threads = nodes.thread[firsts]
        starts_with_node = nodes.start[firsts] <= take(
            ops.start, np.searchsorted(ops.thread, threads).clip(max=len(ops) - 1)
        )
        is_main = (self._host.threads["pid"] == self._host.threads["tid"]).to_numpy()[threads]
        return threads[starts_with_node & ~is_main] if changes(ops.thread).sum() > 1 else threads[:0]

    @shared_property
    def producers(self) -> Ints:
        """For each AccumulateGrad, the node that made its gradient, which is the one run just before. Otherwise -1."""
        accumulates = self.is_named("AccumulateGrad$")
        latest = np.maximum.accumulate(np.where(accumulates, -1, np.arange(len(self.track))))
        usable = accumulates & (take(self.track.thread, latest) == self.track.thread)
        return array_put_away(np.where(usable, latest, -1))

    @shared_property
    def reruns_forward(self) -> Flags:
        """The runs in which an op that creates a node is a recomputed forward op, and no part of a double backward."""
        reruns, ops, track = self.is_named("Checkpoint"), self._ops, self.track
        if not self.has_engine_ranges:
            return reruns
        # A double backward creates nodes to the end of the run. A custom Function has a number regardless.
        before, last = (
            ops.track.last_before(Points(track.thread, 2 * bound)) for bound in (track.start, track.end)
        )
        numbered = ops.seq >= 0
        aten = np.flatnonzero(numbered & ops.is_aten())
        ends_plainly = ~(numbered | ops.track.is_inside(numbered))[last]
        return reruns | ends_plainly & (
            np.searchsorted(aten, last, "right") > np.searchsorted(aten, before, "right")
        )

    @shared_property
    def forward_calls(self) -> Ints:
        """The op call that created each node, or -1."""
        wanted = np.flatnonzero(self.track.counter >= 0)
        return array_put_away(self._link(wanted) if len(wanted) else np.full(len(self.track), -1))

    def _link(self, wanted: Ints) -> Ints:
        host, ops = self._host, self._ops
        stem_of = host.numbered(lambda label: _stem(label.node or label.name))

        def table(track: Track, rows: Ints, seq: Ints, **more: Ints) -> pl.DataFrame:
            thread = track.thread[rows]
            columns = {"seq": seq[rows], "thread": thread, "start": track.start[rows]}
            columns |= {"pid": host.pid_of_thread[thread], "stem": stem_of[track.label[rows]]}
            return pl.DataFrame(columns | more)

        def runs_in(window: slice) -> pl.DataFrame:
            rows, track = wanted[window], self.track
            maker = host.forward_thread_of_label[track.label[rows]]
            return table(track, rows, track.counter, row=rows, within=track.parent[rows], maker=maker)

        def calls_in(window: slice) -> pl.DataFrame:
            rows = numbered[window]
            return table(
                ops.track, rows, ops.seq, call=rows, within=self.track.innermost(ops.track.starts(rows))
            )

        numbered = np.flatnonzero(ops.seq >= 0)
        runs = sorted_by(table_by_windows(len(wanted), runs_in), "start")
        calls = sorted_by(table_by_windows(len(numbered), calls_in), "start")
        by_name = creators(runs, calls, "stem")
        if by_name["call"].count() < _FEW_LINKED * len(runs):
            for shifted in (runs.with_columns(pl.col("seq") + offset) for offset in (-1, 1)):
                attempt = creators(shifted, calls, "stem")
                if attempt["call"].count() > _MOST_LINKED * len(runs):
                    runs, by_name = shifted, attempt
        # Numbers restart in each thread, so a number alone is trusted only where names have agreed.
        confirmed = by_name["call_thread"].drop_nulls().unique()
        trusted = filtered(calls, pl.col("thread").is_in(confirmed.implode())) if len(confirmed) else calls
        by_number = creators(filtered(runs, by_name["call"].is_null()), trusted.drop("stem"))
        forward = np.full(len(self.track), -1)
        for linked in (by_name, by_number):
            forward[linked["row"].to_numpy()] = linked["call"].fill_null(-1).to_numpy()
        return forward
