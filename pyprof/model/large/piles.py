"""Puts a table together from its pieces: in memory if it is short, and in scratch files if it is long."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.large.scratch import ScratchFile, is_in_a_file

# So many kernels take about 1 GB to work with. With all their tables in files they take a fifth more time.
MOST_ROWS_IN_MEMORY = 1_250_000
# Joining pieces copies them anyway, so a wide table goes to files sooner at little cost.
_MOST_BYTES_HELD = 64_000_000


class Pile:
    """The pieces must have the same columns and types."""

    def __init__(self, most_in_memory: int | None = None) -> None:
        self.rows, self._most_in_memory = 0, most_in_memory or MOST_ROWS_IN_MEMORY
        self._bytes = 0.0
        self._held: list[pl.DataFrame] = []
        self._columns: list[_Column] = []

    def add(self, piece: pl.DataFrame) -> None:
        self.rows += len(piece)
        self._bytes += piece.estimated_size()
        self._held.append(piece)
        if self.rows <= self._most_in_memory and self._bytes <= _MOST_BYTES_HELD:
            return
        self._columns = self._columns or [_Column(column) for column in piece.clear()]
        for held in self._held:
            for column, values in zip(self._columns, held, strict=True):
                column.append(values)
        self._held.clear()

    def whole(self) -> pl.DataFrame:
        if not self._columns:
            return self._joined_in_memory()
        known = pl.DataFrame([column.whole() for column in self._columns if column.has_values])
        # A column that is one literal takes no memory.
        return (known if known.width else pl.DataFrame(height=self.rows)).select(
            column.name
            if column.has_values
            else pl.repeat(None, pl.len(), dtype=column.dtype).alias(column.name)
            for column in self._columns
        )

    def _joined_in_memory(self) -> pl.DataFrame:
        """A column at a time, so that only one is ever held twice."""
        table, self._held = pl.concat(self._held, rechunk=False), []
        return pl.DataFrame([table.drop_in_place(name).rechunk() for name in table.columns])


def piled(pieces: Iterable[pl.DataFrame], most_in_memory: int | None = None) -> pl.DataFrame:
    """The pieces end to end. There must be at least one."""
    pile = Pile(most_in_memory)
    for piece in pieces:
        pile.add(piece)
    return pile.whole()


def is_long(rows: int) -> bool:
    return rows > MOST_ROWS_IN_MEMORY


def is_put_away(column: pl.Series) -> bool:
    """Whether a scratch file would save no more of its memory."""
    if column.n_chunks() > 1:
        return False
    if not column.count() or not _fits_a_file(column.dtype):
        return True
    return is_in_a_file(column.to_physical().to_arrow().buffers()[1].address)


def _fits_a_file(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Categorical(), pl.List(pl.Int64))


class _Column:
    """One column in Arrow's layout. Flags take a bit each, so they stay in memory, as do those that mark nulls."""

    def __init__(self, empty: pl.Series) -> None:
        self.name, self.dtype = empty.name, empty.dtype
        self._in_memory = empty  # while this lives, the codes of a Categorical column keep their meaning
        self._is_valid = pl.Series(dtype=pl.Boolean)
        self._nulls_to_write = 0
        self._file: ScratchFile | None = None  # the numbers, the codes of texts, or where each list ends
        self._items: _Column | None = None  # of the lists

    @property
    def has_values(self) -> bool:
        return self._is_valid.any()

    def append(self, values: pl.Series) -> None:
        self._is_valid.append(values.is_not_null())
        if not _fits_a_file(self.dtype):
            self._in_memory.append(values)
        elif self._file or values.count():
            self._write(values)
        else:
            self._nulls_to_write += len(values)

    def _write(self, values: pl.Series) -> None:
        if not self._file:
            self._file = ScratchFile()
            if self.dtype == pl.List:
                self._items = _Column(pl.Series(dtype=pl.Int64))
                self._file.append(np.zeros(1, np.int64))
            self._write(values.clear(self._nulls_to_write))
        if self._items:
            lengths = values.list.len().fill_null(0).to_numpy()
            self._file.append(len(self._items._is_valid) + np.cumsum(lengths, dtype=np.int64))
            self._items.append(values.explode(empty_as_null=False, keep_nulls=False))
        else:
            self._file.append(values.to_physical().fill_null(0).to_numpy())

    def whole(self) -> pl.Series:
        if not _fits_a_file(self.dtype):
            return self._in_memory.rechunk()
        numbers = pl.Series(self.name, self._as_arrow())
        return numbers.cat.to(self.dtype) if self.dtype == pl.Categorical else numbers

    def _as_arrow(self) -> Any:
        import pyarrow as pa

        kind, rows = self._in_memory.to_physical().to_arrow().type, len(self._is_valid)
        if not self._file:
            return pa.nulls(rows, kind)
        is_valid = self._is_valid.to_numpy()
        valid = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
        items = [self._items._as_arrow()] if self._items else None
        return pa.Array.from_buffers(kind, rows, [valid, pa.py_buffer(self._file.finished())], children=items)
