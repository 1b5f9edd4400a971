"""Turns fields of decoded trace events into columns. A field can hold a value of any type."""

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.tables import TEXT, map_distinct
from pyprof.parse.readers.kineto.trace_json import Event

_FLOATS = msgspec.json.Decoder(list[float])
_EXACT_FLOAT_US = 2**43  # below this, a float64 tells nanoseconds apart


def whole_number(value: object) -> int | None:
    if isinstance(value, str):
        try:
            value = int(value, 0)
        except ValueError:
            return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return int(value) if isinstance(value, int) and -(2**63) <= value < 2**63 else None


@lru_cache(maxsize=4096)
def _thread_id(value: object) -> int | None:
    """`7`, `"7"`, `"stream 7"` and `"thread 7 (python)"` are all 7; other names get a number of their own."""
    if not isinstance(value, str):
        return whole_number(value)
    numbers = (number for number in map(whole_number, value.split()) if number is not None)
    return next(numbers, zlib.crc32(value.encode()) >> 1)


def integers(rows: Sequence[Any], field: str) -> pl.Series:
    return _integers(list(map(attrgetter(field), rows)), whole_number)


def integer_table(rows: Sequence[Any], *fields: str) -> pl.DataFrame:
    return pl.DataFrame({field: integers(rows, field) for field in fields})


def _integers(values: list[Any], convert: Callable[[Any], int | None]) -> pl.Series:
    try:
        return pl.Series(values, dtype=pl.Int64)
    except (TypeError, OverflowError, ValueError, pl.exceptions.PolarsError):
        return pl.Series(list(map(convert, values)), dtype=pl.Int64)


def texts(rows: Sequence[Any], field: str) -> pl.Series:
    return pl.Series(list(map(attrgetter(field), rows)), dtype=pl.String).cast(TEXT)


def _undecoded(values: Iterable[msgspec.Raw]) -> pl.Series:
    return pl.Series([b"\0".join(values).decode()]).str.split("\0").explode()


def _dimensions(text: str) -> str | None:
    try:
        return "{:d},{:d},{:d}".format(*map(whole_number, json.loads(text)))
    except (TypeError, ValueError, IndexError):
        return None


def dimensions(rows: Sequence[Any], field: str) -> pl.Series:
    return map_distinct(_undecoded(map(attrgetter(field), rows)).cast(TEXT), _dimensions)


def strings(rows: Sequence[Any], field: str) -> pl.Series:
    def decoded(text: str) -> str | None:
        return json.loads(text) if text.startswith('"') else None

    return map_distinct(_undecoded(map(attrgetter(field), rows)).cast(TEXT), decoded)


def _nanoseconds(microseconds: NDArray[np.float64]) -> pl.Series:
    whole = np.floor(microseconds)
    return pl.Series(whole.astype(np.int64) * 1000 + np.rint((microseconds - whole) * 1000).astype(np.int64))


def _starts(events: list[Event]) -> pl.Series:
    numbers = [event.ts for event in events]
    with suppress(msgspec.DecodeError):
        microseconds = pl.Series(_FLOATS.decode(msgspec.json.encode(numbers)), dtype=pl.Float64).to_numpy()
        if np.abs(microseconds).max() < _EXACT_FLOAT_US:
            return _nanoseconds(microseconds)
    text = _undecoded(numbers).str.strip_chars('"')
    exact = text.cast(pl.Decimal(38, 3), strict=False).to_physical().cast(pl.Int64, strict=False)
    if exact.has_nulls():  # exponents
        return exact.fill_null(
            (text.cast(pl.Float64, strict=False) * 1000).round().cast(pl.Int64, strict=False)
        )
    return exact


def _durations(events: list[Event]) -> pl.Series:
    """The durations in nanoseconds, negative for those that are missing or absurd."""
    given = (
        pl.Series([event.dur for event in events], dtype=pl.Float64, strict=False).fill_null(-1).to_numpy()
    )
    return _nanoseconds(np.where(np.abs(given) < _EXACT_FLOAT_US, given, -1))


def times_and_threads(events: list[Event], process_id: Callable[[Any], int | None]) -> dict[str, pl.Series]:
    start = _starts(events)
    return {
        "start": start,
        "end": start + _durations(events),
        "pid": _integers([event.pid for event in events], process_id).cast(pl.Int32, strict=False),
        "tid": _integers([event.tid for event in events], _thread_id),
    }
