"""What the three record formats share: the version, and how stored values become a schema's columns."""

import json
from dataclasses import fields
from typing import Annotated, Any

import msgspec
import polars as pl

from pyprof.model.errors import InputError, Warnings
from pyprof.model.signature import compact_json, signature_from_json
from pyprof.model.tables import TEXT, Gpu, Schema, known_columns
from pyprof.parse.records.resaved import as_written

VERSION = 1
BATCH_ROWS = 30_000
VERSION_KEY = "pyprof_format"
CAPTURE_KEY = "capture"
# The columns whose cells are JSON, which text records hold as nested values.
NESTED = ("gpu", "ops", "forward_ops", "markers", "layer", "ranges", "trace")
OPS = ("ops", "forward_ops")
# The columns that have another key in `.dict`. PyProf's `mod` is a list.
DICT_KEYS = {
    "short_name": "kShortName",
    "duration": "kDuration",
    "seq": "seqId",
    "sub": "subSeqId",
    "alt_seq": "altSeqId",
    "kernel": "kLongName",
    "mod": "module",
}
DAMAGED = ""  # in place of a nested cell
FAULTS = (ValueError, TypeError, LookupError, AttributeError, OverflowError, pl.exceptions.PolarsError)


_COUNT = Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]
_GPU_FACTS: dict[str, Any] = {each.name: str if "str" in str(each.type) else _COUNT for each in fields(Gpu)}


class _Op(msgspec.Struct):
    op: str
    args: list[Any] | None = None
    kwargs: dict[str, Any] = {}
    source: str = "marker"
    extra: dict[str, Any] = {}


def check_version(version: int, file: str) -> None:
    if version < 1:
        raise InputError(file, f"has an invalid {VERSION_KEY}: {version}")
    if version > VERSION:
        raise InputError(
            file, f"has records of format {version}, and this pyprof reads up to {VERSION}; upgrade it"
        )


def nested_value(text: str) -> Any:
    """Decode JSON that may itself be a string of JSON, as it is in `.dict` and in lines made from Parquet."""
    value = json.loads(text)
    return json.loads(value) if isinstance(value, str) else value


def nested_cell(column: str, text: str | None, is_uniform: bool, warnings: Warnings) -> str | None:
    """The cell as the linker spells it, or DAMAGED if it is not what the column holds."""
    try:
        value = None if text is None else nested_value(text)
        if value is None or value == []:
            return None
        if column == "gpu":
            return _gpu(value, warnings)
        if column in OPS:
            value = list(map(as_written, value)) if is_uniform else value
            for op in msgspec.convert(value, list[_Op]):
                signature_from_json(msgspec.structs.asdict(op))
            return compact_json(value)
        return compact_json(msgspec.convert(value, list[str]))
    except FAULTS:
        return DAMAGED


def _gpu(value: Any, warnings: Warnings) -> str | None:
    """Encode a GPU's properties. An impossible one is dropped with a warning, since the row is still useful."""
    facts = {}
    for key, fact in value.items() if isinstance(value, dict) else [("name", [value])]:
        if fact and key in _GPU_FACTS:
            try:
                facts[key] = msgspec.convert(fact, _GPU_FACTS[key], strict=False)
            except msgspec.ValidationError:
                warnings[f"`gpu.{key}` holds an impossible value, so it is unknown"] = 1
    return Gpu(**facts).encode()


def typed(table: pl.DataFrame, schema: Schema, warnings: Warnings) -> pl.DataFrame:
    """Convert to the schema's columns. This undoes pandas's habit of making floats of columns with gaps."""
    for column in table.select(pl.selectors.float()):
        dtype = schema.get(column.name, pl.Float64)
        if dtype == TEXT:
            table = table.with_columns(column.fill_nan(None).cast(pl.String).str.strip_suffix(".0"))
        elif not dtype.is_float():
            column = column.fill_nan(None)
            if ((column.abs() > 2**53) | (column != column.round())).any():
                warnings[f"`{column.name}` was saved as floats that lost digits, so it is unknown"] = 1
                column = column.clear(len(column))
            table = table.with_columns(column)
    for name, dtype in table.schema.items():  # a cast would keep a struct, and change only its fields
        if name in schema and "Struct" in str(dtype):
            raise TypeError(f"`{name}` holds objects")
    return known_columns(table, schema)
