"""Writes and reads records as Parquet. Everything is in columns, because other libraries drop the metadata."""

import math
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pyprof.model.errors import InputError, Warnings
from pyprof.model.large.windows import put_away
from pyprof.model.tables import ALLOCATIONS, SIDE_TABLES, TEXT, WORK, Capture, conform, known_columns
from pyprof.parse.records.assembly import LACKS_COPY_COLUMNS, assemble
from pyprof.parse.records.description import describe, pieces, restore
from pyprof.parse.records.fields import CAPTURE_KEY, FAULTS, VERSION, VERSION_KEY, check_version, typed
from pyprof.parse.source import MAX_LINE

_GROUP_ROWS = 125_000  # a row group is held in memory twice while it is written
_FEW_ROWS = 2_000_000  # so many fit in memory, however small the file is
_MAX_RATIO = 500  # of unpacked to stored size; real records stay far below it
_ALLOCATIONS_PER_BLANK_ROW = 10_000


def write(capture: Capture, path: Path) -> None:
    work = capture.work
    if work.is_empty():  # the metadata could not hold a long history of memory, so blank rows carry it
        work = work.clear(math.ceil(len(capture.allocations) / _ALLOCATIONS_PER_BLANK_ROW))
    rows = len(work)
    columns = [pl.Series(CAPTURE_KEY, [describe(capture)])]
    for name in SIDE_TABLES:
        table = getattr(capture, name).cast({pl.Categorical: pl.String})
        lists = [piece.to_struct(name).implode() for piece in pieces(table, rows)]
        columns.append(pl.concat([pl.Series(name, [], pl.List(pl.Struct(table.schema))), *lists]))
    stored = work.select(
        *WORK,
        pl.lit(VERSION).alias(VERSION_KEY),
        *(column.extend_constant(None, rows).head(rows) for column in columns),
    )
    description = describe(capture, () if rows else SIDE_TABLES)
    metadata = {VERSION_KEY: str(VERSION), CAPTURE_KEY: description}
    schema = stored.clear().to_arrow().schema.with_metadata(metadata)
    texts = [name for name, dtype in WORK.items() if dtype == TEXT]
    texts += [f"allocations.list.element.{name}" for name, dtype in ALLOCATIONS.items() if dtype == TEXT]
    options = {"compression": "zstd", "use_dictionary": texts, "write_page_checksum": True}
    with path.open("wb") as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        for group in stored.iter_slices(_GROUP_ROWS):
            writer.write_table(group.to_arrow())


def read(path: Path, name: str) -> Capture:
    warnings = Warnings()
    try:
        with path.open("rb") as stream:  # given a name, pyarrow could take it for an address
            file = pq.ParquetFile(stream)
            metadata = file.metadata.metadata or {}
            check_version(int(metadata.get(VERSION_KEY.encode(), VERSION)), name)
            if not _is_ours(file):
                raise InputError(name, "is a Parquet file, but not one that pyprof wrote")
            _check_size(file.metadata, path.stat().st_size, name)
            # Another library may have saved text plainly, and each row would then hold its own copy.
            texts = [column for column in file.schema_arrow.names if WORK.get(column) == TEXT]
            file = pq.ParquetFile(
                stream, metadata=file.metadata, read_dictionary=texts, page_checksum_verification=True
            )
            stored = _table(file, name, warnings)
    except (pa.ArrowException, OSError, *FAULTS) as error:
        raise InputError(name, "is a Parquet file that is cut off or damaged") from error
    descriptions = stored[CAPTURE_KEY].drop_nulls().to_list() or [metadata.get(CAPTURE_KEY.encode())]
    if len(stored) and not any(stored[column].count() for column in WORK):
        return restore(name, conform({}, WORK), stored, descriptions, warnings)
    return assemble(name, stored, descriptions, warnings)


def _check_size(metadata: pq.FileMetaData, size: int, name: str) -> None:
    """Refuse a small file that would unpack to a huge table. Equal values take no room, but real rows differ."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    if sum(group.num_rows for group in groups) > max(_FEW_ROWS, size):
        raise InputError(name, f"has over {_FEW_ROWS:,} rows, and more than the limit of one for each byte")
    columns = [group.column(number) for group in groups for number in range(group.num_columns)]
    unpacked = sum(column.total_uncompressed_size + column.num_values for column in columns)
    if unpacked > max(MAX_LINE, _MAX_RATIO * size):
        raise InputError(name, f"unpacks to more than the limit of {_MAX_RATIO} times its size")


def may_be_ours(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return _is_ours(pq.ParquetFile(stream))
    except (pa.ArrowException, OSError, *FAULTS):
        return True


def _is_ours(file: pq.ParquetFile) -> bool:
    return bool({VERSION_KEY, "short_name"}.intersection(file.schema.names))


def _table(file: pq.ParquetFile, file_name: str, warnings: Warnings) -> pl.DataFrame:
    """Read a column at a time, so that only one is ever held twice."""
    schema = {**WORK, VERSION_KEY: pl.Int64, CAPTURE_KEY: pl.String}
    names, columns = file.schema_arrow.names, {}
    for name in {*schema, *SIDE_TABLES}.intersection(names):
        column = file.read([name], use_threads=False)[name]
        column.validate(full=True)  # Polars trusts what it is given
        if column.null_count < len(column):
            columns[name] = pl.Series(name, column).rechunk()
            try:
                if name in schema:
                    as_typed = typed(columns[name].to_frame(), {name: schema[name]}, warnings)
                    columns[name] = put_away(as_typed).to_series()
            except FAULTS as error:
                cause = f"has values of the wrong type in `{name}`: {column.type}"
                raise InputError(file_name, cause) from error
    side_tables = [columns.get(name, pl.lit(None)).alias(name) for name in SIDE_TABLES]
    lacking = pl.lit("copy_direction" not in names).alias(LACKS_COPY_COLUMNS)
    return known_columns(pl.DataFrame(columns), schema).with_columns(*side_tables, lacking)
