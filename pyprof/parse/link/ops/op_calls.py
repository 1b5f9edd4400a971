"""The op calls of a trace, and the chain of nested calls around any moment."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
from msgspec import structs

from pyprof.model.collectives import describes_message, is_frontend_op
from pyprof.model.dispatch import OUTCOME, RAISED, SPARSE
from pyprof.model.large.windows import array_put_away, windows
from pyprof.model.signature import Signature, encode_ops
from pyprof.model.tables import rows_at
from pyprof.model.threads import shared_property
from pyprof.parse.arrays import (
    Flags,
    Ints,
    changes,
    first_of_each,
    list_cell,
    mix,
    nullable,
    positions_of,
    take,
)
from pyprof.parse.dialects.labels import Label, Work
from pyprof.parse.link.columns import ROWS
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Points
from pyprof.parse.link.ops.inner_tensors import add_inner_tensors
from pyprof.parse.link.ops.what_ran import WhatRan, without_tangents

_CHAIN_COLUMNS = {
    name: ROWS[name] for name in ("ops", "markers", "op_owner", "outer_op", "communicates", "has_message")
}
_BLANK = Label()
_OUTCOMES = (None, RAISED, SPARSE)


class OpCalls:
    """All op calls. A call's id is its position in `track`."""

    def __init__(self, host: HostRanges) -> None:
        self._host = host
        track = host.track(lambda label: label.signature or label.raw or label.anchor)
        self.track = track = without_tangents(host, track)
        add_inner_tensors(host, track)
        self.ran = WhatRan(host, track)
        self.seq = np.where(host.per_label(lambda label: bool(label.node))[track.label], -1, track.counter)
        self.ours: Flags = host.per_label(lambda label: label.ours)[track.label]
        self.folded = np.zeros(len(track), bool)  # torch's ranges for a call that our marker describes
        self.timed_by: Ints | None = None  # the range that gives a call's time, free of marking overhead
        self._cells_by_hash: dict[int, tuple[object, ...]] = {}  # of the chains that were described so far
        if self.ours.any():
            self._fold_into_markers()
        self.seq = array_put_away(self.seq)
        self._is_weak = host.per_label(lambda label: label.weak)
        self._has_signature = host.per_label(lambda label: label.signature is not None)

    def work(self) -> Ints:
        return self._host.per_label(lambda label: label.work, np.int8)[self.track.label]

    def is_aten(self) -> Flags:
        return self._host.per_label(lambda label: label.name.startswith("aten::"))[self.track.label]

    def _fold_into_markers(self) -> None:
        """Merge torch's ranges into our marker. Under our dispatch mode, torch records an op around it and inside
        it.
        """
        track, parent = self.track, self.track.parent
        name = self._host.numbered(lambda label: label.name)[track.label]
        twin = (take(name, parent) == name) & (take(self.ours, parent, False) != self.ours)
        markers, inner = np.flatnonzero(twin & self.ours), np.flatnonzero(twin & ~self.ours)
        self.folded[parent[markers]] = self.folded[inner] = True
        whole = (
            self.ours & (self.work() == Work.WHOLE) & ~track.contains(self.ours & (self.work() != Work.NONE))
        )
        if len(inner):  # Torch's own ranges show the parts.
            whole &= ~(self.ran.passes_on | self.ran.unpacks)
        self.folded |= track.is_inside(whole)
        self.seq[markers] = np.maximum(self.seq[markers], self.seq[parent[markers]])
        self.seq[self.folded] = -1
        self.folded |= self._host.per_label(lambda label: label.anchor)[track.label]
        timed_by = np.arange(len(track))
        timed_by[parent[inner]] = inner
        self.timed_by = array_put_away(timed_by)

    def timing(self, calls: Ints) -> Ints:
        return calls if self.timed_by is None else take(self.timed_by, calls)

    @shared_property
    def markers(self) -> Ints:
        """The calls that are our own markers."""
        return array_put_away(np.flatnonzero(self.ours))

    @shared_property
    def time_in_children(self) -> Ints:
        track, parent = self.track, self.track.parent
        times = np.zeros(len(track) + 1, np.int64)  # the last is for the calls without a parent
        for window in windows(len(track)):
            np.add.at(times, parent[window], track.end[window] - track.start[window])
        return array_put_away(times[:-1])

    def chains(self, points: Points, deepest: Ints | None = None, since: Ints | None = None) -> pl.DataFrame:
        """Describe the calls around each point, down to the call `deepest`, but not those begun before `since`."""
        track = self.track
        described, point, call = self._around(points, deepest, since)
        firsts = np.flatnonzero(changes(point))
        row = positions_of(point[firsts], len(points))
        innermost, outermost = take(call[_is_last(point)], row), take(call[firsts], row)
        lists = (
            pl.DataFrame({"point": point, "calls": call.astype(np.int64), "seqs": self.seq[call]})
            .set_sorted("point")
            .group_by("point", maintain_order=True)
            .agg("calls", "seqs")
            .drop("point")
        )
        timed = self.timing(innermost)
        duration = take(track.end, timed) - take(track.start, timed, 0)
        own_time = np.maximum(duration - take(self.time_in_children, timed, 0), 0)
        highest_seq = np.maximum.reduceat(self.seq[call], firsts) if len(firsts) else firsts
        return described.hstack(rows_at(lists, row)).with_columns(
            inner_call=nullable(innermost),
            outer_call=nullable(outermost),
            seq=nullable(take(highest_seq, row)),
            host_ns=nullable(duration),
            host_self_ns=nullable(np.where(timed >= 0, own_time, -1)),
        )

    def chains_down_to(self, calls: Ints) -> pl.DataFrame:
        """Like `chains` for the starts of these sorted calls, but without the lists of ids and the times."""
        described, point, call = self._around(self.track.starts(calls), calls, None)
        firsts = np.flatnonzero(changes(point))
        outermost = take(call[firsts], positions_of(point[firsts], len(calls)))
        return described.with_columns(outer_call=nullable(outermost))

    def _around(
        self, points: Points, deepest: Ints | None, since: Ints | None
    ) -> tuple[pl.DataFrame, Ints, Ints]:
        """The text columns for each point; and each point paired with every call around it that has a signature."""
        track = self.track
        point, call = track.pairs(points)
        keep = ~self.folded[call]
        if deepest is not None:
            keep &= call <= deepest[point]
        if since is not None:
            keep &= track.start[call] >= since[point]
        point, call = point[keep], call[keep]
        keep = ~self._is_weak[track.label[call]] | _is_last(point)
        point, call = point[keep], call[keep]
        described = self._described(point, call, len(points))

        keep = self._has_signature[track.label[call]]
        return described, point[keep], call[keep]

    def _described(self, point: Ints, call: Ints, count: int) -> pl.DataFrame:
        """The text columns, made once for each distinct chain of labels."""
        label = self.track.label[call]
        outcome = np.select(
            [self.ran.raised[call], self.ran.sparse[call]], [np.int8(1), np.int8(2)], np.int8(0)
        )
        bounds = np.append(np.flatnonzero(changes(point)), len(point))
        firsts = bounds[:-1]
        place = np.arange(len(point)) - np.repeat(firsts, np.diff(bounds))
        hashes = (
            np.add.reduceat(mix(label * len(_OUTCOMES) + outcome, place), firsts) if len(firsts) else firsts
        )
        examples, numbers = first_of_each(hashes)
        labels, known, cells = self._host.labels, self._cells_by_hash, []
        for key, first, stop in zip(
            hashes[examples].tolist(), bounds[examples].tolist(), bounds[examples + 1].tolist(), strict=True
        ):
            if key not in known:
                chain = zip(label[first:stop].tolist(), outcome[first:stop].tolist(), strict=True)
                known[key] = _cells([_with_outcome(labels[number], its) for number, its in chain])
            cells.append(known[key])
        distinct = pl.DataFrame(cells, _CHAIN_COLUMNS, orient="row")
        return rows_at(distinct, take(numbers, positions_of(point[firsts], count)))


def _is_last(point: Ints) -> Flags:
    return np.append(point[1:] != point[:-1], True)[: len(point)]


def _with_outcome(label: Label, outcome: int) -> Label:
    if not (outcome and label.signature):
        return label
    extra = (*label.signature.extra, (OUTCOME, _OUTCOMES[outcome]))
    return structs.replace(label, signature=replace(label.signature, extra=extra))


def _cells(chain: list[Label]) -> tuple[object, ...]:
    signatures: list[Signature] = []
    for outer, label in pairwise([_BLANK, *chain]):
        if signature := label.signature:
            if outer.raw and not outer.signature:  # PyProf's module marker, just outside its call
                signature = replace(signature, extra=(*signature.extra, ("repr", outer.name)))
            signatures.append(signature)
    if not signatures:
        return (None,) * len(_CHAIN_COLUMNS)
    owner = next((str(op.fact("mod")) for op in signatures if op.source == "pyprof"), None)
    return (
        encode_ops(signatures),
        list_cell([label.raw for label in chain if label.raw]),
        owner,
        signatures[0].op,
        any(is_frontend_op(signature.op) for signature in signatures),
        any(map(describes_message, signatures)),
    )
