"""CUPTI's activity tables, which nvprof and Nsight Systems store in much the same way."""

from collections.abc import Callable

import polars as pl

from pyprof.model.tables import TEXT, map_distinct
from pyprof.parse.arrays import first_of_each, row_hashes
from pyprof.parse.events import SYNC_DETAILS, known_id, stack_tables
from pyprof.parse.readers.cupti.database import Database, Strings

TABLE = "CUPTI_ACTIVITY_KIND_"
_COMMON = "start end deviceId streamId correlationId globalPid graphId graphNodeId"
_DIRECTIONS = dict(
    enumerate(["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"], start=1)
)
_DIRECTIONS |= {11: "HtoD", 12: "DtoH", 13: "DtoD"}  # migrations of managed memory
_MEMORIES = ["Pageable", "Pinned", "Device", "Array", "Managed", "Device", "Managed"]


def pid_of(global_id: str) -> pl.Expr:
    return ((pl.col(global_id) & (2**48 - 1)).cast(pl.UInt64) // 2**24).cast(pl.Int32).alias("pid")


def named(table: pl.DataFrame, columns: list[str], name_of: Callable[..., str | None]) -> pl.Series:
    """A text for each row, made once per distinct value of the columns."""
    first, which = first_of_each(row_hashes(table.select(columns)))
    return pl.Series("name", [name_of(*row) for row in table.select(columns)[first].rows()], TEXT).gather(
        which
    )


def _work(table: pl.DataFrame, kind: str, **columns: pl.Series | pl.Expr) -> pl.DataFrame:
    return table.with_columns(**columns).select(
        "start",
        "end",
        pid_of("globalPid"),
        *columns,
        kind=pl.lit(kind, TEXT),
        correlation="correlationId",
        device="deviceId",
        stream="streamId",
        graph_id=known_id("graphId", least=1),
        graph_node=known_id("graphNodeId", least=1),
    )


def _dimensions(*sizes: int | None) -> str | None:
    return None if None in sizes else ",".join(map(str, sizes))


def kernels(database: Database, table: str, name: str, strings: Strings) -> pl.DataFrame:
    grid, block = ([f"{part}{axis}" for axis in "XYZ"] for part in ("grid", "block"))

    def reduce(batch: pl.DataFrame) -> pl.DataFrame:
        geometry = {"grid": named(batch, grid, _dimensions), "block": named(batch, block, _dimensions)}
        return _work(batch, "kernel", kernel=batch[name], **geometry)

    rows = database.scan(TABLE + table, " ".join([_COMMON, name, *grid, *block]), reduce=reduce)
    return rows.with_columns(kernel=strings.look_up(rows["kernel"]))


def graphs(database: Database) -> pl.DataFrame:
    rows = database.scan(f"{TABLE}GRAPH_TRACE", _COMMON)
    names = map_distinct(rows["graphId"], lambda number: f"CUDA graph {number or ''}".strip())
    return _work(rows, "graph", kernel=names)


def copies(database: Database, table: str, first_memory_kind: int) -> pl.DataFrame:
    """Read the copies, named as torch.profiler names them. nvprof numbers kinds of memory from 1, and nsys from 0."""
    memories = dict(enumerate(_MEMORIES, start=first_memory_kind))

    def name_of(direction: int, source: int, target: int) -> str:
        ends = " -> ".join(memories.get(kind, "Unknown") for kind in (source, target))
        return f"Memcpy {_DIRECTIONS.get(direction, 'Unknown')} ({ends})"

    rows = database.scan(TABLE + table, f"{_COMMON} bytes copyKind srcKind dstKind")
    return _work(
        rows,
        "memcpy",
        kernel=named(rows, ["copyKind", "srcKind", "dstKind"], name_of),
        copy_bytes=rows["bytes"],
        copy_direction=map_distinct(rows["copyKind"], _DIRECTIONS.get),
        copy_pageable=pl.any_horizontal(pl.col("srcKind", "dstKind").eq_missing(first_memory_kind)),
    )


def memsets(database: Database) -> pl.DataFrame:
    rows = database.scan(f"{TABLE}MEMSET", f"{_COMMON} bytes")
    return _work(rows, "memset", kernel=pl.lit("Memset (Device)", TEXT), copy_bytes=rows["bytes"])


def sync_details(database: Database, event: str) -> pl.DataFrame:
    """Read the synchronisations. `syncType` differs between releases, so the call's name is used instead."""
    parts = [
        database.scan(TABLE + table, f"globalPid correlationId deviceId streamId {column}").select(
            pid_of("globalPid"),
            correlation="correlationId",
            device=known_id("deviceId"),
            stream=known_id("streamId"),
            event=known_id(column),
        )
        for table, column in (("SYNCHRONIZATION", event), ("CUDA_EVENT", "eventId"))
    ]
    return stack_tables(parts, SYNC_DETAILS)
