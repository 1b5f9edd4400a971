"""Undoes what pandas, Polars and pyarrow do to records that they load and save again."""

import json
import re
from typing import Any

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.numberless import map_numberless

# We write neither a null for a missing key nor a tensor as a string, nor a size as a float.
_MADE_UNIFORM = (
    r'"(args|kwargs|extra|source|u)": ?null|"\{\\"[tu]\\": |"sizes": ?\[\["\w+", ?"|"t": ?\[\d+\.0'
)
_SPELT = re.compile(r"[\[{].*|true|false|-?[0-9][0-9.eE+-]*", re.DOTALL)
_LOST_VALUES = (
    "`ops` lacks arguments that were written, so FLOPs and bytes can be wrong; Polars drops keys that "
    "its first rows lack, unless it reads with infer_schema_length=None"
)


def were_made_uniform(ops: pl.Series) -> bool:
    """Whether a library has given all ops the same keys and types."""
    return bool(ops.unique().cast(pl.String).str.contains(_MADE_UNIFORM).any())


def as_written(op: dict[str, Any]) -> dict[str, Any]:
    """Restore an op. Polars gives each object the keys of all, and turns a mixed list's items into JSON strings."""
    op = _without_nulls(op)
    for key in ("args", "kwargs", "extra"):
        if key in op:
            op[key] = _decoded(op[key], in_list=key != "extra")
    return {key: value for key, value in op.items() if value != {}}


def _without_nulls(value: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in value.items() if item is not None}


def _decoded(value: Any, in_list: bool) -> Any:
    """Decode JSON strings, but only in lists. A lone string, such as a group's name, may just look like JSON."""
    if isinstance(value, dict):
        return {key: _decoded(item, in_list) for key, item in _without_nulls(value).items()}
    if isinstance(value, list):
        return [_decoded(item, True) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if in_list and isinstance(value, str) and _SPELT.fullmatch(value):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


def count_values(ops: pl.Series) -> int:
    """Count the values in all ops. Rounding and reordering keep the count, and a dropped key lowers it."""

    def count(value: Any) -> int:
        if isinstance(value, list | dict):
            return sum(map(count, value.values() if isinstance(value, dict) else value))
        return value is not None

    return int(map_numberless(ops, lambda cell: count(json.loads(cell or "null")), pl.Int64).sum())


def warn_of_lost_values(ops: pl.Series, written: int, warnings: Warnings) -> None:
    if written and ops.count() and count_values(ops) < written:
        warnings[_LOST_VALUES] = 1


def in_written_order(work: pl.DataFrame, is_first: pl.Series, warnings: Warnings) -> pl.DataFrame:
    """Sort rows back into the order of writing, as their `row` in the file and the `part` that they came from.

    A part is one of several files that were joined, and `is_first` marks the first record of each.
    """
    part = is_first.cum_sum().cast(pl.Int64)
    rows = work.select("start", "correlation", "rank", "pid", part=part, row=pl.int_range(pl.len()))
    if is_first.sum() <= 1:
        rows = rows.with_columns(part=pl.lit(0, pl.Int64))
    else:  # sorting mixes joined files, but their processes can still tell them apart
        owners = rows.filter(is_first).select("rank", "pid", "part")
        if owners.n_unique(["rank", "pid"]) == len(owners) == rows.n_unique(["rank", "pid"]):
            rows = rows.drop("part").join(owners, ["rank", "pid"], nulls_equal=True, maintain_order="left")
    if rows["start"].has_nulls():
        if is_first.any() and not is_first[0]:
            warnings["the records were reordered, and have no start times to put them back by"] = 1
    elif not (rows["part"].is_sorted() and rows.select(_never_falls("start", "part")).item()):
        rows = rows.sort("part", "start", "correlation", maintain_order=True)
    return rows.select("row", "part")


def _never_falls(column: str, within: str) -> pl.Expr:
    return ((pl.col(column) >= pl.col(column).shift()) | (pl.col(within) != pl.col(within).shift())).all()
