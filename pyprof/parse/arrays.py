"""Helpers for NumPy index arrays, in which -1 means "none", and for turning them into table columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.large.windows import array_by_windows, windows
from pyprof.model.signature import compact_json

Ints = NDArray[np.signedinteger]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def mix(values: NDArray[np.integer], salt: NDArray[np.integer] | int = 0) -> Hashes:
    """Hash each value with its salt to 64 well-spread bits (SplitMix64), so that sums of hashes don't collide."""
    mixed = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(salt + 1).astype(np.uint64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def take(values: NDArray[np.generic], index: Ints, missing: object = -1) -> NDArray:
    """`values[index]`, and `missing` where the index is negative."""
    if not len(values):
        return np.full(len(index), missing, values.dtype)
    return np.where(index >= 0, values[np.maximum(index, 0)], missing)  # type: ignore[call-overload]


def changes(*columns: NDArray[np.generic]) -> Flags:
    """True at the first row, and wherever a column differs from the row before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def latest(flags: Flags) -> Ints:
    """For each row, the place of the last flagged one up to it, or -1."""
    places = np.arange(len(flags), dtype=np.int32)
    places[~flags] = -1
    return np.maximum.accumulate(places, out=places)


def is_among(ids: pl.Series, others: pl.Series) -> Flags:
    """Whether each id is one of the others. Ids count up from 0, so a flag for each is smaller than a hash table."""
    is_listed = np.zeros(int(others.to_frame().max().item() or 0) + 2, bool)  # the last is for all the rest
    for window in windows(len(others)):
        is_listed[others[window].drop_nulls().to_numpy()] = True
    unlisted = len(is_listed) - 1
    return array_by_windows(
        len(ids), lambda window: is_listed[ids[window].fill_null(-1).clip(-1, unlisted).to_numpy()]
    )


def first_of_each(keys: NDArray[np.generic]) -> tuple[Ints, Ints]:
    """Number the distinct keys in order of appearance. Returns each one's first position, and every key's number."""
    series = pl.Series(keys)
    first = series.arg_unique()
    numbers = series.replace_strict(series[first], np.arange(len(first))) if len(first) else series
    return first.to_numpy().astype(np.int64), numbers.to_numpy().astype(np.int64)


def nullable(values: Ints) -> pl.Series:
    """Make a column in which the negative values are null."""
    series = pl.Series(values).cast(pl.Int64)
    return series.zip_with(series >= 0, pl.Series([None], dtype=pl.Int64))


def positions_of(order: Ints, length: int) -> Ints:
    """Invert `order`: for each number below `length`, its position in `order`, or -1."""
    positions = np.full(length, -1)
    positions[order] = np.arange(len(order))
    return positions


def distinct_indices(index: Ints) -> tuple[Ints, Ints]:
    """The distinct values that are not negative, in ascending order; and each value's place among them, or -1."""
    distinct, place = np.unique(np.append(index, -1), return_inverse=True)
    return distinct[1:], place[:-1] - 1


def row_hashes(table: pl.DataFrame) -> Hashes:
    return table.select(pl.all().to_physical()).hash_rows().to_numpy()


def list_cell(items: Sequence[str]) -> str | None:
    return compact_json(items) if items else None
