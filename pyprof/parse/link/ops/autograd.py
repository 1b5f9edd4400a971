"""Finds each execution of an autograd node, called a *run*, and the forward op that created the node."""

import re
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from pyprof.model.tables import TEXT, rows_at
from pyprof.parse.arrays import Flags, Ints, changes, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track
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
        self.run = np.maximum.accumulate(np.where(begins, np.arange(len(track)), 0))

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
        track.counter[parent[numbered]] = track.counter[numbered]
        return track.subset(~repeats)

    def names(self, nodes: Ints) -> pl.Series:
        return rows_at(
            pl.Series([label.node for label in self._host.labels], dtype=TEXT), take(self.track.label, nodes)
        )

    def is_named(self, pattern: str) -> Flags:
        fits = self._host.per_label(lambda label: bool(label.node and re.search(pattern, label.node)))
        return fits[self.track.label]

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

    def producers(self, nodes: Ints) -> Ints:
        """For each AccumulateGrad, the node that made its gradient, which is the one run just before. Otherwise -1."""
        accumulates = self.is_named("AccumulateGrad$")
        latest = np.maximum.accumulate(np.where(accumulates, -1, np.arange(len(self.track))))
        usable = accumulates & (take(self.track.thread, latest) == self.track.thread)
        return take(np.where(usable, latest, -1), nodes)

    def forward_calls(self, nodes: Ints) -> Ints:
        """The op call that created each of these nodes, or -1."""
        return take(self._forward_calls, nodes) if (nodes >= 0).any() else np.full(len(nodes), -1)

    @cached_property
    def _forward_calls(self) -> Ints:
        wanted = np.flatnonzero(self.track.counter >= 0)
        forward = np.full(len(self.track), -1)
        if len(wanted):
            forward[wanted] = self._link(wanted)
        return forward

    def _link(self, wanted: Ints) -> Ints:
        host, ops = self._host, self._ops
        stem_of = host.numbered(lambda label: _stem(label.node or label.name))

        def table(track: Track, rows: Ints, seq: Ints, within: Ints) -> pl.DataFrame:
            thread = track.thread[rows]
            columns = {"row": rows, "seq": seq[rows], "thread": thread, "start": track.start[rows]}
            columns |= {"pid": host.pid_of_thread[thread], "stem": stem_of[track.label[rows]]}
            return pl.DataFrame(columns | {"within": within})

        runs = table(self.track, wanted, self.track.counter, self.track.parent[wanted])
        runs = runs.with_columns(maker=host.forward_thread_of_label[self.track.label[wanted]]).sort("start")
        numbered = np.flatnonzero(ops.seq >= 0)
        within = self.track.innermost(ops.track.starts(numbered))
        calls = table(ops.track, numbered, ops.seq, within).rename({"row": "call"})
        by_name = creators(runs, calls, "stem")
        if by_name["call"].count() < _FEW_LINKED * len(runs):
            for shifted in (runs.with_columns(pl.col("seq") + offset) for offset in (-1, 1)):
                attempt = creators(shifted, calls, "stem")
                if attempt["call"].count() > _MOST_LINKED * len(runs):
                    runs, by_name = shifted, attempt
        # Numbers restart in each thread, so a number alone is trusted only where names have agreed.
        confirmed = by_name["call_thread"].drop_nulls().unique()
        trusted = calls.filter(pl.col("thread").is_in(confirmed.implode())) if len(confirmed) else calls
        by_number = creators(runs.filter(by_name["call"].is_null()), trusted.drop("stem"))
        linked = pl.concat([by_name.drop_nulls("call"), by_number])
        return linked.sort("row")["call"].fill_null(-1).to_numpy()
