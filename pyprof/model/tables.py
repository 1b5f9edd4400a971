"""The tables that pass between the stages. Times are integer nanoseconds; unknown is null.

Text is Categorical, so each string is stored once. Decode, classify and price a column's distinct
values (`map_distinct`), never its rows.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.errors import Warnings
from pyprof.model.facts import Facts
from pyprof.model.large.piles import is_long
from pyprof.model.large.windows import by_windows, each_window, put_away, table_by_windows
from pyprof.model.signature import compact_json

Schema = Mapping[str, Any]
Table = TypeVar("Table", pl.Series, pl.DataFrame)
TEXT = pl.Categorical()
COPY_KINDS = ("memcpy", "memset")

# One row per piece of work, ordered by start.
WORK: Schema = {
    "kind": TEXT,  # kernel, graph, memcpy, memset or cpu
    "start": pl.Int64,  # null in PyProf's own records and in logs without timestamps
    "duration": pl.Int64,
    "pid": pl.Int64,
    "rank": pl.Int64,
    "tid": pl.Int64,  # the launching thread
    "device": pl.Int64,  # null for cpu rows
    "stream": pl.Int64,
    "gpu": TEXT,  # Gpu.encode()
    "kernel": TEXT,  # demangled; a copy is `Memcpy HtoD (Pageable -> Device)`; a cpu row has its op
    "short_name": TEXT,
    "grid": TEXT,  # `4,2,1`
    "block": TEXT,
    "copy_bytes": pl.Int64,  # as recorded, for memcpy and memset
    "copy_direction": TEXT,  # of a memcpy: HtoD, DtoH, DtoD, PtoP, HtoH, or with A for an array
    "copy_pageable": pl.Boolean,  # one of its ends is pageable host memory
    "correlation": pl.Int64,  # the launch call's id in its process
    "graph_id": pl.Int64,  # the CUDA graph that replayed it, and its node there
    "graph_node": pl.Int64,
    "graph_size": pl.Int64,  # the tokens or requests that the graph was captured for, where its capture says
    "launch_start": pl.Int64,  # the host's launch call
    "launch_end": pl.Int64,
    "ops": TEXT,  # encode_ops() of the op calls around the launch, outermost first
    "calls": pl.List(pl.Int64),  # an id for each of those calls, unique in the capture; null without ops
    "seqs": pl.List(pl.Int64),  # each one's autograd sequence number, or -1
    "host_ns": pl.Int64,  # the innermost call's time on the host
    "host_self_ns": pl.Int64,  # the same, less the ops inside it
    "node": TEXT,  # the autograd node around the launch, such as `AddmmBackward0`
    "node_call": pl.Int64,  # an id for that run of the node
    "forward_ops": TEXT,  # for a row in a node: `ops` down to the call that created the node
    "forward_call": pl.Int64,  # the outermost of those calls: `calls[0]` of its own rows
    "dir": TEXT,  # bprop inside an autograd node (recompute too), else fprop
    "seq": pl.Int64,  # PyProf's seqId
    "alt_seq": TEXT,  # PyProf's altSeqId, comma-joined
    "sub": pl.Int64,  # PyProf's subSeqId: the kernel's place in its call
    "mod": TEXT,  # PyProf's Module column
    "markers": TEXT,  # JSON list of the raw PyProf argument and module markers
    "layer": TEXT,  # JSON list of `layer:` names, outermost first
    "ranges": TEXT,  # JSON list of the user's other ranges (NVTX, record_function), outermost first
    "trace": TEXT,  # JSON list of `file:line` frames, outermost first
    "path": TEXT,  # the nn.Module path, dot-separated
    "module_class": TEXT,
    "line": TEXT,  # the innermost line of user code
    "line_is_def": pl.Boolean,  # the line is only where the calling function starts
    "phase": TEXT,  # forward, backward, recompute, optimizer, data or other
    "step": pl.Int64,
    "replayed": pl.Boolean,  # launched as a node of a CUDA or HIP graph
    "matched": pl.Boolean,  # the attribution is borrowed from the same kernel sequence elsewhere
}

# What stage 3 adds to each row of WORK.
PRICES: Schema = {
    "op": TEXT,  # the priced op without `aten::`; if none could be priced, the innermost op
    "call": pl.Int64,  # the priced call
    "shape": TEXT,  # its input shapes, such as `[[64, 784], [784, 500]]`
    "signature": TEXT,  # encode_ops() of that one op as priced: ATen name, deduced arguments filled in
    "params": TEXT,
    "flops": pl.Int64,
    "bytes": pl.Int64,
    "weight_bytes": pl.Int64,  # the part of those that is experts' weights
    "basis": TEXT,  # exact, inferred, matched or none; flops and bytes are null for none
    "unpriced": TEXT,  # why the basis is none; analysis/measures/coverage.py explains each reason
    "helper": pl.Boolean,  # another kernel of the call does the work
    "category": TEXT,
    "dtype": TEXT,  # the arithmetic's type: a torch name, or `tf32`
    "tc": TEXT,  # PyProf's TC column: 1, 0, - or na
    "peak_flops": pl.Float64,  # per second, for this row's dtype and use of tensor cores
    "peak_bytes": pl.Float64,  # per second
    "ideal_ns": pl.Float64,  # the roofline's time
    "tflops": pl.Float64,
    "gbps": pl.Float64,
    "bound": TEXT,  # compute or memory
    "eff": pl.Float64,  # ideal_ns / duration; above 1 is kept
}

# What the host did besides launching, for blaming idle time.
HOST: Schema = {
    "activity": TEXT,  # data (waiting for a batch), sync (a call that waits for the GPU) or alloc
    "name": TEXT,  # the range or API call, such as `cudaStreamSynchronize`
    "start": pl.Int64,
    "end": pl.Int64,
    "pid": pl.Int64,
    "tid": pl.Int64,
    "op": TEXT,  # the outermost op around it, such as `aten::item`
    "path": TEXT,
    "line": TEXT,
    "line_is_def": pl.Boolean,
}

# A shorter gap between launches has no spells. It is put down to the op that ends it.
SHORTEST_GAP_NS = 100_000

# What the host did in the long gaps between its launches, in order. The spells of a process don't overlap.
SPELLS: Schema = {
    "start": pl.Int64,
    "end": pl.Int64,
    "pid": pl.Int64,
    "tid": pl.Int64,
    "name": TEXT,  # the innermost range: an op, a node, a Python function or the user's own
    "op": TEXT,  # the outermost op
    "path": TEXT,
    "line": TEXT,
    "line_is_def": pl.Boolean,
    "phase": TEXT,
}

# A row belongs to the step in which it was launched, so a step's GPU work can outlast `end`.
STEPS: Schema = {
    "pid": pl.Int64,
    "step": pl.Int64,
    "start": pl.Int64,
    "end": pl.Int64,
    "partial": pl.Boolean,
    "source": TEXT,  # marker (ProfilerStep# or ours), optimizer, model (its calls), or kernels (a repeating sequence)
    # Where a model is served or generates:
    "kind": TEXT,  # prefill, decode or mixed
    "tokens": pl.Int64,  # new ones, without padding
    "requests": pl.Int64,
    "repeated_tokens": pl.Int64,  # earlier ones that it ran again, for want of a cache
}

# The calls that make a stream wait for another, or the host for a device.
SYNCS: Schema = {
    # `record`, `wait` and `query` are calls on an event. `event`, `stream` and `device` are what the host waits
    # for.
    "kind": TEXT,
    "start": pl.Int64,  # of the host's call
    "end": pl.Int64,
    "pid": pl.Int64,
    "tid": pl.Int64,
    "correlation": pl.Int64,
    "device": pl.Int64,
    "stream": pl.Int64,  # on which the event is recorded, that waits, or that the host waits for
    "event": pl.Int64,
    "record": pl.Int64,  # the correlation of the call that last recorded the event, where the trace says
    "record_stream": pl.Int64,
}

# The allocator's events, in order of time.
ALLOCATIONS: Schema = {
    # alloc, free or oom (a request that failed); reserve or release (the allocator's pool changes);
    # held (the block was there at the start) or tag (the block at that address is of that kind);
    # defer (the block just freed must wait for another stream) or complete (that wait is over)
    "action": TEXT,
    "start": pl.Int64,
    "pid": pl.Int64,
    "tid": pl.Int64,
    "device": pl.Int64,  # null for the host
    "address": pl.Int64,
    "bytes": pl.Int64,
    "allocated": pl.Int64,  # the allocator's own sums, after the event
    "reserved": pl.Int64,
    "device_free": pl.Int64,  # what the driver had left at an oom
    "stream": pl.Int64,  # whose pool it is in; only snapshots have this and `pool`
    "pool": pl.Int64,  # the private pool that it is in, such as a CUDA graph's
    "kind": TEXT,  # as in a TensorMark; in a snapshot, what the frames suggest
    "seq": pl.Int64,  # of the autograd node that the op made or ran in
    "trace": TEXT,
    "op": TEXT,  # the outermost op around it; the innermost is nearly always `aten::empty`
    "node": TEXT,
    "path": TEXT,
    "line": TEXT,
    "line_is_def": pl.Boolean,
    "phase": TEXT,
}

# Samples of the GPUs' own counters, in order of time. Each covers a whole GPU, whichever process used it.
COUNTERS: Schema = {
    "time": pl.Int64,
    "device": pl.Int64,
    "sm_percent": pl.Int64,  # of the multiprocessors' cycles, those with work resident
    "tensor_percent": pl.Int64,  # and those in which the tensor cores worked
    "read_percent": pl.Int64,  # of the memory's bandwidth
    "write_percent": pl.Int64,
    "clock_hz": pl.Int64,
}

# The launches that were captured into graphs, in order. Records don't keep them: matched rows have what they need.
CAPTURED: Schema = {
    "graph": pl.Int64,
    "begun": pl.Int64,  # when its capture began
    "around": TEXT,  # the `ops` around that moment
    "has_branches": pl.Boolean,  # its graph forks, so the nodes can run in another order
    "from_warm_up": pl.Boolean,  # the kernel and its grid are those of an equal call that ran
    **{name: WORK[name] for name in ("pid", "rank", "graph_size", "kind", "kernel", "grid", "block")},
    **{name: WORK[name] for name in ("ops", "calls", "markers", "node", "node_call", "forward_ops", "dir")},
    **{name: WORK[name] for name in ("phase", "sub", "mod", "path", "trace", "line", "line_is_def")},
    **{name: WORK[name] for name in ("module_class", "layer", "ranges")},
}


class SideTable(NamedTuple):
    schema: Schema
    required: tuple[str, ...]  # a stored row without one of these is of no use


# The tables of a capture beside its work, each under its field's name.
SIDE_TABLES = {
    "steps": SideTable(STEPS, ("step", "start", "end", "partial")),
    "host": SideTable(HOST, ("activity", "start", "end")),
    "spells": SideTable(SPELLS, ("start", "end")),
    "syncs": SideTable(SYNCS, ("kind", "start", "end")),
    "allocations": SideTable(ALLOCATIONS, ("action", "start", "bytes")),
    "counters": SideTable(COUNTERS, ("time", "device")),
}


@dataclass(frozen=True, slots=True)
class Gpu:
    """What a trace records of a device."""

    name: str = ""
    sm_count: int | None = None
    compute_capability: str | None = None  # `8.0`
    clock_hz: int | None = None
    bytes_per_second: int | None = None
    memory_bytes: int | None = None

    @staticmethod
    def recorded(name: object, capability: tuple[object, object], **counts: object) -> "Gpu":
        """Make one from a file's values, any of which can be missing or nonsense."""
        major, minor = capability
        return Gpu(
            name=name.strip() if isinstance(name, str) else "",
            compute_capability=f"{major}.{minor}" if major and isinstance(major, int) else None,
            **{key: value for key, value in counts.items() if isinstance(value, int) and value > 0},
        )

    def encode(self) -> str:
        return compact_json({key: value for key, value in asdict(self).items() if value})

    @staticmethod
    def decode(cell: str | None) -> "Gpu":
        return Gpu(**json.loads(cell)) if cell else Gpu()


def conform(columns: pl.DataFrame | Mapping[str, Any], schema: Schema) -> pl.DataFrame:
    """Put the columns in the schema's order and types, and add missing ones as null. An unknown one is a bug."""
    if undeclared := [name for name in getattr(columns, "columns", columns) if name not in schema]:
        raise KeyError(f"undeclared columns: {undeclared}")
    if not isinstance(columns, pl.DataFrame):
        columns = pl.DataFrame(dict(columns), schema={name: schema[name] for name in columns})
    if not columns.width:
        return pl.DataFrame(schema=dict(schema))
    # A column that is one literal takes no memory, however often its rows are gathered.
    given = set(columns.columns)
    absent = {name: pl.lit(None, dtype) for name, dtype in schema.items() if name not in given}
    return columns.with_columns(**absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())


def known_columns(table: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """`conform` for a stored table, which a later release or another program may have added to."""
    return conform(table.select(name for name in table.columns if name in schema), schema)


def distinct_or_null(column: pl.Series) -> pl.Series:
    """A column's values, each once, null too. Scattering the codes of texts is several times as fast as hashing."""
    if is_long(len(column)):
        column = pl.concat(each_window(len(column), lambda window: column[window].unique()))
    if column.dtype != TEXT:
        return column.unique()
    codes = _codes(column)
    example = np.full(int(codes.max(initial=0)) + 1, -1)
    example[codes] = np.arange(len(codes))
    return column.gather(example[example >= 0])


def _codes(texts: pl.Series) -> NDArray[np.uint32]:
    """Small numbers that can index an array. That of null is 0."""
    return (texts.to_physical() + 1).fill_null(0).to_numpy()


def map_distinct(column: pl.Series, function: Callable[[Any], Any], dtype: Any = TEXT) -> pl.Series:
    """Apply `function` to every value, including null, but call it only once for each distinct value."""
    keys = distinct_or_null(column)
    return looked_up(column, keys, pl.Series([function(key) for key in keys], dtype=dtype))


def looked_up(column: pl.Series, keys: pl.Series, results: pl.Series) -> pl.Series:
    """The result for each value. `keys` has each of the column's values once."""
    if column.dtype == TEXT:
        codes = _codes(keys)
        place = np.zeros(int(codes.max(initial=0)) + 1, np.uint32)
        place[codes] = np.arange(len(codes))

        def look_up(window: pl.DataFrame) -> pl.DataFrame:
            return results.gather(place[_codes(window["key"])]).to_frame("result")
    else:
        known = pl.DataFrame({"key": keys, "result": results})

        def look_up(window: pl.DataFrame) -> pl.DataFrame:
            return window.join(known, "key", "left", nulls_equal=True, maintain_order="left").drop("key")

    return by_windows(column.to_frame("key"), look_up).to_series().alias(column.name)


def rows_at(table: Table, index: NDArray[np.integer]) -> Table:
    """The rows at `index`, and nulls where it is negative."""
    if table.is_empty():
        return table.clear(len(index))
    if not is_long(len(index)):
        return table.gather(pl.Series(index).cast(pl.UInt32, strict=False))
    frame = put_away(table.to_frame("value") if isinstance(table, pl.Series) else table)
    rows = table_by_windows(
        len(index), lambda window: frame.gather(pl.Series(index[window]).cast(pl.UInt32, strict=False))
    )
    return rows.to_series().alias(table.name) if isinstance(table, pl.Series) else rows


def decode_list(cell: str | None) -> list[str]:
    return json.loads(cell) if cell else []


@dataclass(frozen=True)
class Capture:
    """Everything read from one file. After stage 3, `work` also has the PRICES columns."""

    file: str
    format: str  # what recorded it: nsys, nvprof, torch, rocprof, onednn or pyprof (PyProf's own records)
    work: pl.DataFrame
    host: pl.DataFrame = field(default_factory=lambda: conform({}, HOST))
    steps: pl.DataFrame = field(default_factory=lambda: conform({}, STEPS))
    syncs: pl.DataFrame = field(default_factory=lambda: conform({}, SYNCS))
    allocations: pl.DataFrame = field(default_factory=lambda: conform({}, ALLOCATIONS))
    facts: Facts = field(default_factory=Facts)
    warnings: Warnings = field(default_factory=Warnings)
    captured: pl.DataFrame = field(default_factory=lambda: conform({}, CAPTURED))
    spells: pl.DataFrame = field(default_factory=lambda: conform({}, SPELLS))
    counters: pl.DataFrame = field(default_factory=lambda: conform({}, COUNTERS))
