"""Reads JSON lines by a schema: `.jsonl` records, and `.dict` records once they are spelt as JSON."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import polars as pl

from pyprof.model.errors import InputError, Warnings
from pyprof.model.large.piles import Pile
from pyprof.model.tables import SIDE_TABLES, TEXT, WORK, Capture, Schema
from pyprof.parse.dialects.literals import has_more_values
from pyprof.parse.records.assembly import LACKS_COPY_COLUMNS, assemble
from pyprof.parse.records.fields import (
    BATCH_ROWS,
    CAPTURE_KEY,
    FAULTS,
    NESTED,
    VERSION_KEY,
    check_version,
    typed,
)
from pyprof.parse.source import MAX_LINE_VALUES, Source

MAX_ITEMS = 100_000  # in a list of numbers
NOT_WHOLE = "left out a line that is not a whole record"
_IN_A_RECORD = " in a record"
Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_BATCH_CHARACTERS = 7 << 20  # two blocks of the file
_NULL = msgspec.Raw(b"null")


def read(source: Source) -> Capture:
    stored = StoredRows(source)
    for lines in batches(source):
        records = lines.filter(lines.str.contains(VERSION_KEY, literal=True)).to_list()
        source.warnings.add(NOT_WHOLE, len(lines) - len(records))
        if records:
            stored.add(decode(records, WORK, NESTED, source))
    return stored.capture()


def batches(source: Source) -> Iterator[pl.Series]:
    """The lines that are not blank."""
    held, size = [], 0
    for paragraph in source.paragraphs():
        lines = pl.Series([paragraph]).str.split("\n").explode().str.strip_chars(" \t")
        long_lines = lines.filter(lines.str.len_bytes() > MAX_LINE_VALUES)
        if any(has_more_values(line, MAX_LINE_VALUES) for line in long_lines):
            raise InputError(
                source.name, f"has a line with more than the limit of {MAX_LINE_VALUES:,} values"
            )
        held.append(lines.filter(lines != ""))
        size += len(paragraph)
        if size > _BATCH_CHARACTERS:
            yield from _in_batches(held)
            held, size = [], 0
    yield from _in_batches(held)


def _in_batches(parts: list[pl.Series]) -> Iterator[pl.Series]:
    lines = pl.concat([pl.Series(dtype=pl.String), *parts], rechunk=True)
    return (lines[first : first + BATCH_ROWS] for first in range(0, len(lines), BATCH_ROWS))


class StoredRows:
    """Collects the tables that `decode` gives. `lines` counts their rows, whole records or not."""

    def __init__(self, source: Source) -> None:
        self._source, self._whole, self.lines = source, Pile(), 0

    def add(self, table: pl.DataFrame) -> None:
        self.lines += len(table)
        # Few rows have these, and a missing text takes less room than a missing string.
        self._whole.add(
            table.drop_nulls(VERSION_KEY).with_columns(pl.col(CAPTURE_KEY, *SIDE_TABLES).cast(TEXT))
        )

    def capture(self) -> Capture:
        source = self._source
        if not self._whole.rows:
            raise InputError(source.name, none_whole(source.warnings))
        source.warnings.add(NOT_WHOLE, self.lines - self._whole.rows)
        stored = self._whole.whole()
        return assemble(source.name, stored, stored[CAPTURE_KEY].drop_nulls(), Warnings())


def none_whole(warnings: Warnings) -> str:
    cause = next(
        (warning for warning in warnings if warning.endswith(_IN_A_RECORD)), "it is cut off or damaged"
    )
    return f"holds no whole record; {cause}"


def note_fault(error: Exception, warnings: Warnings) -> None:
    if field := re.search(r"at `\$\.(\w+)|required field `(\w+)", str(error)):
        is_long = "of length <=" in str(error)
        fault = (
            f"has more than the limit of {MAX_ITEMS:,} items" if is_long else "has no value of the right type"
        )
        warnings[f"`{field[1] or field[2]}` {fault}{_IN_A_RECORD}"] = 1


def decode(lines: list[str], columns: Schema, nested: tuple[str, ...], source: Source) -> pl.DataFrame:
    """Decode a row from each line, with only nulls if it is not a record. The `nested` columns stay JSON text."""
    others = dict.fromkeys((CAPTURE_KEY, *SIDE_TABLES), pl.String)
    schema = {VERSION_KEY: pl.Int64, **columns, **others}
    fields = [
        (name, msgspec.Raw, _NULL) if name in nested or name in others else (name, _accepted(dtype), None)
        for name, dtype in schema.items()
    ]
    record: Any = msgspec.defstruct("Record", fields, gc=False)
    decoder, lenient = (msgspec.json.Decoder(record, strict=strict) for strict in (True, False))

    def row(line: str) -> tuple[Any, ...]:
        try:
            return msgspec.structs.astuple(decoder.decode(line))
        except (msgspec.DecodeError, *FAULTS):
            return resaved_row(line)

    def resaved_row(line: str) -> tuple[Any, ...]:
        """Decode a line that another program saved. Gaps may have become NaN, and integers may have become floats."""
        try:
            if "NaN" in line:
                line = json.dumps(json.loads(line, parse_constant=lambda word: None))
            return msgspec.structs.astuple(lenient.decode(line))
        except (msgspec.DecodeError, *FAULTS) as error:
            note_fault(error, source.warnings)
            if newer := re.search(rf'"{VERSION_KEY}": ?(\d{{1,9}})', line):
                check_version(int(newer[1]), source.name)
            return msgspec.structs.astuple(record())

    values = zip(*map(row, lines), strict=True)
    table = pl.DataFrame(list(map(_column, schema, schema.values(), values)))
    lacking = pl.Series(LACKS_COPY_COLUMNS, ['"copy_direction"' not in line for line in lines])
    return typed(table, schema, source.warnings).with_columns(lacking)


def _accepted(dtype: Any) -> Any:
    """The types that a value may have. `typed` undoes what pandas does to them."""
    if dtype == pl.List:
        items: Any = list[Integer if dtype.inner.is_integer() else _accepted(dtype.inner)]  # type: ignore[misc]
        return Annotated[items, msgspec.Meta(max_length=MAX_ITEMS)] | None
    exact = str if dtype in (TEXT, pl.String) else bool if dtype == pl.Boolean else Integer
    return exact | float | None


def _column(name: str, dtype: Any, values: tuple[Any, ...]) -> pl.Series:
    if isinstance(values[0], msgspec.Raw):
        return pl.Series(name, [b"\n".join(values).decode()]).str.split("\n").explode().replace("null", None)
    if dtype == pl.List:  # Polars builds a list column from Python lists slowly, and from JSON quickly
        return (
            pl.Series(name, [msgspec.json.encode(values).decode()]).str.json_decode(pl.List(dtype)).explode()
        )
    return pl.Series(name, values, strict=False)
