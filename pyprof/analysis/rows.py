"""Questions about priced rows that several analyses ask."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from pyprof.analysis.request import Selection
from pyprof.analysis.totals import Hotspot, Place
from pyprof.model.tables import COPY_KINDS, decode_list, distinct_or_null

END = pl.col("start") + pl.col("duration")
TIME = pl.col("duration").sum()
SPELL_NAME = pl.coalesce("op", "name").cast(pl.String).str.strip_prefix("aten::")
IS_COPY = pl.col("kind").is_in(COPY_KINDS)
IS_COMMUNICATION = pl.col("category").eq_missing("communication")
IS_BACKWARD = pl.col("phase").is_in(["backward", "recompute"]).fill_null(False)
# No op was recorded, so the row's `op` is what its kernel's name says. Such a row is not priced.
IS_NAMED_BY_KERNEL = pl.col("basis").eq_missing("inferred") & pl.col("unpriced").is_not_null()
IS_PRICED = pl.col("flops").is_not_null() | pl.col("bytes").is_not_null()


def distinct(column: pl.Series) -> pl.Series:
    """A column's known values, each once."""
    return distinct_or_null(column).drop_nulls()


def where(values: pl.Series, test: Callable[[str], Any]) -> pl.Expr:
    """True in the rows whose text passes `test`. `values` is `distinct` of their column."""
    passing = list(filter(test, values.to_list()))
    return pl.col(values.name).is_in(passing).fill_null(False) if passing else pl.lit(False)


def window_of(starts: tuple[int, ...]) -> pl.Expr:
    """The number of the recording that a row is from. `starts` is the capture's `window_starts_ns`."""
    return pl.lit(pl.Series(starts, dtype=pl.Int64)).search_sorted(pl.col("start"), "right")


def in_steps(ranges: tuple[tuple[int, int], ...]) -> pl.Expr:
    return pl.any_horizontal(pl.col("step").is_between(first, last) for first, last in ranges)


def selected(rows: pl.DataFrame, selection: Selection) -> list[pl.Expr]:
    """The conditions that a row must meet. Devices are chosen earlier, for the whole file."""
    conditions = [in_steps(selection.steps)] if selection.steps else []
    if selection.phases:
        conditions.append(pl.col("phase").fill_null("other").is_in(selection.phases))
    if selection.modules:
        patterns = "|".join(re.escape(path).replace(r"\*", ".*") for path in selection.modules)
        conditions.append(where(distinct(rows["path"]), re.compile(rf"({patterns})(\.|$)").match))
    if selection.ops:
        names = "|".join(re.escape(op.removeprefix("aten::")).replace(r"\*", ".*") for op in selection.ops)
        conditions.append(where(distinct(rows["op"]), re.compile(names).fullmatch))
    return conditions


def shared_times(rows: pl.DataFrame) -> pl.Series:
    """The rows' durations, with each moment shared among those that run in it on one device."""
    times = rows["duration"].to_numpy().copy()
    if not rows["start"].has_nulls():
        starts, devices = rows["start"].to_numpy(), rows["device"].fill_null(-1).to_numpy()
        for device in np.unique(devices):
            own = devices == device
            start, end = starts[own], starts[own] + times[own]
            edges = np.unique(np.r_[start, end])
            begun, ended = (np.searchsorted(np.sort(each), edges[:-1], "right") for each in (start, end))
            elapsed = np.r_[0, np.cumsum(np.diff(edges) // np.maximum(begun - ended, 1))]
            times[own] = elapsed[np.searchsorted(edges, end)] - elapsed[np.searchsorted(edges, start)]
    return pl.Series("duration", times)


def costliest_place(rows: pl.LazyFrame, whole_ns: int | None = None) -> Hotspot:
    """The line that accounts for most time, and the module that it spends most time in.

    Shares are of `whole_ns`, or else of the rows' time.
    """
    if "trace" not in rows.collect_schema():  # the host's waits have no stack
        rows = rows.with_columns(trace=None)
    stacks = rows.group_by("path", "line", "line_is_def", "trace", maintain_order=True).agg(TIME).collect()
    # A whole model can be under one line of the user's, so the library's lines tell its parts apart.
    inner = [_line_inside(line, stack) for line, stack in stacks.select("line", "trace").iter_rows()]
    places = (
        stacks.with_columns(inner=pl.Series(inner, dtype=pl.String))
        .group_by("path", "line", "line_is_def", "inner", maintain_order=True)
        .agg(TIME)
    )
    whole_ns = whole_ns or int(places["duration"].sum())
    places = places.filter(pl.col("path").is_not_null() | pl.col("line").is_not_null())
    if places.is_empty() or not whole_ns:
        return Hotspot()
    places = places.with_columns(
        on_line=pl.when(pl.col("line").is_null()).then("duration").otherwise(TIME.over("line", "inner"))
    )
    path, line, line_is_def, inner, time, on_line = places.sort(
        "on_line", "duration", descending=True, maintain_order=True
    ).row(0)
    return Hotspot(Place(path, line, bool(line_is_def)), time / whole_ns, on_line / whole_ns, inner)


def _line_inside(line: str | None, stack: str | None) -> str | None:
    """The innermost frame, if the line is one that called it."""
    frames = decode_list(stack)
    return frames[-1] if line in frames and line != frames[-1] else None
