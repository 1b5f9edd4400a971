"""Cells of ops without their numbers. Under dynamic shapes a column has many distinct cells, but few of these."""

from collections.abc import Callable
from typing import Any

import polars as pl

from pyprof.model.tables import TEXT, distinct_or_null, looked_up, map_distinct

_DIGITS, _GENERATED = r"(?:0|[1-9][0-9]{0,16})\b", r'"triton_[a-z0-9_]+_'
# In a cell of ops, a size, a stride or an integer argument; or the number of a generated kernel.
NUMBER = rf"(?:[\[,]|{_GENERATED}){_DIGITS}"


def without_numbers(cells: pl.Expr) -> pl.Expr:
    """Each NUMBER becomes 1. Three passes are quicker than one that has to capture a group."""
    text = cells.cast(pl.String).str.replace_all(rf"\[{_DIGITS}", "[1").str.replace_all(f",{_DIGITS}", ",1")
    return text.str.replace_all(f"({_GENERATED}){_DIGITS}", "${1}1")


def map_numberless(cells: pl.Series, function: Callable[[str | None], Any], dtype: Any = TEXT) -> pl.Series:
    """`map_distinct`, for a function to which the cells' numbers don't matter."""
    distinct = distinct_or_null(cells)
    numberless = pl.select(without_numbers(pl.lit(distinct))).to_series()
    return looked_up(cells, distinct, map_distinct(numberless, function, dtype))
