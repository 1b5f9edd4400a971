"""Stores and restores everything in a capture besides its rows of work.

The first record carries a description of the whole. The side tables, such as the steps, are cut into pieces
that the first few records carry.
"""

import math
from collections.abc import Iterable
from typing import Any

import msgspec
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.facts import Facts
from pyprof.model.signature import compact_json
from pyprof.model.tables import SIDE_TABLES, Capture, conform
from pyprof.parse.records.fields import FAULTS, nested_value, typed
from pyprof.parse.records.resaved import count_values, warn_of_lost_values

PIECE_ROWS = 200  # keeps the first lines of a text file short enough to look at


class Description(msgspec.Struct):
    format: str
    rows: int  # with `table_rows`, shows a file that was cut off between two lines, or filtered
    facts: dict[str, Any] = {}
    warnings: dict[str, int] = {}
    table_rows: dict[str, int] = {}
    op_values: int = 0  # shows that another program dropped arguments


def describe(capture: Capture, with_tables: Iterable[str] = ()) -> str:
    counts = {name: len(getattr(capture, name)) for name in SIDE_TABLES}
    facts = msgspec.to_builtins(capture.facts)
    values = count_values(capture.work["ops"])
    description = Description(
        capture.format, len(capture.work), facts, dict(capture.warnings), counts, values
    )
    tables = {name: getattr(capture, name).to_dict(as_series=False) for name in with_tables}
    return compact_json(msgspec.structs.asdict(description) | tables)


def pieces(table: pl.DataFrame, records: int) -> list[pl.DataFrame]:
    """Cut a side table into pieces, no more of them than there are records."""
    return list(table.iter_slices(max(PIECE_ROWS, math.ceil(len(table) / max(records, 1)))))


def restore(
    file: str, work: pl.DataFrame, stored: pl.DataFrame, texts: Iterable[Any], warnings: Warnings
) -> Capture:
    """Rebuild the capture from its descriptions, `texts`, and from the pieces of side tables in `stored`.

    Files that were joined with `cat` have one description each.
    """
    try:
        values = [nested_value(text) for text in texts]
        parts = msgspec.convert(values, list[Description], strict=False)
        facts = msgspec.convert(
            {key: value for part in parts for key, value in part.facts.items()}, Facts, strict=False
        )
        source = parts[0].format
    except FAULTS:
        warnings.add(
            "the first record's capture data is missing or damaged, so steps and host waits are unknown"
        )
        return Capture(file, "pyprof", work, warnings=warnings)
    for part in parts:
        warnings.update(part.warnings)
    missing = sum(part.rows for part in parts) - len(work)
    warnings.add("a record that was written is missing; the file is cut off or filtered", max(missing, 0))
    if not missing:
        warn_of_lost_values(work["ops"], sum(part.op_values for part in parts), warnings)
    tables = {}
    for name in SIDE_TABLES:
        described = [value[name] for value in values if name in value]
        # A description holds a table itself in earlier releases' files, and in Parquet files without rows.
        in_pieces: Iterable[Any] = [] if len(described) == len(values) else stored[name].drop_nulls()
        tables[name] = _side_table(name, [*described, *in_pieces], warnings)
        missing = sum(part.table_rows.get(name, 0) for part in parts) - len(tables[name])
        warnings.add(f"a row of the capture's {name} is missing or unusable", max(missing, 0))
    return Capture(file, source, work, **tables, facts=facts, warnings=warnings)


def _cells(dtype: Any) -> Any:
    return list[Any] if dtype == pl.List else list[str | int | float | bool | None]


def _side_table(name: str, stored: Iterable[Any], warnings: Warnings) -> pl.DataFrame:
    schema, required = SIDE_TABLES[name].schema, SIDE_TABLES[name].required
    tables = [conform({}, schema)]
    for piece in stored:
        try:
            if isinstance(piece, pl.Series):
                table = piece.struct.unnest()
            else:
                values = nested_value(piece) if isinstance(piece, str) else piece
                if isinstance(values, dict):  # Polars takes much memory for each list in a cell
                    values = {
                        key: msgspec.convert(values[key], _cells(schema[key]))
                        for key in values
                        if key in schema
                    }
                table = pl.DataFrame(values, strict=False, infer_schema_length=None)
            tables.append(typed(table, schema, warnings))
        except FAULTS:
            warnings.add(f"left out a damaged part of the capture's {name}")
    return pl.concat(tables, rechunk=True).drop_nulls(required)
