"""Cells of ops without their numbers. Under dynamic shapes a column has many distinct cells, but few of these."""

from collections.abc import Callable
from typing import Any

import polars as pl

from pyprof.model.large.windows import each_piece
from pyprof.model.tables import TEXT, distinct_or_null, looked_up, map_distinct

_CELLS_AT_ONCE = 16_384  # Polars replaces on one thread, so longer columns are cut up
_DIGITS, _GENERATED = r"(?:0|[1-9][0-9]{0,16})\b", r'"triton_[a-z0-9_]+_'
# In a cell of ops, a size, a stride or an integer argument; or the number of a generated kernel.
NUMBER = rf"(?:[\[,]|{_GENERATED}){_DIGITS}"


def without_numbers(cells: pl.Series) -> pl.Series:
    """Each NUMBER becomes 1. Three passes are quicker than one that has to capture a group."""

    def in_piece(first: int) -> pl.Series:
        text = cells.slice(first, _CELLS_AT_ONCE).cast(pl.String)
        text = text.str.replace_all(rf"\[{_DIGITS}", "[1").str.replace_all(f",{_DIGITS}", ",1")
        return text.str.replace_all(f"({_GENERATED}){_DIGITS}", "${1}1")

    if len(cells) <= _CELLS_AT_ONCE:
        return in_piece(0)
    return pl.concat(each_piece(in_piece, range(0, len(cells), _CELLS_AT_ONCE)))


def map_numberless(cells: pl.Series, function: Callable[[str | None], Any], dtype: Any = TEXT) -> pl.Series:
    """`map_distinct`, for a function to which the cells' numbers don't matter."""
    distinct = distinct_or_null(cells)
    return looked_up(cells, distinct, map_distinct(without_numbers(distinct), function, dtype))
