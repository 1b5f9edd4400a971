"""Reads an Nsight Systems SQLite export. Any table or column can be missing."""

from collections.abc import Callable
from typing import Any

import polars as pl

from pyprof.model.facts import Facts
from pyprof.model.large.windows import by_windows, with_columns
from pyprof.model.tables import Gpu
from pyprof.parse.arrays import first_of_each
from pyprof.parse.events import CALLS, GPU_WORK, Events, RangeText, stack_tables
from pyprof.parse.readers.cupti import activity, counters
from pyprof.parse.readers.cupti.database import Database, Strings
from pyprof.parse.readers.nvtx_text import NvtxTexts

_RANGE_TYPES = [59, 60, 70, 71]  # push/pop and start/end, from NVTX and from NVTXT files
_DOMAIN_TYPE = 75
_DEVICES = "TARGET_INFO_CUDA_DEVICE"
_MODULE_DOMAIN = "PyTorch"  # `nsys --pytorch=functions-trace` names modules in it
_BOOKKEEPING_CALLS = r"^cu(da)?\w*(Get|StreamQuery|IsCapturing|EventCreate|EventDestroy|CaptureMode)"
_PAYLOADS = ["int64Value", "uint64Value", "int32Value", "uint32Value"]
_THREAD = (activity.pid_of("globalTid"), (pl.col("globalTid") & (2**24 - 1)).alias("tid"))
_FAILED_EXPORT = (
    "the export holds no events at all; an nsys older than the report leaves such a file, "
    "so export it again with a newer one"
)

_RowFinder = Callable[[int | None, int | None], dict[str, Any]]  # from a process and its number for a GPU


def recognises(database: Database) -> bool:
    return bool(database.tables & {"StringIds", "NVTX_EVENTS"})


def read(database: Database, file: str) -> Events:
    strings = Strings(database, "StringIds", "id")
    names = database.columns(f"{activity.TABLE}KERNEL")
    name = next((column for column in ("demangledName", "mangledName") if column in names), "shortName")
    parts = [
        activity.kernels(database, "KERNEL", name, strings),
        activity.graphs(database),
        activity.copies(database, "MEMCPY", first_memory_kind=0),
        activity.memsets(database),
    ]
    work = stack_tables(parts, GPU_WORK)
    row_of = _gpu_row_finder(database)

    def gpus(window: pl.DataFrame) -> pl.DataFrame:
        return activity.named(window, ["pid", "device"], lambda *ids: _gpu(row_of(*ids))).to_frame("gpu")

    work = work.with_columns(by_windows(work, gpus))
    samples = pl.DataFrame()
    if "GPU_METRICS" in database.tables:
        samples = counters.samples(database, _devices_by_gpu_id(database, work, row_of))
    calls = stack_tables([_calls(database, table, strings) for table in ("RUNTIME", "DRIVER")], CALLS)
    texts, ranges = _ranges(database, strings)
    has_events = any(
        table.startswith((activity.TABLE, "NVTX_EVENTS", "TARGET_INFO")) for table in database.tables
    )
    facts = Facts(empty=None if has_events else _FAILED_EXPORT)
    has_gpu = any(row.get("smCount") for row in database.rows("TARGET_INFO_GPU"))
    details = activity.sync_details(database, event="eventId")
    work, details = _on_distinct_devices(database, work, details)
    return Events(
        file, "nsys", texts, ranges, calls, work, None, has_gpu, facts, sync_details=details, counters=samples
    )


def _devices_by_gpu_id(database: Database, work: pl.DataFrame, row_of: _RowFinder) -> pl.DataFrame:
    """The number that the work's rows will have as `device`, for each of the machine's GPUs that worked."""
    used = work.select("pid", "device").unique()
    ids = [row_of(pid, device).get("id", device) for pid, device in used.rows()]
    (used,) = _on_distinct_devices(
        database, used.with_columns(id=pl.Series(ids, dtype=pl.Int64, strict=False))
    )
    return used.select("device", gpu_id="id").drop_nulls().unique()


def _on_distinct_devices(database: Database, *tables: pl.DataFrame) -> list[pl.DataFrame]:
    """Use the machine's own GPU numbers if CUDA_VISIBLE_DEVICES gave several ranks a device 0 each."""
    rows = [(row.get("pid"), row.get("cudaId"), row.get("gpuId")) for row in database.rows(_DEVICES)]
    known = [row for row in rows if all(isinstance(number, int) for number in row)]
    if len({row[1:] for row in known}) == len({row[1] for row in known}):
        return list(tables)
    ids = pl.DataFrame(known, ["pid", "device", "gpu_id"], orient="row").unique(["pid", "device"])
    ids = ids.cast({"pid": pl.Int32}, strict=False)
    joined = (table.join(ids, ["pid", "device"], "left", maintain_order="left") for table in tables)
    return [table.with_columns(device=pl.coalesce("gpu_id", "device")).drop("gpu_id") for table in joined]


def _calls(database: Database, table: str, strings: Strings) -> pl.DataFrame:
    # Half of all calls are queries or bookkeeping, and skipping them in SQL is quicker than fetching them.
    idle = ", ".join(map(str, strings.ids_matching(_BOOKKEEPING_CALLS)))
    calls = database.scan(
        activity.TABLE + table,
        "start end globalTid correlationId nameId",
        where=f"coalesce(nameId NOT IN ({idle}), 1)"
        if "nameId" in database.columns(activity.TABLE + table)
        else "1",
        reduce=lambda batch: batch.select("start", "end", *_THREAD, "nameId", correlation="correlationId"),
    )
    return calls.with_columns(name=strings.look_up(calls["nameId"])).drop("nameId")


def _ranges(database: Database, strings: Strings) -> tuple[list[RangeText], pl.DataFrame]:
    have, texts = database.columns("NVTX_EVENTS"), NvtxTexts()
    # A null column costs as much to fetch as a full one, so the payload columns are fetched as one.
    payloads = ", ".join(name for name in _PAYLOADS if name in have)
    domains: list[tuple[int, int, int]] = []  # each one's process, number and name

    def reduce(batch: pl.DataFrame) -> pl.DataFrame:
        split = texts.split(batch["text"])
        rows = ((batch["text"].str.len_bytes() == 0) & batch["textId"].is_not_null()).arg_true()
        if len(rows):
            # Registered strings are few and can be long, so each is split once.
            ids = batch["textId"].gather(rows)
            first, which = first_of_each(ids.to_numpy())
            registered = texts.split(strings.look_up(ids[first]).cast(pl.String).fill_null(""))
            split = pl.DataFrame(own.scatter(rows, registered[own.name].gather(which)) for own in split)
        events = batch.with_columns(split).select(
            "start",
            "end",
            *_THREAD,
            "text",
            kind=pl.col("eventType").fill_null(_RANGE_TYPES[0]).cast(pl.Int16, strict=False),
            domain=pl.col("domainId").cast(pl.Int32, strict=False),
            counter=pl.coalesce("seq", "payload"),
        )
        domains.extend(events.filter(pl.col("kind") == _DOMAIN_TYPE).select("pid", "domain", "text").rows())
        is_range = events["kind"].is_in(_RANGE_TYPES).fill_null(False)
        return (events if is_range.all() else events.filter(is_range)).drop("kind")

    ranges = database.scan(
        "NVTX_EVENTS",
        "start end globalTid eventType textId domainId payload",
        {"text": "text" if "text" in have else "NULL"},
        computed={"payload": f"coalesce({payloads}, NULL)"} if payloads else None,
        reduce=reduce,
    )
    known = texts.texts()
    for pid, domain, text in domains:
        if known[text].name == _MODULE_DOMAIN:
            ranges = _as_modules(ranges, (pl.col("pid") == pid) & (pl.col("domain") == domain), known)
    return known, ranges.drop("domain")


def _as_modules(ranges: pl.DataFrame, in_domain: pl.Expr, texts: list[RangeText]) -> pl.DataFrame:
    """Mark the ranges in that domain as modules. They get texts of their own, which are appended to `texts`."""
    used = ranges.select(pl.col("text").filter(in_domain).unique()).to_series()
    numbers = [number for number in used if texts[number].origin == "nvtx"]
    new = range(len(texts), len(texts) + len(numbers))
    texts += [texts[number]._replace(origin="module") for number in numbers]
    return with_columns(
        ranges, text=pl.when(in_domain).then(pl.col("text").replace(numbers, list(new))).otherwise("text")
    )


def _gpu_row_finder(database: Database) -> _RowFinder:
    rows = database.rows("TARGET_INFO_GPU")
    by_id = {row.get("id"): row for row in rows}
    old_rows = database.rows("TARGET_INFO_CUDA_GPU")
    # Adapters that aren't CUDA's claim CUDA device 0 too, with no multiprocessors.
    by_cuda_id = {
        row.get("cuDevice", row.get("id")): by_id.get(row.get("id"), {}) | row
        for row in [*rows, *old_rows]
        if row.get("smCount", 1)
    }
    # CUDA_VISIBLE_DEVICES gives each process a numbering of its own.
    by_process = {
        (row.get("pid"), row.get("cudaId")): by_id.get(row.get("gpuId")) for row in database.rows(_DEVICES)
    }

    return lambda pid, device: by_process.get((pid, device)) or by_cuda_id.get(device, {})


def _gpu(row: dict[str, Any]) -> str | None:
    if not row:
        return None
    return Gpu.recorded(
        name=row.get("name"),
        sm_count=row.get("smCount", row.get("numMultiprocessors")),
        capability=(row.get("computeMajor"), row.get("computeMinor")),
        clock_hz=row.get("clockRate"),
        bytes_per_second=row.get("memoryBandwidth"),
        memory_bytes=row.get("totalMemory"),
    ).encode()
