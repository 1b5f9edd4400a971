"""Reads the `.dict` files of NVIDIA's PyProf.

They have no times, but each row lists the ranges around its launch. Laying the rows out on a made-up
clock lets the one linker do the rest; that clock is then removed.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from sys import intern
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from pyprof.model.errors import InputError, Warnings
from pyprof.model.tables import HOST, STEPS, WORK, Capture, conform, known_columns
from pyprof.parse.dialects.literals import MAX_VALUES, has_more_values
from pyprof.parse.events import CALLS, GPU_WORK, RANGES, Events
from pyprof.parse.link.linker import link
from pyprof.parse.readers.nvtx_text import NvtxTexts
from pyprof.parse.records.fields import DICT_KEYS
from pyprof.parse.records.jsonl import MAX_ITEMS, NOT_WHOLE, Integer, none_whole, note_fault

_TICK = 1000  # between rows; a row's ranges start at its tick plus their depth
_MAX_RANGES = 200
_NODE = re.compile(r"Backward\d*, seq|Backwards, seq|AccumulateGrad|CopySlices")
_FUNCTION = re.compile(r"\w*[A-Z]")
_PRODUCT = re.compile(r"gem[mv]", re.IGNORECASE)
# One call of these launches the same kernel many times. For other ops that means another call.
_REPEATS_KERNELS = re.compile(
    r"cat|stack|conv|rnn|lstm|gru|sort|topk|unique|embedding|foreach|fft|attention|forward"
)


_Numbers = Annotated[list[Integer], msgspec.Meta(max_length=MAX_ITEMS)]
_Texts = Annotated[list[str], msgspec.Meta(max_length=MAX_ITEMS)]


class _Record(msgspec.Struct, rename=DICT_KEYS):
    short_name: str
    duration: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
    layer: _Texts
    trace: _Texts
    reprMarkers: _Texts
    marker: _Texts
    seqMarker: _Texts
    seq: _Numbers
    sub: Integer
    alt_seq: _Numbers
    op: _Texts
    tid: Integer
    device: Integer
    stream: Integer
    grid: _Numbers
    block: _Numbers
    kernel: str


class _Row(NamedTuple):
    ranges: tuple[str, ...]  # outermost first
    shared: int  # how many of them can go on from the row before, even if this row begins a call
    sub: int
    tid: int
    kernel: str
    cells: dict[str, Any]  # what the record says of its work


def read(json_lines: Iterable[str], file: str, warnings: Warnings) -> Capture:
    rows = []
    for line in json_lines:
        try:
            rows.append(_row(msgspec.json.decode(line, type=_Record)))
        except msgspec.DecodeError as error:
            note_fault(error, warnings)
            warnings.add(NOT_WHOLE)
    if not rows:
        raise InputError(file, none_whole(warnings))
    if any(has_more_values(text, MAX_VALUES) for row in rows for text in row.ranges):
        raise InputError(file, f"has a marker with more than the limit of {MAX_VALUES:,} values")
    cells = pl.DataFrame([row.cells for row in rows], {name: WORK[name] for name in rows[0].cells})
    capture = link(_events(rows, cells, file))
    times = ("start", "launch_start", "launch_end", "host_ns", "host_self_ns", "step", "correlation")
    work = capture.work.with_columns(*cells, *(pl.lit(None, pl.Int64).alias(name) for name in times))
    return replace(capture, work=work, host=conform({}, HOST), steps=conform({}, STEPS))


def _row(record: _Record) -> _Row:
    nodes = [text for text in record.seqMarker if _NODE.search(text)]
    functions = [text for text in record.seqMarker if _FUNCTION.match(text) and not _NODE.search(text)]
    ops = [text for text in record.seqMarker if not (_FUNCTION.match(text) or _NODE.search(text))]
    outer = [*(f"layer:{name}" for name in record.layer), *nodes, *functions]
    stack = [repr({"traceMarker": record.trace})] if record.trace else []
    markers = record.reprMarkers + record.marker
    # With no marker of its own, PyProf named a row after whatever other range it found.
    others = [] if markers or record.seqMarker else record.op
    ranges = (*outer, *stack, *markers, *ops, *others)[-_MAX_RANGES:]  # leaked ones come first
    cells = {key: getattr(record, key) for key in ("duration", "sub", "device", "stream")}
    cells |= {key: ",".join(map(str, getattr(record, key))) or None for key in ("grid", "block", "alt_seq")}
    cells |= {"seq": next(iter(record.seq), None), "short_name": intern(record.short_name)}
    return _Row(tuple(map(intern, ranges)), len(outer), record.sub, record.tid, intern(record.kernel), cells)


def _begins_call(row: _Row, previous: _Row, kernels: list[str]) -> bool:
    """Whether the row begins a new call. `subSeqId` cannot tell, as it counts on across repeated calls of one op."""
    if row.sub == 0 or row.ranges != previous.ranges:
        return True
    op = re.sub(r".*'op': '|'.*|,.*", "", row.ranges[-1] if row.ranges else "").lower()
    second_product = _PRODUCT.search(row.kernel) and any(map(_PRODUCT.search, kernels))
    return not _REPEATS_KERNELS.search(op) and bool(second_product or row.kernel == kernels[0])


def _events(rows: list[_Row], cells: pl.DataFrame, file: str) -> Events:
    ranges: list[list[Any]] = []
    threads: dict[int, tuple[_Row, list[list[Any]], list[str]]] = {}
    for number, row in enumerate(rows):
        previous, still_open, kernels = threads.get(row.tid, (row, [], []))
        if not kernels or _begins_call(row, previous, kernels):
            same = [
                ours == theirs[0] for ours, theirs in zip(row.ranges[: row.shared], still_open, strict=False)
            ]
            still_open, kernels = still_open[: (*same, False).index(False)], []
            for depth in range(len(still_open), len(row.ranges)):
                still_open.append([row.ranges[depth], row.tid, number * _TICK + depth, 0])
                ranges.append(still_open[-1])
        for depth, open_range in enumerate(still_open):
            open_range[3] = (number + 1) * _TICK - depth - 1
        if len(kernels) < _MAX_RANGES:
            kernels.append(row.kernel)
        threads[row.tid] = row, still_open, kernels

    table = pl.DataFrame(
        ranges, {"text": pl.String, "tid": pl.Int64, "start": pl.Int64, "end": pl.Int64}, orient="row"
    )
    texts = NvtxTexts()
    table = table.with_columns(texts.split(table["text"])).with_columns(pid=0, counter="seq")
    moments = [number * _TICK + _TICK // 2 for number in range(len(rows))]
    common = {"start": moments, "end": moments, "pid": [0] * len(rows), "correlation": list(range(len(rows)))}
    calls = conform(common | {"tid": [row.tid for row in rows]}, CALLS)
    described = {name: cells[name] for name in ("device", "stream", "grid", "block")}
    work = conform(
        common | described | {"kind": ["kernel"] * len(rows), "kernel": [row.kernel for row in rows]},
        GPU_WORK,
    )
    return Events(file, "pyprof", texts.texts(), known_columns(table, RANGES), calls, work)
