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
            call = process.shown["call"].fill_null(process.shown["calls"].list.last())
            calls = int(_first_of_each(call).sum())
            yield Groups(calls=calls)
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
    keys, keyed = list(columns), rows.lazy().with_columns(**columns)
    sums = SUMS | (host_sums(rows, call) if key == "shape" else {})
    calls = (
        pl.len() if counts_rows(key) else pl.col("call").drop_nulls().n_unique() + pl.col("call").null_count()
    )
    longest = pl.col("index").get(pl.col("weight").arg_max())
    table = (
        keyed.select(*keys, _WEIGHT, call=pl.lit(call), **sums)
        .with_row_index()
        .group_by(keys, maintain_order=True)
        .agg(pl.col(*sums).sum(), count=pl.len(), calls=calls, longest=longest)
        .collect()
    )
    examples = rows.select(_WEIGHT, "category")[table["longest"]]

    groups: ByName = {}
    figures = table.select(*sums, "count", "calls").iter_rows(named=True)
    for values, sum_of, example in zip(table[keys].iter_rows(), figures, examples.iter_rows(), strict=True):
        sum_of["ideal_ns"] = (sum_of["ideal_ns"] + 500) // 1000
        add_into(groups, {name(values): Totals(**sum_of, example=Example(*example))})
    if noise:
        by_step: dict[tuple[Name, int], int] = {}
        for *named, step, time in keyed.group_by(*keys, "step").agg(TIME).collect().iter_rows():
            add_into(by_step, {(name(tuple(named)), step): time})
        for (group, _), time in by_step.items():
            groups[group].step_squares += time * time
    return groups


def counts_rows(key: str) -> bool:
    """Whether each row counts as one call when rows are grouped by this key."""
    return bool({"kernel", "category"} & set(key.split(",")))


def _first_of_each(ids: pl.Series) -> pl.Series:
    return ids.is_null() | ids.is_first_distinct()


def host_sums(rows: pl.DataFrame, call: pl.Series) -> dict[str, pl.Expr]:
    """Expressions that sum the host's time, counting each call once however many rows it has."""
    innermost = rows["calls"].list.last()
    first, own = _first_of_each(innermost), innermost.eq_missing(call)
    # A call that launches work itself already includes the calls inside it.
    outermost = own | ~call.is_in(call.filter(own).implode())
    return {
        "host_ns": pl.col("host_ns") * pl.lit(first & outermost),
        "host_self_ns": pl.col("host_self_ns") * pl.lit(first),
    }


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
