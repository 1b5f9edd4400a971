"""Adds rows up by a key. Every row is in exactly one group."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from pyprof.analysis.keys import Name, keying, label_of
from pyprof.analysis.process import File, Process
from pyprof.analysis.rows import IS_BACKWARD, IS_PRICED, TIME
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Example, Totals, add_into
from pyprof.model.large.piles import is_long
from pyprof.model.large.windows import each_window, sorted_by, with_columns

ByName = dict[Name, Totals]

_DURATION = pl.col("duration")
_ABOVE_PEAK = (pl.col("eff") > 1).fill_null(False)
_RATED = pl.col("ideal_ns").is_not_null() | (pl.col("helper") & pl.col("peak_bytes").is_not_null())
SUMS = {
    "time_ns": _DURATION,
    "backward_ns": _DURATION * IS_BACKWARD,
    "priced_count": IS_PRICED,
    "priced_ns": _DURATION * IS_PRICED,
    "known_flops": pl.col("flops").cast(pl.Int128),
    "known_bytes": pl.col("bytes").cast(pl.Int128),
    "helper_bytes": (pl.col("bytes") * pl.col("helper")).cast(pl.Int128),
    "rated_ns": _DURATION * _RATED,
    # Whole picoseconds, since a float sum depends on how the threads divide it.
    "ideal_ns": (pl.col("ideal_ns") * 1000).round().cast(pl.Int128, strict=False),
    "compute_bound_ns": _DURATION * pl.col("bound").eq_missing("compute"),
    "memory_bound_ns": _DURATION * pl.col("bound").eq_missing("memory"),
    "above_peak_count": _ABOVE_PEAK,
    "above_peak_ns": _DURATION * _ABOVE_PEAK,
}
_WEIGHT = (_DURATION * ~pl.col("helper").fill_null(False)).alias("weight")
_EXAMPLE = pl.col("weight", "category").get(pl.col("weight").arg_max())
# These count each call once, however many rows it has. They need the columns of `with_counted_calls`.
HOST_SUMS = {
    "host_ns": pl.col("host_ns") * pl.col("counts_whole"),
    "host_self_ns": pl.col("host_self_ns") * pl.col("counts_self"),
}


@dataclass(frozen=True)
class Group:
    name: str
    shape: str | None  # when grouped by shape; under two keys, the second one's name
    totals: Totals

    @property
    def label(self) -> str:
        return label_of((self.name, self.shape))


class Grouped(NamedTuple):
    by: dict[str, list[Group]]  # for each of the request's keys; by time, but steps and ranks in order
    total: Totals


@dataclass
class Groups(Measure[Grouped]):
    by_key: dict[str, ByName] = field(default_factory=dict)
    calls: int = 0  # a call can have rows in several groups, so theirs add up to more

    @staticmethod
    def reduce(file: File) -> Iterator["Groups"]:
        for process in file.shown:
            call = with_columns(process.shown, pl.col("call").fill_null(pl.col("calls").list.last()))["call"]
            yield Groups(calls=int(_first_of_each(call).sum()))
            for key in file.request.keys:
                yield Groups({key: _group_rows(process, call, key, file.request.noise)})

    def merge(self, later: "Groups") -> None:
        self.calls += later.calls
        for key, groups in later.by_key.items():
            add_into(self.by_key.setdefault(key, {}), groups)

    def finish(self, summary: Summary) -> Grouped:
        keys = summary.request.keys
        by = {key: _ordered(self.by_key.get(key, {}), key) for key in keys}
        total = Totals.sum_of([group.totals for group in by[keys[0]]])
        return Grouped(by, total if counts_rows(keys[0]) else replace(total, calls=self.calls))


def _group_rows(process: Process, call: pl.Series, key: str, noise: bool) -> ByName:
    """Sums the rows by group. A row that has no `call` counts as a call of its own."""
    rows, (columns, name) = process.shown, keying(key, process.name)
    keys, sums = list(columns), SUMS | (HOST_SUMS if key == "shape" else {})
    rows = (with_counted_calls(rows, call) if key == "shape" else rows).with_columns(call=call)
    rows = rows.with_columns(**columns)  # not by windows, as all the steps decide which ranges count a loop

    def in_window(window: slice) -> pl.DataFrame:
        own = rows[window].lazy().select(*keys, _WEIGHT, "category", "call", **sums)
        ids = pl.col("call").drop_nulls().unique()
        counts = {"count": pl.len(), "without_id": pl.col("call").null_count(), "ids": ids}
        return own.group_by(keys, maintain_order=True).agg(pl.col(*sums).sum(), _EXAMPLE, **counts).collect()

    # A call can have rows in two windows.
    calls = pl.col("without_id").sum() + pl.col("ids").explode().drop_nulls().n_unique()
    table = (
        pl.concat(each_window(len(rows), in_window))
        .group_by(keys, maintain_order=True)
        .agg(
            pl.col(*sums, "count").sum(), _EXAMPLE, calls=pl.col("count").sum() if counts_rows(key) else calls
        )
    )
    examples = table.select("weight", "category")

    groups: ByName = {}
    figures = table.select(*sums, "count", "calls").iter_rows(named=True)
    for values, sum_of, example in zip(table[keys].iter_rows(), figures, examples.iter_rows(), strict=True):
        sum_of["ideal_ns"] = (sum_of["ideal_ns"] + 500) // 1000
        add_into(groups, {name(values): Totals(**sum_of, example=Example(*example))})
    if noise:
        by_step: dict[tuple[Name, int], int] = {}
        times = rows.lazy().group_by(*keys, "step").agg(TIME).collect()
        for *named, step, time in times.iter_rows():
            add_into(by_step, {(name(tuple(named)), step): time})
        for (group, _), time in by_step.items():
            groups[group].step_squares += time * time
    return groups


def counts_rows(key: str) -> bool:
    """Whether each row counts as one call when rows are grouped by this key."""
    return bool({"kernel", "category"} & set(key.split(",")))


def _first_of_each(ids: pl.Series) -> pl.Series:
    """Flags the rows without an id, and the first row of each id."""
    if not is_long(len(ids)):
        return ids.is_null() | ids.is_first_distinct()
    in_order = sorted_by(ids.to_frame("id").with_row_index(), "id")
    is_first = in_order.select(pl.col("index").filter((pl.col("id") != pl.col("id").shift()).fill_null(True)))
    return pl.repeat(False, len(ids), eager=True).scatter(is_first.to_series(), True)


def with_counted_calls(rows: pl.DataFrame, call: pl.Series) -> pl.DataFrame:
    """Flags the rows that count their call's time on the host."""
    innermost = rows["calls"].list.last()
    first, own = _first_of_each(innermost), innermost.eq_missing(call)
    # A call that launches work itself already includes the calls inside it.
    outermost = own | ~call.is_in(call.filter(own).implode())
    return rows.with_columns(counts_whole=first & outermost, counts_self=first)


def _ordered(groups: ByName, key: str) -> list[Group]:
    """Sorts groups by their time, but steps and ranks by their number."""
    listed = [Group(name, shape, totals) for (name, shape), totals in groups.items()]
    if key in ("step", "rank"):
        return sorted(listed, key=lambda group: (not group.name.isdigit(), len(group.name), group.name))
    return sorted(listed, key=lambda group: (-group.totals.time_ns, group.label))


def costliest(groups: list[Group], top: int | None) -> list[Group]:
    """The `top` groups with most time, in the order given."""
    kept = sorted(range(len(groups)), key=lambda index: -groups[index].totals.time_ns)[:top]
    return [groups[index] for index in sorted(kept)]
