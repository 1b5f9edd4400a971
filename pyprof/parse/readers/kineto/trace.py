"""Reads a torch.profiler (Kineto) trace, from torch 1.8 on."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from pyprof.model.collectives import RECORD
from pyprof.model.copies import with_copy_columns
from pyprof.model.errors import InputError
from pyprof.model.facts import Facts
from pyprof.model.large.piles import Pile
from pyprof.model.large.windows import filtered, sorted_by
from pyprof.model.signature import Signature, encode_ops
from pyprof.model.tables import ALLOCATIONS, TEXT, Schema, conform, map_distinct, rows_at
from pyprof.parse.events import (
    CALLS,
    GPU_WORK,
    LAUNCH_DETAILS,
    RANGES,
    SYNC_DETAILS,
    Events,
    RangeText,
    first_with_id,
    known_id,
    launch_keys,
    stack_tables,
)
from pyprof.parse.readers.kineto.args import Args, describe_op, forward_thread
from pyprof.parse.readers.kineto.columns import (
    dimensions,
    integer_table,
    integers,
    strings,
    texts,
    times_and_threads,
    whole_number,
)
from pyprof.parse.readers.kineto.machine import gpu_finder, with_group_size
from pyprof.parse.readers.kineto.pairing import HALVES, paired
from pyprof.parse.readers.kineto.processes import Processes
from pyprof.parse.readers.kineto.trace_json import Event, Header, TraceJson
from pyprof.parse.source import Source

_ROLES = {
    "cpu_op": "torch",
    "operator": "torch",
    "user_annotation": "annotation",
    "python_function": "python",
    "runtime": "call",  # of any back end: cuda_runtime, xpu_driver, privateuse1_runtime…
    "driver": "call",
    "kernel": "kernel",
    "mtia_ccp_events": "kernel",
    "gpu_memcpy": "memcpy",
    "memcpy": "memcpy",
    "gpu_memset": "memset",
    "memset": "memset",
    "cuda_sync": "sync",
    "[memory]": "allocation",  # instants, told by name: they had no category at first
}
_MEMORY_EVENTS = ("[memory]", "[OutOfMemory]")
# torch's numbers for the types of device. ROCm's GPUs go by `cuda` too.
_DEVICE_TYPES = {
    1: "cuda",
    6: "cuda",
    9: "xla",
    12: "xpu",
    13: "mps",
    15: "hpu",
    19: "mtia",
    20: "privateuse1",
}
_MTIA_SYNCS = r"(?i)event_?(record|wait)|wait_?event"  # they are listed among the device's work
_EVENTS_WORTH_A_TABLE = 10_000  # making a table has a fixed cost, so rare categories wait
_BATCHES_HELD = 16  # a waiting event keeps its whole block of the file in memory
_WORK_ROLES = ("kernel", "memcpy", "memset")
_OTHER_TORCH_CATEGORIES = {"Trace", "cuda_profiler_range", "cpu_instant_event", "overhead"}
_NO_WORK = {*_OTHER_TORCH_CATEGORIES, "gpu_user_annotation", "cuda_event", "external_correlation"}
_COUNTERS_ONLY = (
    "the trace holds CUPTI counter ranges in place of kernel events, and those have no real times; "
    "record it again without profiler_metrics"
)
_RANGE_ROLES = ("python", "annotation", "torch")
_LANE = {"lane": pl.Int32}  # the `pid` of a device's events
_COLUMNS: dict[str, Schema] = {
    **{role: {**RANGES, "external": pl.Int64} for role in _RANGE_ROLES},
    **{role: {**GPU_WORK, **_LANE} for role in _WORK_ROLES},
    "call": {**CALLS, **LAUNCH_DETAILS, "external": pl.Int64},
    "sync": {**SYNC_DETAILS, **_LANE},
    "allocation": ALLOCATIONS,
}


def read(source: Source) -> Events:
    trace, reader = TraceJson(source), _Reader(source)
    for batch in trace.batches():
        reader.add(batch)
    return reader.events(trace.headers)


@lru_cache(maxsize=1024)
def _role(category: str | None) -> str | None:
    """An event can list several categories."""
    names = [name.strip() for name in (category or "").lower().split(",")]
    names += [name.rpartition("_")[2] for name in names if name.endswith(("_runtime", "_driver"))]
    return next((_ROLES[name] for name in names if name in _ROLES), None)


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._categories: set[str | None] = set()
        self._text_ids: dict[tuple[str | None, str, bool, bytes], int] = {}
        self._waiting: dict[str | None, list[Event]] = defaultdict(list)
        self._halves: list[Event] = []
        self._processes = Processes()
        self._batches = 0
        self._memory_types: set[int] = set()
        self._kernels_have_grids = False
        self._tables: dict[str, Pile] = defaultdict(Pile)

    def add(self, batch: list[Event]) -> None:
        waiting = self._waiting
        for event in batch:
            if event.ph == "X":
                waiting[event.cat].append(event)
            elif event.name in _MEMORY_EVENTS:
                waiting["[memory]"].append(event)
            elif event.ph == "M":
                if event.name == "process_name" and event.args:
                    self._processes.note_name(event.pid, event.args.name)
            elif type(event.ph) is str and event.ph in HALVES:
                self._halves.append(event)
        self._categories.update(waiting)
        self._batches += 1
        self._convert(at_least=1 if self._batches % _BATCHES_HELD == 0 else _EVENTS_WORTH_A_TABLE)

    def _convert(self, at_least: int) -> None:
        for category in [category for category, events in self._waiting.items() if len(events) >= at_least]:
            events = self._waiting.pop(category)
            role = _role(category)
            if category is None:  # torch.autograd.profiler's own export, before Kineto
                events = [event for event in events if event.pid == "CPU functions"]
                role = "torch" if events else None
            if role:
                self._keep(role, self._table_of(events, role))
            elif category not in _NO_WORK:
                launched = sum(bool(event.args and event.args.correlation) for event in events)
                self._source.warnings.add(
                    f"left out an event of the unknown category {category!r:.60}, which may be a device's work",
                    launched,
                )

    def _join_halves(self) -> None:
        """Pair begin and end events. An op without an end is dropped, as it would own all later work."""
        complete, never_ended, never_begun = paired(self._halves, lambda half: _role(half.cat) in _WORK_ROLES)
        self._halves = []
        for event in complete:
            self._waiting[event.cat].append(event)
        self._categories.update(self._waiting)
        lost = sum(event.cat is None or bool(_role(event.cat)) for event in never_begun)
        self._source.warnings.add("left out an end event without a begin", lost)
        for role in dict.fromkeys(_ROLES.values()):
            events = [event for event in never_ended if _role(event.cat) == role]
            if events and role in ("annotation", "python"):
                self._keep(role, self._table_of(events, role).drop("end"))
                self._source.warnings.add("a range never ended, so it lasts to the trace's end", len(events))
            else:
                self._source.warnings.add("left out a begin event without an end", len(events))

    def _table_of(self, events: list[Event], role: str) -> pl.DataFrame:
        table = pl.DataFrame(times_and_threads(events, self._processes.id_of))
        args: list[Any] = [] if role == "python" else [event.args or Args() for event in events]
        if role != "annotation" and args and args[0].rank is not None:  # as tools that merge traces write it
            for pid, rank in set(zip(table["pid"], integers(args, "rank"), strict=True)):
                self._processes.note_rank(pid, rank)
        if role == "sync":
            return _sync_details(args).with_columns(lane=table["pid"])
        if role == "allocation":
            self._memory_types.update(integers(args, "memory_type").drop_nulls().unique())
            return _allocations(table.with_columns(name=texts(events, "name")), args)
        if role == "call":
            return table.with_columns(**_call_columns(events, args, not self._kernels_have_grids))
        if role in _WORK_ROLES:
            work = self._work(table.with_columns(kind=pl.lit(role, TEXT), kernel=texts(events, "name")), args)
            if events[0].cat == "mtia_ccp_events":
                work = work.remove(pl.col("kernel").cast(pl.String).str.contains(_MTIA_SYNCS))
            return work
        return table.with_columns(**self._range_columns(events, args, role))

    def _range_columns(self, events: list[Event], args: list[Any], origin: str) -> dict[str, pl.Series]:
        ids = self._text_ids
        if origin == "python":
            names = texts(events, "name")
            number = map_distinct(
                names, lambda name: ids.setdefault((name, origin, False, b"{}"), len(ids)), pl.Int32
            )
            return {"text": number}
        columns = {"counter": integers(args, "seq"), "external": _external(args)}
        numbers, encode = [], msgspec.json.encode
        numbered = (columns["counter"] >= 0).fill_null(False).to_list()
        for event, its_args, has_seq in zip(events, args, numbered, strict=True):
            # What is left without the counters is a key for the signature.
            its_args.seq = its_args.external = its_args.old_external = None
            numbers.append(ids.setdefault((event.name, origin, has_seq, encode(its_args)), len(ids)))
        return columns | {"text": pl.Series(numbers, dtype=pl.Int32)}

    def _work(self, table: pl.DataFrame, args: list[Any]) -> pl.DataFrame:
        own_ops = [None if its_args.collective is None else self._collective(its_args) for its_args in args]
        work = table.hstack(integer_table(args, "correlation", "device", "stream", "graph_id", "graph_node"))
        work = work.with_columns(
            # On the GPU's rows, `pid` is the device and `tid` the stream.
            device=pl.coalesce("device", pl.col("pid").replace(self._processes.recorded)),
            stream=pl.coalesce("stream", "tid"),
            own_ops=pl.Series(own_ops, dtype=TEXT),
            copy_bytes=integers(args, "bytes"),
            **{field: dimensions(args, field) for field in ("grid", "block")},
            **{field: known_id(field, least=1) for field in ("graph_id", "graph_node")},
        )
        if work["kind"][0] == "kernel":
            self._kernels_have_grids = not work["grid"].has_nulls()
        return work.drop("tid").rename({"pid": "lane"})

    def _collective(self, args: Any) -> str:
        return encode_ops([self._describe(RECORD, msgspec.json.encode(args))[0]])

    def _keep(self, role: str, table: pl.DataFrame) -> None:
        self._tables[role].add(conform(table, _COLUMNS[role]))

    def _table(self, *roles: str) -> pl.DataFrame:
        parts = [self._tables.pop(role).whole() for role in roles if role in self._tables]
        return stack_tables(parts, _COLUMNS[roles[0]])

    def _describe(self, name: str, description: bytes) -> tuple[Signature, tuple[str, ...]]:
        try:
            return describe_op(name, description)
        except ValueError:
            self._source.warnings.add("could not read an op's arguments")
            return Signature(name, source="kineto"), ()

    def events(self, headers: list[Header]) -> Events:
        self._join_halves()
        self._convert(at_least=1)
        ranges, work = self._table(*_RANGE_ROLES), with_copy_columns(self._table(*_WORK_ROLES))
        calls, details, allocations = map(self._table, ("call", "sync", "allocation"))
        known = self._categories & _OTHER_TORCH_CATEGORIES or any(header.schema_version for header in headers)
        if not (known or len(ranges) or len(calls) or len(work) or len(allocations)):
            cut_off = any("cut off" in warning for warning in self._source.warnings)
            cause = (
                "is cut off before any torch.profiler event" if cut_off else "holds no torch.profiler events"
            )
            raise InputError(self._source.name, cause)
        range_texts = [
            RangeText(
                name or "",
                origin,
                numbered,
                *self._describe(name or "", description),
                forward_thread(description),
            )
            if origin != "python"
            else RangeText(name or "", origin)
            for name, origin, numbered, description in self._text_ids
        ]
        # Torch 1.x lists an op after those inside it, but ids always grow with nesting.
        ranges = sorted_by(ranges, "external")
        pids = (calls if len(work) and len(calls) else ranges)["pid"].unique().drop_nulls().to_list()
        if len(pids) > 1 and len(calls):
            work = self._processes.with_owners(work, calls, self._source.warnings)
            owners = work.select("lane", "pid").unique().filter(pl.col("lane").is_unique())
            details = details.drop("pid").join(owners, "lane", "left", maintain_order="left")
        work, details = work.drop("lane"), details.drop("lane")
        gpu_of, has_gpu = gpu_finder(headers)
        gpu = map_distinct(work["device"], gpu_of)
        work = _with_launch_geometry(work, calls).with_columns(gpu=gpu)
        distributed = next(
            (header.distributed for header in headers if isinstance(header.distributed, dict)), {}
        )
        rank, world_size = (whole_number(distributed.get(key)) for key in ("rank", "world_size"))
        range_texts = with_group_size(range_texts, distributed)
        ranks = self._processes.ranks(pids)
        if len(pids) > 1:  # a merged trace keeps the header of one of its parts
            rank = None
        elif rank is not None:
            ranks = {}
        counters_only = "cuda_profiler_range" in self._categories and "kernel" not in work["kind"]
        facts = Facts(empty=_COUNTERS_ONLY if counters_only else None, world_size=world_size or None)
        launch_details = calls.select(*LAUNCH_DETAILS).drop_nulls("kernel")
        calls, ranges = _on_their_ops_threads(calls, ranges).select(*CALLS), ranges.select(*RANGES)
        side_tables: dict[str, Any] = {"sync_details": details, "allocations": allocations, "ranks": ranks}
        return Events(
            self._source.name,
            "torch",
            range_texts,
            ranges,
            calls,
            work,
            rank,
            has_gpu,
            facts,
            launch_details=launch_details,
            accelerator=min(
                (_DEVICE_TYPES.get(each, "unknown") for each in self._memory_types - {0}), default=None
            ),
            **side_tables,
        )


def _sync_details(args: list[Any]) -> pl.DataFrame:
    details = integer_table(args, "correlation", "device", "stream", "event", "record", "record_stream")
    return details.select("correlation", *map(known_id, details.columns[1:]))


def _allocations(table: pl.DataFrame, args: list[Any]) -> pl.DataFrame:
    change = pl.lit(integers(args, "change"))
    action = pl.when(change < 0).then(pl.lit("free")).otherwise(pl.lit("alloc"))
    return table.select(
        "start",
        "pid",
        "tid",
        *integer_table(args, "address", "allocated", "reserved"),
        action=pl.when(pl.col("name") == "[OutOfMemory]").then(pl.lit("oom")).otherwise(action),
        device=pl.when(integers(args, "memory_type") != 0).then(integers(args, "memory_device")),
        bytes=change.abs(),
    )


def _call_columns(events: list[Event], args: list[Any], with_geometry: bool) -> dict[str, pl.Series]:
    names = texts(events, "name")
    # Only HIP's launches name their kernels, which matters where those were captured and so never ran.
    is_hip = any(name.startswith("hip") for name in names.unique().drop_nulls())
    with_geometry |= is_hip
    return {
        "name": names,
        **({"kernel": strings(args, "launched")} if is_hip else {}),
        "correlation": integers(args, "correlation"),
        "external": _external(args),
        **{field: dimensions(args, field) for field in ("grid", "block") if with_geometry},
    }


def _external(args: list[Any]) -> pl.Series:
    external = integers(args, "external")
    return external if external.count() else integers(args, "old_external")


def _with_launch_geometry(work: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """Fill in grids and blocks from the launch calls, which is the only place where some ROCm releases have them."""
    keys = launch_keys(work, calls)
    geometry = ("grid", "block")
    launches = filtered(
        calls.select(*keys, "start", *geometry), pl.all_horizontal(pl.col(geometry).is_not_null())
    )
    if launches.is_empty():
        return work
    theirs = rows_at(launches.select(geometry), first_with_id(launches, work, keys))
    return work.with_columns(work[part].fill_null(theirs[part]) for part in geometry)


def _on_their_ops_threads(calls: pl.DataFrame, ranges: pl.DataFrame) -> pl.DataFrame:
    """Move API calls to the thread of the op that they name, where a release gave them a pthread id that no op has."""
    stray = ~pl.col("tid").is_in(ranges["tid"].unique().implode())
    if not calls.select(stray.any()).item():
        return calls
    ops = (
        ranges.select("pid", "external", op_start="start", op_end="end", op_tid="tid")
        .drop_nulls()
        .unique(["pid", "external"])
    )
    inside = stray & (pl.col("op_start") <= pl.col("start")) & (pl.col("end") <= pl.col("op_end"))
    joined = calls.join(ops, ["pid", "external"], "left", maintain_order="left")
    return joined.with_columns(tid=pl.when(inside).then("op_tid").otherwise("tid"))
