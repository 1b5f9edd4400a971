"""What one process did on the host: its HIP calls, its roctx ranges and its calls of RCCL."""

from collections.abc import Iterator, Sequence

import polars as pl
from msgspec import Raw

from pyprof.model.collectives import kind_in
from pyprof.model.errors import Warnings
from pyprof.model.tables import TEXT
from pyprof.parse.events import stack_tables
from pyprof.parse.readers.rocprof.document import Call, Message, Process, batches, decoded

TIMES = dict.fromkeys(("start", "end", "tid", "correlation"), pl.Int64)
_NAMED = {**TIMES, "name": TEXT}
_RANGE_CALLS = ["roctxRangePushA", "roctxRangeStartA", "roctxThreadRangeA", "roctxProcessRangeA"]
_NOT_A_COLLECTIVE = ("ncclComm", "ncclRedOp")  # the names of these can look like one


def times_of(records: Sequence[Call]) -> pl.DataFrame:
    columns = {
        "start": [record.start_timestamp for record in records],
        "end": [record.end_timestamp for record in records],
        "tid": [record.thread_id for record in records],
        "correlation": [record.correlation_id and record.correlation_id.internal for record in records],
    }
    return pl.DataFrame(columns, TIMES)


def calls_of(process: Process, texts: Sequence[Raw], warnings: Warnings) -> pl.DataFrame:
    """One list of records, with each call's name. The numbers of the names differ between releases."""
    names = {
        (kind, number): name
        for kind, listed in enumerate(process.strings.buffer_records)
        for number, name in enumerate(listed.operations)
    }
    tables = [
        times_of(batch).with_columns(
            name=pl.Series([names.get((call.kind, call.operation)) for call in batch], dtype=pl.String)
        )
        for batch in batches(texts, Call, warnings)
    ]
    return stack_tables(tables, _NAMED)


def ranges_of(process: Process, warnings: Warnings) -> pl.DataFrame:
    """The roctx ranges and the collectives, each with its text as `name`."""
    messages = {each.key: each.value for each in decoded(process.strings.marker_api, Message, warnings)}
    markers = calls_of(process, process.buffer_records.marker_api, warnings)
    markers = markers.filter(pl.col("name").is_in(_RANGE_CALLS))  # one record spans a push and its pop
    texts = pl.Series([messages.get(number) for number in markers["correlation"]], dtype=pl.String)
    warnings.add("left out a roctx range without a text", texts.null_count())
    rccl = calls_of(process, process.buffer_records.rccl_api, warnings).drop_nulls("name").sort("start")
    collectives = [row for thread in rccl.partition_by("tid") for row in _collectives(thread)]
    return pl.concat(
        [
            markers.with_columns(name=texts).drop_nulls("name"),
            pl.DataFrame(collectives, {**TIMES, "name": pl.String}, orient="row"),
        ]
    )


def _collectives(calls: pl.DataFrame) -> Iterator[tuple[int, int, int, int, str]]:
    """The RCCL calls of one thread that launch kernels, named as torch names a backend's ranges.

    The calls in a group launch nothing until the group ends.
    """
    depth, queued = 0, set[str]()
    for start, end, tid, correlation, name in calls.iter_rows():
        if name == "ncclGroupStart":
            depth += 1
        elif name == "ncclGroupEnd":
            depth = max(depth - 1, 0)
        elif not name.startswith(_NOT_A_COLLECTIVE) and (kind := kind_in(name.replace("Bcast", "Broadcast"))):
            queued.add(kind)
        if queued and not depth:
            mixed = "send_recv" if queued == {"send", "recv"} else "coalesced"
            yield start, end, tid, correlation, f"rccl:{min(queued) if len(queued) == 1 else mixed}"
            queued.clear()


def with_hip_correlations(work: pl.DataFrame, hip: pl.DataFrame, hsa: pl.DataFrame) -> pl.DataFrame:
    """Work carries the id of the innermost traced call. If that is HSA's, take that of the HIP call around it."""
    if hsa.is_empty():
        return work
    inner = hsa.filter(pl.col("correlation").is_in(work["correlation"].implode())).sort("start")
    outer = hip.select("tid", "start", outer_end="end", outer="correlation").sort("start")
    pairs = inner.join_asof(outer, on="start", by="tid", check_sortedness=False)
    pairs = pairs.filter(pl.col("end") <= pl.col("outer_end")).unique("correlation")
    joined = work.join(pairs.select("correlation", "outer"), "correlation", "left", maintain_order="left")
    return joined.with_columns(correlation=pl.coalesce("outer", "correlation")).drop("outer")
