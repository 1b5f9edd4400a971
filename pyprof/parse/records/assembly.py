"""Builds a capture from the rows of any record format.

A file may have been edited, so the rows are checked here, and later stages rely on that.
"""

import re
from collections.abc import Iterable
from typing import Any

import polars as pl

from pyprof.model.copies import with_copy_columns
from pyprof.model.errors import InputError, Warnings
from pyprof.model.large.windows import filtered, put_away
from pyprof.model.numberless import map_numberless
from pyprof.model.signature import decode_ops
from pyprof.model.tables import COPY_KINDS, TEXT, WORK, Capture, known_columns, map_distinct
from pyprof.parse.dialects.literals import MAX_VALUES, has_more_values
from pyprof.parse.records import resaved
from pyprof.parse.records.description import restore
from pyprof.parse.records.fields import (
    CAPTURE_KEY,
    DAMAGED,
    NESTED,
    OPS,
    VERSION_KEY,
    check_version,
    nested_cell,
)

KINDS = ("kernel", "graph", "cpu", *COPY_KINDS)
REQUIRED = ("kind", "duration", "kernel")
CALL_IDS = ("calls", "node_call", "forward_call")
_TIMES = ("start", "launch_start", "launch_end", "host_ns", "host_self_ns")
LACKS_COPY_COLUMNS = "lacks copy columns"  # readers mark the rows that were written without them
_NUMBERS = re.compile(r"-?[0-9]{1,19}(,-?[0-9]{1,19}){0,999}")


def assemble(file: str, stored: pl.DataFrame, descriptions: Iterable[Any], warnings: Warnings) -> Capture:
    for version in stored[VERSION_KEY].drop_nulls().unique():
        check_version(version, file)
    for name in REQUIRED:
        if len(stored) and not stored[name].count():
            raise InputError(file, f"has records without `{name}`, which every command needs")
    work = known_columns(stored, WORK)
    order = resaved.in_written_order(work, stored[CAPTURE_KEY].is_not_null(), warnings)
    if not order["row"].is_sorted():
        work, stored = work[order["row"]], stored[order["row"]]
    work = work.with_columns(_nested(work[name], file, warnings) for name in NESTED)
    if (lacking := stored[LACKS_COPY_COLUMNS]).any():
        derived = with_copy_columns(work).select("copy_direction", "copy_pageable")
        work = work.with_columns(column.zip_with(lacking, work[column.name]) for column in derived)
    if bool(work["ops"].count()) != bool(work["calls"].count()):
        warnings.add("the records lack `ops` or `calls`, so the work has no ops")
        work = known_columns(work.drop("ops", "calls", "seqs"), WORK)
    if stored[CAPTURE_KEY].count() > 1:
        work = _with_separate_ids(work, order["part"])
    return restore(file, put_away(_usable_rows(work, file, warnings)), stored, descriptions, warnings)


def _nested(column: pl.Series, file: str, warnings: Warnings) -> pl.Series:
    is_uniform = column.name in OPS and resaved.were_made_uniform(column)

    def cell(text: str | None) -> str | None:
        if text and has_more_values(text, MAX_VALUES):
            raise InputError(
                file, f"has a record whose `{column.name}` holds more than the limit of {MAX_VALUES:,} values"
            )
        return nested_cell(column.name, text, is_uniform, warnings)

    if column.name in OPS and map_numberless(column, lambda text: cell(text) == text, pl.Boolean).all():
        return column  # as in any file that no other program saved
    return map_distinct(column, cell)


def _with_separate_ids(work: pl.DataFrame, part: pl.Series) -> pl.DataFrame:
    """Make call ids unique again in files that were joined with `cat`, since each numbers its calls from 0."""
    highest = work.select(
        pl.max_horizontal(pl.col("calls").list.max(), "node_call", "forward_call").max()
    ).item()
    return work.with_columns(pl.col(name) + part * ((highest or 0) + 1) for name in CALL_IDS)


def _usable_rows(work: pl.DataFrame, file: str, warnings: Warnings) -> pl.DataFrame:
    length = map_numberless(work["ops"], lambda ops: len(decode_ops(ops)), pl.UInt32)
    calls = pl.col("calls").list
    checks: dict[str, pl.Expr | pl.Series] = {
        **{name: pl.col(name).ne_missing(DAMAGED) for name in NESTED},
        "kind": pl.col("kind").is_in(KINDS),
        "duration": pl.col("duration").is_between(0, 2**53),
        **{name: pl.col(name).is_between(-(2**62), 2**62).fill_null(True) for name in _TIMES},
        "kernel": pl.col("kernel").is_not_null(),
        "calls": (calls.len().fill_null(0) == length) & calls.contains(None).ne_missing(True),
        "seqs": pl.col("seqs").list.len().fill_null(length) == length,
        **{
            name: map_distinct(
                work[name], lambda cell: not cell or bool(_NUMBERS.fullmatch(cell)), pl.Boolean
            )
            for name in ("grid", "block", "alt_seq")
        },
    }
    good = pl.repeat(True, len(work), eager=True)
    for passed in work.select(**checks).fill_null(False):
        if faults := int((good & ~passed).sum()):
            good &= passed
            if not good.any():
                raise InputError(file, f"has no usable record: `{passed.name}` holds impossible values")
            warnings.add(f"left out a record with impossible values in `{passed.name}`", faults)
    return (work if good.all() else filtered(work, good)).with_columns(
        pl.col("replayed", "matched").fill_null(False),
        pl.col("dir").fill_null(pl.lit("fprop", TEXT)),
        pl.col("phase").fill_null(pl.lit("other", TEXT)),
        pl.col("short_name").fill_null(pl.col("kernel")),
    )
