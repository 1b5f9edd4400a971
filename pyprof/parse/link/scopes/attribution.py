"""Finds the ops, module and line of any moment on a host thread. In backward, it also finds the forward op."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pyprof.model.large.windows import array_put_away, by_windows, table_by_windows
from pyprof.model.tables import TEXT, rows_at
from pyprof.model.threads import shared_property, side_by_side
from pyprof.parse.arrays import Flags, Ints, distinct_indices, nullable, positions_of, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Points, thread_order
from pyprof.parse.link.ops.autograd import Nodes
from pyprof.parse.link.ops.op_calls import OpCalls
from pyprof.parse.link.scopes.backward_ranges import calling_threads, joined_names
from pyprof.parse.link.scopes.enclosing import Scopes

# Backward work takes each of these groups from its forward op, if the group's first column is known there.
_INHERITED = (("path", "module"), ("trace", "line", "line_is_def"))
_EARLIEST = np.iinfo(np.int64).min


class Attributor:
    def __init__(self, host: HostRanges) -> None:
        self.host = host
        self.ops, others = side_by_side(
            lambda: OpCalls(host), lambda: (host.track(lambda label: label.node), Scopes(host))
        )
        node_ranges, self._scopes = others
        self.nodes = Nodes(host, self.ops, node_ranges)
        # Every window would wait for these.
        side_by_side(lambda: self.nodes.forward_calls, lambda: self.ops.time_in_children)

    def of(self, spans: pl.DataFrame) -> pl.DataFrame:
        """One row for each of these, which have `pid`, `tid`, `start` and perhaps `end`. It is null if one of those is.

        Only the spans are cut into windows. Each finds the ranges around it among all of them, wherever those begin.
        """

        def in_window(spans: pl.DataFrame) -> pl.DataFrame:
            known = spans.with_row_index().drop_nulls()
            points, order = self.host.points(known)
            return rows_at(
                self._in_window(points), positions_of(known["index"].to_numpy()[order], len(spans))
            )

        return by_windows(
            spans.select(name for name in ("pid", "tid", "start", "end") if name in spans), in_window
        )

    def at(self, points: Points, deepest: Ints | None = None) -> pl.DataFrame:
        """One row for each point. `phase` is null where the ranges around the point don't determine it."""
        return table_by_windows(
            len(points),
            lambda window: self._in_window(
                points.subset(window), None if deepest is None else deepest[window]
            ),
        )

    def _in_window(self, points: Points, deepest: Ints | None = None) -> pl.DataFrame:
        nodes = self.nodes
        node = nodes.track.innermost(points)
        since = np.where(take(nodes.from_torch, node, False), take(nodes.track.start, node), _EARLIEST)
        producer = take(nodes.producers, node)
        own = self.ops.chains(points, deepest, since).hstack(self._scopes.at(points))
        forward, forward_row = self._forward(
            take(nodes.forward_calls, np.where(producer >= 0, producer, node))
        )
        recompute = self._is_recompute(own, node)

        # A bucket's all-reduce isn't the work of the parameter that happened to fill the bucket.
        declines = (producer >= 0) & (
            own["communicates"].fill_null(False) | own["path"].is_not_null()
        ).to_numpy()
        forward = rows_at(forward, np.where(declines, -1, forward_row))
        created_node = pl.Series((producer < 0) & ~recompute)

        backward = (node >= 0) | np.isin(points.thread, nodes.backward_threads)
        is_backward, is_recompute = pl.lit(pl.Series(backward)), pl.lit(pl.Series(recompute))
        # Our backward markers have a module and line only where no forward op has the node's sequence number.
        prefers_own = pl.Series(recompute) | (own["path"].is_not_null() & own["line_is_def"].ne_missing(True))
        inherited = []
        for group in _INHERITED:
            keeps_own = own[group[0]].is_not_null() & prefers_own
            known = forward[group[0]].is_not_null() & ~keeps_own
            inherited += [forward[name].zip_with(known, own[name]) for name in group]
        return own.with_columns(
            *inherited,
            *self._named_ranges(points, node, backward, own, forward, recompute),
            node=nodes.names(node),
            node_call=nullable(take(nodes.run, node)),
            forward_ops=pl.when(created_node).then(forward["ops"]),
            forward_call=pl.when(created_node).then(forward["outer_call"]),
            op_owner=pl.coalesce("op_owner", forward["op_owner"]),
            seq=pl.when(is_backward & ~is_recompute)
            .then(nullable(take(nodes.track.counter, node)))
            .otherwise("seq"),
            dir=pl.when(is_backward).then(pl.lit("bprop", TEXT)).otherwise(pl.lit("fprop", TEXT)),
            phase=pl.when(is_recompute)
            .then(pl.lit("recompute", TEXT))
            .when(is_backward)
            .then(pl.lit("backward", TEXT))
            .otherwise("phase"),
        )

    def _named_ranges(
        self,
        points: Points,
        node: Ints,
        backward: Flags,
        own: pl.DataFrame,
        forward: pl.DataFrame,
        recompute: Flags,
    ) -> Iterator[pl.Series]:
        """The `layer` and `ranges` columns, in which backward work also gets its caller's and its forward op's."""
        named, rows = self._scopes.named, np.flatnonzero(backward)
        if not (len(rows) and any(named)):
            return
        run = node[rows]
        if (outside := np.flatnonzero(run < 0)).size:  # old releases summed gradients between nodes
            run[outside] = self.nodes.track.last_before(points.subset(rows[outside]))
        runs, place = distinct_indices(run)
        thread, moment = self._callers[runs], 2 * self.nodes.track.start[runs] + 1
        order = thread_order(thread, moment)
        callers = self._scopes.at(Points(thread[order], moment[order]), only_named=True)
        callers = rows_at(callers, take(positions_of(order, len(runs)), place))
        for caller, track in zip(callers, named, strict=True):
            if len(track):
                name = caller.name
                joined = joined_names(
                    caller, forward[name][rows], own[name][rows], pl.Series(recompute[rows])
                )
                joined = rows_at(joined, positions_of(rows, len(own)))
                yield joined.zip_with(pl.Series(backward), own[name]).alias(name)

    @shared_property
    def _callers(self) -> Ints:
        return array_put_away(calling_threads(self.host, self.nodes, self.ops.track, self._scopes.named))

    def _forward(self, calls: Ints) -> tuple[pl.DataFrame, Ints]:
        """Describe each distinct forward call in a row. Also returns the row of each of the calls given."""
        distinct, row = distinct_indices(calls)
        # A custom Function's own range has no marker; the first one inside it says where it was called.
        track, markers = self.ops.track, self.ops.markers
        marker = take(markers, np.searchsorted(markers, distinct).clip(max=len(markers) - 1))
        inside = (marker >= distinct) & (take(track.thread, marker) == track.thread[distinct])
        inside &= take(track.start, marker) < track.end[distinct]
        places, place = np.unique(np.where(inside, marker, distinct), return_inverse=True)
        scopes = rows_at(self._scopes.at(track.starts(places)), place)
        table = self.ops.chains_down_to(distinct).select("ops", "outer_call", "op_owner").hstack(scopes)
        return table, row

    def _is_recompute(self, own: pl.DataFrame, node: Ints) -> Flags:
        """Flag the ops that a checkpoint runs again.

        Backward ops create no autograd nodes. So an op inside a node that does create one is either a
        recomputed forward op or part of a double backward.
        """
        recompute: Flags = own["phase"].eq_missing("recompute").to_numpy()
        creates_node = own["seq"].is_not_null().to_numpy() & (node >= 0)
        if not creates_node.any():
            return recompute
        return recompute | (creates_node & take(self.nodes.reruns_forward, node, False))
