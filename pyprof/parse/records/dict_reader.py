"""Reads `.dict` files, ours and PyProf's, by spelling their lines as JSON. Nothing is evaluated."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from pyprof.model.errors import InputError
from pyprof.model.large.windows import each_piece
from pyprof.model.tables import TEXT, WORK, Capture
from pyprof.parse.dialects.literals import TooManyValuesError, as_json
from pyprof.parse.records import jsonl
from pyprof.parse.records.fields import DICT_KEYS, NESTED, VERSION_KEY
from pyprof.parse.source import Source

_INTEGERS = pl.List(pl.Int64)
_JOINED = ("grid", "block", "alt_seq")  # lists here, and text in the table
_MARKER_KEYS = ("reprMarkers", "marker")
_CUTS = ("kDuration", "layer", "seqMarker", "seqId", "dir", "start")
_NUMBER = r"(?:0|-?[1-9][0-9]{0,17}|[1-8][0-9]{18})"
_LIST = rf"\[(?:{_NUMBER}(?:, {_NUMBER})*)?\]"
_SEQUENCE_MARKERS = r"^, 'seqMarker': \[(?:'[^']*'(?:, )?)*\]$"  # derived from `ops`, so never decoded


def read(source: Source) -> Capture:
    try:
        return _read(source)
    except TooManyValuesError as error:
        raise InputError(source.name, f"has a line with {error}") from error


def _read(source: Source) -> Capture:
    reader, stored, pyprofs = _OurLines(source), jsonl.StoredRows(source), []
    for batch in each_piece(_sorted_out, jsonl.batches(source)):
        source.warnings.add("ignored a line that is no record", batch.no_records)
        source.warnings.add(jsonl.NOT_WHOLE, batch.not_whole)
        pyprofs += batch.pyprofs
        if batch.ours:
            stored.add(reader.table(*batch.ours))
    if not pyprofs:
        return stored.capture()
    from pyprof.parse.records import pyprof_dict

    source.warnings.add("left out a record in this format, as others are in PyProf's own", stored.lines)
    return pyprof_dict.read(map(as_json, pyprofs), source.name, source.warnings)


def _schema() -> dict[str, Any]:
    columns = {**WORK, **dict.fromkeys((*_JOINED, "seq"), _INTEGERS)}
    return {DICT_KEYS.get(name, name): dtype for name, dtype in columns.items()}


class _Batch(NamedTuple):
    ours: tuple[pl.DataFrame, pl.Series] | None  # as `_take_numbers` splits them
    pyprofs: list[str]
    not_whole: int
    no_records: int


def _sorted_out(lines: pl.Series) -> _Batch:
    records = lines.filter(lines.str.starts_with("{'"))
    is_ours = records.str.contains(f"{VERSION_KEY!r}: ", literal=True)
    ours, others = records.filter(is_ours), records.filter(~is_ours)
    pyprofs = others.filter(others.str.contains("'kLongName'", literal=True)).to_list()
    split = _take_numbers(ours) if len(ours) else None
    return _Batch(split, pyprofs, len(others) - len(pyprofs), len(lines) - len(records))


class _OurLines:
    """Decodes our own lines. Apart from its numbers, a line mostly repeats an earlier one, so that part is cached."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._rests = pl.DataFrame(schema={"hash": pl.UInt64})

    def table(self, numbers: pl.DataFrame, rest: pl.Series) -> pl.DataFrame:
        hashes = rest.hash().alias("hash")
        is_new = hashes.is_first_distinct() & ~hashes.is_in(self._rests["hash"].implode())
        if is_new.any():
            decoded = self._decode(rest.filter(is_new)).with_columns(hashes.filter(is_new))
            self._rests = pl.concat([self._rests, decoded], how="diagonal")
        table = hashes.to_frame().join(self._rests, "hash", maintain_order="left")
        table = table.with_columns(pl.col(column.name).fill_null(column) for column in numbers)
        return table.rename({key: name for name, key in DICT_KEYS.items()}).with_columns(
            pl.col("seq").list.first(),
            pl.col(_JOINED).cast(pl.List(pl.String)).list.join(",").replace("", None).cast(TEXT),
        )

    def _decode(self, lines: pl.Series) -> pl.DataFrame:
        schema = _schema() | dict.fromkeys(_MARKER_KEYS, pl.String)
        table = jsonl.decode(list(map(as_json, lines)), schema, NESTED + _MARKER_KEYS, self._source)
        items = pl.col(_MARKER_KEYS).str.extract(r"^\[(.+)\]$")
        markers = pl.format("[{}]", pl.concat_str(items, separator=",", ignore_nulls=True))
        return table.with_columns(markers=markers.cast(TEXT)).drop(_MARKER_KEYS)


def _take_numbers(lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """Split lines into the numbers that change with every line, and the rest. A line in another layout stays whole."""
    # `find` counts characters, and the slices bytes.
    plain = lines.zip_with(lines.str.len_bytes() == lines.str.len_chars(), pl.Series([""]))
    cuts = [plain.str.find(f", '{key}': ", literal=True).cast(pl.Int64) for key in _CUTS]
    bounds: list[Any] = [0, *cuts, lines.str.len_bytes().cast(pl.Int64)]
    head, duration, ranges, derived, sequence, middle, tail = (
        lines.cast(pl.Binary).bin.slice(start, (end - start).clip(0)).cast(pl.String)
        for start, end in pairwise(bounds)
    )
    numbers = duration + sequence + tail
    keys = dict.fromkeys(re.findall(r", '(\w+)': ", numbers[len(lines) // 2] or ""))
    schema = _schema()
    fields = {key: schema[key] for key in keys if schema.get(key) in (pl.Int64, _INTEGERS)}
    layout = "".join(
        f", '{key}': (?:None|{_LIST if dtype == _INTEGERS else _NUMBER})" for key, dtype in fields.items()
    )
    taken = numbers.str.contains(rf"^{layout}\}}$") & derived.str.contains(_SEQUENCE_MARKERS)
    taken = (taken & (ranges != "") & (middle != "")).fill_null(False)

    # Without its keys, such a text is a row of CSV.
    marks = {f", '{key}': ": "|" for key in fields} | {"None": "", "}": ""}
    rows = numbers.set(~taken, "|" * len(fields)).str.replace_many(marks).str.join("\n").item() + "\n"
    lists = [key for key, dtype in fields.items() if dtype == _INTEGERS]
    columns = {"": pl.String, **fields, **dict.fromkeys(lists, pl.String)}
    values = pl.read_csv(rows.encode(), has_header=False, separator="|", schema=columns)
    values = values.with_columns(pl.col(lists).str.json_decode(_INTEGERS)).drop("")
    return values, (head + ranges + middle + "}").zip_with(taken, lines)
