"""Works on a long table a window of rows at a time. Tables are in order of time, so a window is a stretch of time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.large.piles import is_long, is_put_away, piled
from pyprof.model.threads import in_order

WINDOW_ROWS = 131_072  # enough that a window's fixed costs vanish, and few enough for the processor's cache
_MOST_THREADS = 4  # each holds a window's temporary arrays


def windows(rows: int) -> list[slice]:
    """There is always one, so that an empty table still gives a result with the right columns."""
    return [slice(first, min(first + WINDOW_ROWS, rows)) for first in range(0, rows or 1, WINDOW_ROWS)]


def each_window(rows: int, function: Callable[[slice], Any]) -> Iterator[Any]:
    return each_piece(function, windows(rows)) if rows > WINDOW_ROWS else map(function, windows(rows))


def each_piece(function: Callable[[Any], Any], pieces: Iterable[Any]) -> Iterator[Any]:
    """The function's result for each piece, in order. Several pieces are worked on at once."""
    return in_order(function, pieces, min(_MOST_THREADS, pl.thread_pool_size()))


def table_by_windows(rows: int, function: Callable[[slice], pl.DataFrame]) -> pl.DataFrame:
    """The function's tables for all windows of so many rows, end to end."""
    return piled(each_window(rows, function)) if rows > WINDOW_ROWS else function(slice(0, rows))


def by_windows(table: pl.DataFrame, function: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """`function(table)`, for a function whose answer for a row does not depend on the other rows."""
    if len(table) <= WINDOW_ROWS:
        return function(table)
    return table_by_windows(len(table), lambda window: function(table[window]))


def with_columns(table: pl.DataFrame, *columns: Any, **named: Any) -> pl.DataFrame:
    """`table.with_columns`, for expressions whose value in a row does not depend on the other rows."""
    if not is_long(len(table)):
        return table.with_columns(*columns, **named)
    names = table.lazy().select(*columns, **named).collect_schema().names()
    return table.with_columns(by_windows(table, lambda window: window.with_columns(*columns, **named)[names]))


def filtered(table: pl.DataFrame, keep: pl.Expr | pl.Series) -> pl.DataFrame:
    """`table.filter(keep)`. Consecutive rows need no copy."""
    if len(table) <= WINDOW_ROWS:
        return table.filter(keep)
    flags = table.lazy().with_columns(keep=keep).select("keep").collect().to_series()
    if consecutive := as_slice(flags):
        return table[consecutive]
    if not is_long(len(table)):
        return table.filter(flags)
    # The parts of a long table, such as its processes, can each be short and still fill the memory together.
    return piled(each_window(len(table), lambda window: table[window].filter(flags[window])), WINDOW_ROWS)


def as_slice(flags: pl.Series) -> slice | None:
    """The flagged rows, if they are consecutive."""
    flags = flags.fill_null(False)
    first, count = flags.arg_max() or 0, int(flags.sum())
    return slice(first, first + count) if flags.slice(first, count).all() else None


def parts_by(table: pl.DataFrame, column: str) -> Iterator[tuple[Any, pl.DataFrame]]:
    """Each value of a column that has few, in order of appearance, with its rows."""
    values = table[column].unique(maintain_order=True).to_list()
    for value in values:
        yield value, filtered(table, pl.col(column).eq_missing(value)) if len(values) > 1 else table


def array_by_windows(rows: int, function: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
    """The function's arrays for all windows of so many rows, end to end. The result may be read-only."""
    if rows <= WINDOW_ROWS:
        return function(slice(0, rows))
    table = table_by_windows(rows, lambda window: pl.DataFrame([pl.Series(function(window))]))
    return table.to_series().to_numpy()


def array_put_away(values: NDArray[Any]) -> NDArray[Any]:
    return array_by_windows(len(values), values.__getitem__) if is_long(len(values)) else values


def gathered(values: NDArray[Any], index: NDArray[np.integer]) -> NDArray[Any]:
    """`values[index]`."""
    if not is_long(len(index)):
        return values[index]
    return array_by_windows(len(index), lambda window: values[index[window]])


def sorted_by(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """A stable sort by columns of integers, with nulls first. It is quick on the nearly sorted rows of a trace."""
    if len(table) <= WINDOW_ROWS:
        return table.sort(columns, maintain_order=True)
    filled = (
        table[name].fill_null(np.iinfo(np.int64).min) if table[name].has_nulls() else table[name]
        for name in columns
    )
    keys = [key for key in filled if key.min() != key.max()]
    if not keys or (len(keys) == 1 and keys[0].is_sorted()):
        return table
    order = np.lexsort([key.to_numpy() for key in reversed(keys)])
    table = put_away(table).rechunk()  # or each window would join the chunks again
    return table_by_windows(len(table), lambda window: table[order[window]])


def put_away(table: pl.DataFrame) -> pl.DataFrame:
    """The same table. If it is long, the columns that were in memory are now in scratch files."""
    if not is_long(len(table)):
        return table
    in_memory = table.select(column.name for column in table if not is_put_away(column))
    if not in_memory.width:
        return table
    return table.with_columns(table_by_windows(len(in_memory), in_memory.__getitem__))
