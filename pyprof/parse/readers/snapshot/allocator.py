"""Reads what `torch.cuda.memory._dump_snapshot` writes: the allocator's last state, and what led to it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from pyprof.model.errors import InputError
from pyprof.model.facts import Facts
from pyprof.model.tables import ALLOCATIONS, TEXT, WORK, Capture, Schema, conform
from pyprof.parse.readers.snapshot import plain_pickle, pools
from pyprof.parse.readers.snapshot.stacks import ENGINE, Place, Stacks
from pyprof.parse.source import MIB, Source

MAX_BYTES = 1024 * MIB  # a snapshot takes several times its size in memory
_LARGEST = 2**53  # no real size or time is larger
_NO_KERNELS = "is a snapshot of the allocator, which holds no kernels; `pyprof memory` explains it"
_ACTIONS = {
    "alloc": "alloc",
    "free_requested": "free",
    "free": "free",
    "free_completed": "complete",
    "oom": "oom",
    **dict.fromkeys(("segment_alloc", "segment_map"), "reserve"),
    **dict.fromkeys(("segment_free", "segment_unmap"), "release"),
}
_ENTRY: Schema = {
    "action": TEXT,
    **dict.fromkeys(("address", "bytes", "time", "device_free", "stack", "stream", "pool"), pl.Int64),
}
_PENDING_STATES = ("active_pending_free", "active_awaiting_free")
_ACTION = pl.col("action")
_Row = tuple[Any, ...]


def read(source: Source) -> Capture:
    data = bytearray()
    for block in source.blocks():
        data += block
        if len(data) > MAX_BYTES:
            raise InputError(source.name, f"is a pickle larger than the limit of {MAX_BYTES // MIB:,} MiB")
    try:
        reader = _Reader(source, most_entries=min(len(data), plain_pickle.MAX_CONTAINERS))
        content, data = bytes(data), bytearray()
        return reader.capture(plain_pickle.loads(content))
    except plain_pickle.NotPlainError as error:
        raise InputError(source.name, f"is a pickle that {error}") from error


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < _LARGEST else None


def _address(value: Any) -> int | None:
    return value % 2**63 if type(value) is int else None


def _stream_and_pool(entry: dict[str, Any]) -> tuple[int, int | None]:
    """A pool's id is a pair of small numbers, and that of the common pool is (0, 0)."""
    pair: Any = entry.get("segment_pool_id", entry.get("pool_id"))
    first, second = map(_count, pair) if type(pair) in (tuple, list) and len(pair) == 2 else (0, 0)
    return _address(entry.get("stream")) or 0, _address(((first or 0) << 32) + (second or 0)) or None


def _as_reserved(segment: dict[str, Any]) -> _Row:
    address, size = _address(segment.get("address")), _count(segment.get("total_size")) or 0
    return "reserve", address, size, None, None, 0, *_stream_and_pool(segment)


class _Reader:
    def __init__(self, source: Source, most_entries: int) -> None:
        self._source, self._entries_left = source, most_entries
        self._stacks = Stacks()
        self._odd: list[Any] = []

    def capture(self, snapshot: Any) -> Capture:
        if type(snapshot) is list and all(type(each) is dict for each in snapshot):
            snapshot = {"segments": snapshot}  # as torch.cuda.memory_snapshot() gives it
        if type(snapshot) is not dict:
            plain_pickle.check_depth([snapshot])
            raise self._no_snapshot()
        segments, histories = snapshot.pop("segments", None), snapshot.pop("device_traces", None)
        plain_pickle.check_depth(snapshot)
        if type(segments) is not list and type(histories) is not list:
            raise self._no_snapshot()
        by_device = defaultdict(list)
        for segment in self._entries(segments):
            if "blocks" not in segment:
                raise self._no_snapshot()
            by_device[_count(segment.get("device")) or 0].append(segment)
        histories = {device: each for device, each in enumerate(self._listed(histories)) if each}
        tables = {
            device: self._device(by_device.get(device), histories.get(device))
            for device in sorted({*by_device, *histories})
        }
        plain_pickle.check_depth(self._odd)
        events = [table.with_columns(device=pl.lit(device)) for device, table in tables.items()]
        rows = self._placed(pl.concat(events)) if events else None
        timed = rows is not None and rows.select(pl.col("time").count() > 0).item()
        facts = Facts(
            empty=_NO_KERNELS,
            allocations_untimed=not timed,
            expandable_segments=any(
                each.get("is_expandable") is True for its in by_device.values() for each in its
            ),
        )
        allocations = conform({} if rows is None else _with_start(rows, timed), ALLOCATIONS)
        return Capture(self._source.name, "snapshot", conform({}, WORK), allocations=allocations, facts=facts)

    def _no_snapshot(self) -> InputError:
        return InputError(self._source.name, "is a pickle, but no snapshot of torch's allocator")

    def _listed(self, values: Any) -> list[Any]:
        """The values if they are a list. Entries are counted, since a small pickle can refer to one list many
        times.
        """
        if type(values) is not list:
            self._source.warnings.add("left out a part of the snapshot that is no list", values is not None)
            return []
        self._entries_left -= len(values)
        if self._entries_left < 0:
            raise plain_pickle.NotPlainError("repeats its lists beyond the limit of one entry for each byte")
        return values

    def _entries(self, values: Any) -> Iterator[dict[str, Any]]:
        for value in self._listed(values):
            if type(value) is dict:
                yield value
            else:
                self._odd.append(value)
                self._source.warnings.add("left out an entry of the snapshot that is no dict")

    def _history(self, history: Any) -> Iterator[_Row]:
        for entry in self._entries(history):
            name = entry.get("action")
            if action := type(name) is str and _ACTIONS.get(name):
                frames = None if action == "complete" else entry.get("frames")
                numbers = map(_count, (entry.get("size"), entry.get("time_us"), entry.get("device_free")))
                stack = self._stacks.number(frames)
                yield action, _address(entry.get("addr")), *numbers, stack, *_stream_and_pool(entry)

    def _active_blocks(self, segment: dict[str, Any]) -> Iterator[_Row]:
        address, pool = _address(segment.get("address")), _stream_and_pool(segment)
        for block in self._entries(segment["blocks"]):
            address = _address(block.get("address", address))
            state = block.get("state")
            if state == "active_allocated" or state in _PENDING_STATES:
                # Before torch 2.1, the request and its frames were in `history`.
                request = next(self._entries(block.get("history")), block)
                size = request.get("real_size") or block.get("requested_size") or block.get("size")
                action, stack = "defer" if state in _PENDING_STATES else "held", request.get("frames")
                yield action, address, _count(size), None, None, self._stacks.number(stack), *pool
            address = None if address is None else _address(address + (_count(block.get("size")) or 0))

    def _table(self, rows: Iterator[_Row]) -> pl.DataFrame:
        table = pl.DataFrame(list(rows), _ENTRY, orient="row")
        self._source.warnings.add("left out an allocation without a usable size", table["bytes"].null_count())
        return table.drop_nulls("bytes")

    def _device(self, segments: list[dict[str, Any]] | None, history: Any) -> pl.DataFrame:
        """One device's events. Old entries drop out of the history, so the first state is deduced from the last."""
        last = self._table(map(_as_reserved, segments or ()))
        active = self._table(row for segment in segments or () for row in self._active_blocks(segment))
        events = pools.with_pools(self._table(self._history(history)), last)
        events = pools.with_delays(events, active.filter(action="defer"))
        seen = events.filter(_ACTION.is_in(["alloc", "free"]))["address"].drop_nulls()
        held = active.filter(_ACTION == "held", ~pl.col("address").is_in(seen.implode()).fill_null(False))
        start = pl.DataFrame([("reserve", None, 0, None, None, 0, None, None)], _ENTRY, orient="row")
        at_end = min(sum(last["bytes"].to_list()), _LARGEST)
        at_first = min(max(at_end - events.select(pools.GROWTH.sum()).item(), 0), _LARGEST)
        first_state = pl.concat([start, pools.first_sizes(events, last), held], how="diagonal")
        return pl.concat(
            [
                first_state.with_columns(reserved=pl.lit(at_first, pl.Int64)),
                events.with_columns(reserved=pools.GROWTH.cum_sum() + at_first),
            ]
        )

    def _placed(self, events: pl.DataFrame) -> pl.DataFrame:
        places = pl.DataFrame(self._stacks.places, [(name, TEXT) for name in Place._fields], orient="row")
        events = _without_borrowed_stacks(events)
        events = events.hstack(places[events["stack"]])
        # If only Python stacks were recorded, an event without a stack ran on the autograd thread.
        framed = (pl.col("stack") > 0).any().over("action")
        is_bare = (pl.col("stack") == 0) & _ACTION.is_in(["alloc", "free", "oom"]) & framed
        is_bare &= ~pl.col("node").is_not_null().any()
        phase = pl.when(is_bare).then(pl.lit("backward", TEXT)).otherwise("phase")
        # A loss that is no module is still part of the forward pass.
        known = pl.when((_ACTION == "alloc") & ~phase.is_in(["other", "data"])).then(phase)
        until = (
            pl.when((_ACTION == "oom") & (phase == "other")).then("action").otherwise(known).backward_fill()
        )
        between = (known.forward_fill() == "forward") & until.is_in(["backward", "oom"])
        # The engine's frames don't name the node whose results it is handling.
        last_node = pl.when((_ACTION == "alloc") & (pl.col("node") != ENGINE)).then("node").forward_fill()
        after = pl.format("after {}", last_node.over("device")).cast(TEXT).fill_null(pl.col("node"))
        return events.with_columns(
            phase=pl.when((phase == "other") & between.over("device"))
            .then(pl.lit("forward", TEXT))
            .otherwise(phase),
            node=pl.when(pl.col("node") == ENGINE).then(after).otherwise("node"),
            line_is_def=pl.when(pl.col("line").is_not_null()).then(False),
        ).drop("stack")


def _without_borrowed_stacks(events: pl.DataFrame) -> pl.DataFrame:
    """Drop the stacks of frees that only repeat those of their allocations, as under `context="alloc"`."""
    stack, is_free = pl.col("stack"), _ACTION == "free"
    of_alloc = pl.when(_ACTION == "alloc").then(stack).forward_fill().over("device", "address")
    borrowed = (stack == of_alloc).filter(is_free).all()
    return events.with_columns(stack=pl.when(is_free & borrowed).then(0).otherwise(stack))


def _with_start(events: pl.DataFrame, timed: bool) -> pl.DataFrame:
    """Add `start`. In a snapshot without times, it only gives the order."""
    time = pl.col("time").cum_max().forward_fill().backward_fill().over("device")
    start = time.fill_null(time.min()) * 1000 if timed else pl.int_range(pl.len()).over("device")
    return events.with_columns(start=start).drop("time")
