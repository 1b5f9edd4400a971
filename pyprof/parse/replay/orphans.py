"""Gives kernels without a launching op the op of the same kernel sequence elsewhere in the trace.

These *orphans* were launched before recording began, or replayed from a graph. All other kernels are *linked*.
An orphan borrows an op only if all its candidates agree on it. It borrows a module and line only if its linked
neighbours show which of the candidates it repeats.
"""

import numpy as np
import polars as pl

from pyprof.model.collectives import is_library_kernel
from pyprof.model.large.windows import (
    array_by_windows,
    array_put_away,
    filtered,
    gathered,
    put_away,
    sorted_by,
    table_by_windows,
)
from pyprof.model.tables import TEXT, map_distinct, rows_at
from pyprof.parse.arrays import Flags, Ints, changes, positions_of, row_hashes, take
from pyprof.parse.replay.matcher import END, Candidates, Match, Reference

# How many kernels around an orphan are looked up. Fewer than 16 are often the same around another op, and the
# longer windows are tried while the candidates disagree.
WINDOWS = (16, 64, 256, 1024)
# A run that is shorter than a window is looked up whole, but one or two kernels prove nothing
SHORTEST_RUN = 3
NEIGHBOURS = 8  # linked kernels on each side of a run; enough to reach into a module that has a path
# Different shapes can launch the same grid, but then they rarely take the same time.
TIME_RATIO, TIME_SLACK_NS = 1.5, 5_000

_OP = ("ops", "markers", "op_owner", "outer_op", "node", "dir")
_IF_AGREED = ("forward_ops", "phase")
_COMPARED = (
    *("pid", "device", "stream", "kind", "kernel", "grid", "block", "duration", "launch_start", "replayed"),
    *("calls", "inner_call", "outer_call", "node_call"),
)
_PLACE = ("path", "module", "trace", "line", "line_is_def", "layer")


def with_matches(rows: pl.DataFrame) -> pl.DataFrame:
    is_orphan = pl.col("launch_start").is_null() | pl.col("replayed")
    is_kernel = pl.col("kind") == "kernel"
    possible = (is_kernel & is_orphan).any() & (is_kernel & ~is_orphan & pl.col("ops").is_not_null()).any()
    if not rows.select(possible).item():
        return rows.with_columns(matched=False)
    kernels = filtered(rows.select(*_COMPARED, *_OP, *_IF_AGREED, *_PLACE).with_row_index("row"), is_kernel)
    kernels = sorted_by(kernels, "pid", "device", "stream")
    kernels = kernels.hstack(_places_in_calls(kernels["inner_call"])).with_columns(
        orphan=is_orphan,
        new_outer=pl.col("outer_call").ne_missing(pl.col("outer_call").shift(1)),
        new_node=pl.col("node_call").ne_missing(pl.col("node_call").shift(1)),
        offset=pl.col("inner_call") - pl.col("outer_call"),
    )
    search = _Search(put_away(kernels))
    donors = search.op_donors()
    donors["ops"] = np.where(_is_whole_call(kernels, donors["ops"]), donors["ops"], -1)
    donors["place"] = search.place_donors()
    matched = np.flatnonzero(donors["ops"] >= 0)
    if not len(matched):
        return rows.with_columns(matched=False)
    return _borrow(rows, kernels, matched, {key: donor[matched] for key, donor in donors.items()})


def _places_in_calls(calls: pl.Series) -> pl.DataFrame:
    """How many kernels each one's call has, and which of them it is."""
    order = np.argsort(calls.fill_null(-1).to_numpy(), kind="stable")
    first, stop = _bounds(changes(calls.fill_null(-1).to_numpy()[order]))
    size, place = np.empty((2, len(calls)), np.int32)
    size[order], place[order] = stop - first, np.arange(len(calls)) - first
    return put_away(pl.DataFrame({"call_size": size, "call_place": place}))


class _Search:
    """Looks the orphans up among all kernels, which are sorted by stream and time.

    A *run* is one graph replay, or consecutive kernels of a stream that are all orphans or all linked.
    """

    def __init__(self, kernels: pl.DataFrame) -> None:
        self._kernels = kernels
        self._orphan: Flags = kernels["orphan"].to_numpy()
        self._replayed: Flags = kernels["replayed"].to_numpy()
        stream = row_hashes(kernels.select("pid", "device", "stream"))
        replay = np.where(self._replayed, kernels["launch_start"].fill_null(0).to_numpy(), 0)
        self._stream_start, self._stream_stop = _bounds(changes(stream))
        self._run_start, self._run_stop = _bounds(changes(stream, self._orphan, replay))

        # The reference has END before each stream, so that nothing is found across two.
        self._kernel_at = array_put_away(
            np.insert(np.arange(len(kernels)), np.flatnonzero(changes(stream)), -1)
        )
        self._position = array_put_away(np.flatnonzero(self._kernel_at >= 0))
        self._is_linked = take(~self._orphan, self._kernel_at, False)
        # Some ROCm releases record the grid with the launch call, so their orphans have only names.
        geometry = ("grid", "block") if kernels["grid"].filter(kernels["orphan"]).count() else ()
        self._tokens = array_put_away(
            take(_numbers(kernels.select("pid", "kernel", *geometry)), self._kernel_at, END)
        )
        self._reference = Reference(self._tokens)

    def op_donors(self) -> dict[str, Ints]:
        """For each orphan, a linked kernel to copy from, or -1: one for the op, and one for each of _IF_AGREED."""
        kernels = self._kernels
        facts = {"ops": _numbers(kernels.select(*_OP, "offset", "call_size", "call_place"))}
        facts |= {name: _numbers(kernels.select(name)) for name in _IF_AGREED}
        has_op = kernels["ops"].is_not_null().to_numpy()
        donors = {name: np.full(len(kernels), -1, np.int32) for name in facts}
        pending = np.flatnonzero(self._orphan)
        for size in WINDOWS:
            is_disputed = np.zeros(len(kernels), bool)
            for windows in (self._centred, self._within_run) if size == WINDOWS[0] else (self._centred,):
                orphans, starts, lengths = windows(pending, size)
                found = self._reference.find_windows(
                    self._tokens, self._position[orphans], self._position[starts], lengths, self._is_linked
                )
                found = found._replace(places=self._kernel_at[found.places])
                op_donor = found.donors(facts["ops"])
                usable = take(has_op, op_donor, False) & self._takes_as_long(orphans, found)
                for name, fact in facts.items():
                    donors[name][orphans[usable]] = found.donors(fact)[usable]
                is_disputed[orphans[(found.group >= 0) & (op_donor < 0)]] = True
                pending = pending[donors["ops"][pending] < 0]
            pending = pending[is_disputed[pending]]
            if not len(pending):
                break
        return donors

    def place_donors(self) -> Ints:
        """For each orphan, a linked kernel to copy the module and line from, or -1."""
        place = _numbers(self._kernels.select(_PLACE))
        donors = np.full(len(place), -1, np.int32)
        settled: dict[object, Ints] = {}
        for start in np.unique(self._run_start[self._orphan]).tolist():
            run = range(start, self._run_stop[start])
            whole = self._with_neighbours(run)
            if whole == run and not self._replayed[start]:
                continue
            query = self._tokens[self._position[whole.start] :][: len(whole)]
            neighbours = np.r_[whole.start : run.start, run.stop : whole.stop]
            key = (query.tobytes(), run.start - whole.start, place[neighbours].tobytes())
            if key not in settled:
                # The query is part of the reference, so it is found in one piece.
                (match,) = self._reference.find(query, shortest=len(query))
                shifts = self._kernel_at[match.offsets] - whole.start
                for neighbour in neighbours.tolist():
                    shifts = shifts[place[neighbour + shifts] == place[neighbour]]
                # The run that a candidate begins in must be linked, and reach to the candidate's end.
                shifts = shifts[
                    ~self._orphan[start + shifts] & (self._run_stop[start + shifts] >= run.stop + shifts)
                ]
                settled[key] = Candidates.of([Match(run, shifts, whole)]).donors(place)
            donors[run.start : run.stop] = settled[key]
        return donors

    def _takes_as_long(self, orphans: Ints, found: Candidates) -> Flags:
        """Whether each orphan takes about as long as its candidates. A collective's time is mostly waiting."""
        durations = self._kernels["duration"].to_numpy()
        least, most = found.extremes(durations)
        own = durations[orphans]
        is_alike = (least / TIME_RATIO - TIME_SLACK_NS <= own) & (own <= most * TIME_RATIO + TIME_SLACK_NS)
        waits = map_distinct(self._kernels["kernel"][orphans], is_library_kernel, pl.Boolean)
        return is_alike | waits.to_numpy()

    def _centred(self, orphans: Ints, size: int) -> tuple[Ints, Ints, Ints]:
        """The orphans that have room for a window around them, with its start and length."""
        starts, replayed = orphans - size // 2, self._replayed[orphans]
        low = np.where(replayed, self._run_start[orphans], self._stream_start[orphans])
        high = np.where(replayed, self._run_stop[orphans], self._stream_stop[orphans])
        fits = (starts >= low) & (starts + size <= high)
        return orphans[fits], starts[fits], np.full(fits.sum(), size)

    def _within_run(self, orphans: Ints, size: int) -> tuple[Ints, Ints, Ints]:
        """Windows inside a replay or a stream's first run, which need not be followed by the same as elsewhere."""
        orphans = orphans[self._replayed[orphans] | (self._run_start[orphans] == self._stream_start[orphans])]
        low, high = self._run_start[orphans], self._run_stop[orphans]
        lengths = np.minimum(size, high - low)
        starts = np.clip(orphans - size // 2, low, high - lengths)
        fits = lengths >= SHORTEST_RUN
        return orphans[fits], starts[fits], lengths[fits]

    def _with_neighbours(self, run: range) -> range:
        """The run and the linked kernels that touch it. A replay has nothing to do with its neighbours."""
        start, stop = run.start, run.stop
        if self._replayed[start]:
            return run
        if start > self._stream_start[start] and not self._orphan[start - 1]:
            start = max(start - NEIGHBOURS, self._run_start[start - 1])
        if stop < self._stream_stop[run.start] and not self._orphan[stop]:
            stop = min(stop + NEIGHBOURS, self._run_stop[stop])
        return range(start, stop)


def _bounds(begins: Flags) -> tuple[Ints, Ints]:
    """For each item, where its group starts and stops."""
    starts = np.flatnonzero(begins)
    group = np.cumsum(begins) - 1
    return gathered(starts, group), gathered(np.append(starts[1:], len(begins)), group)


def _numbers(table: pl.DataFrame) -> Ints:
    """A number from 0 up for each row, which is equal for equal rows."""
    return array_by_windows(
        len(table), lambda window: (row_hashes(table[window]) >> np.uint64(1)).astype(np.int64)
    )


def _is_whole_call(kernels: pl.DataFrame, donor: Ints) -> Flags:
    """Whether all kernels of the borrowed call were matched. A part would be charged the whole cost."""
    place, size = (
        take(kernels[name].to_numpy().astype(np.int64), donor) for name in ("call_place", "call_size")
    )
    call = np.cumsum(changes(np.arange(len(donor)) - place, size)) - 1
    return np.bincount(call)[call] == size


def _borrow(
    rows: pl.DataFrame, kernels: pl.DataFrame, matched: Ints, donors: dict[str, Ints]
) -> pl.DataFrame:
    """`matched` lists the kernels that borrow an op, and `donors` has the donors of each of those."""
    ids = _fresh_ids(rows, kernels, matched, donors["ops"])
    match_of_row = array_put_away(positions_of(kernels["row"].to_numpy()[matched], len(rows)))
    groups = {"ops": _OP, **{name: (name,) for name in _IF_AGREED}, "place": _PLACE}

    def in_window(window: slice) -> pl.DataFrame:
        own, match = rows[window], match_of_row[window]
        is_matched = pl.Series("matched", match >= 0)
        columns = [column.zip_with(is_matched, own[column.name]) for column in rows_at(ids, match)]
        for key, names in groups.items():
            donor = take(donors[key], match)
            theirs = rows_at(kernels.select(names), donor)
            columns += [column.zip_with(pl.Series(donor >= 0), own[column.name]) for column in theirs]
        unknown = (
            pl.when(~is_matched).then(name) for name in ("host_ns", "host_self_ns", "seq", "forward_call")
        )
        in_backward = pl.col("matched") & (pl.col("dir") == "bprop") & (pl.col("phase") != "recompute")
        return own.select(is_matched, *columns, *unknown).with_columns(
            phase=pl.when(in_backward).then(pl.lit("backward", TEXT)).otherwise("phase")
        )

    return rows.with_columns(table_by_windows(len(rows), in_window))


def _fresh_ids(rows: pl.DataFrame, kernels: pl.DataFrame, matched: Ints, donors: Ints) -> pl.DataFrame:
    """The borrowed calls keep their structure, under ids of their own."""
    theirs = rows_at(kernels.select("calls", "outer_call", "offset", "new_outer", "new_node", "node"), donors)
    follows_gap = np.diff(matched, prepend=-2) > 1
    first_free = rows.select(pl.max_horizontal("inner_call", "node_call").max()).item() + 1
    span = (theirs["offset"].max() or 0) + 1  # type: ignore[operator]

    def fresh(begins: str) -> pl.Series:
        # Each kernel that borrows nothing uses up an id too.
        begun = np.cumsum(theirs[begins].to_numpy() | follows_gap) + matched - np.arange(len(matched))
        return pl.Series(first_free + begun * span)

    outer = fresh("new_outer")
    return theirs.select(
        calls=pl.col("calls") + (outer - pl.col("outer_call")),
        seqs=pl.col("calls") * 0 - 1,
        outer_call=outer,
        inner_call=outer + pl.col("offset"),
        node_call=pl.when(pl.col("node").is_not_null()).then(fresh("new_node")),
    )
