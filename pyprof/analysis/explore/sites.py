"""Sums the work by site. A site is a set of rows that no grouping or search can tell apart.

A page holds the sites in place of the rows, and adds them up in whichever way the reader asks for.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.explore.periods import STEP
from pyprof.analysis.keys import names_of
from pyprof.analysis.measures.collective_matching import collective_names
from pyprof.analysis.measures.groups import HOST_SUMS, SUMS, with_counted_calls
from pyprof.analysis.numbered_ranges import FOLDED_RANGES
from pyprof.analysis.process import Process
from pyprof.analysis.what_if.change import Change
from pyprof.model.tables import map_distinct

MOST_SITES = 20_000  # the page adds them all up at each key that is typed into the search
CUT = "(cut)"

_NAMED = ("op", "kernel", "line", "path", "class", "layer", "category", "phase", "dtype")
_AS_RECORDED = (
    "shape",
    "params",
    "trace",
    "node",
    "around",
    "collective",
    "basis",
    "unpriced",
    "line_is_def",
)
_RECORDED = (
    *("op", "kernel", "short_name", "line", "path", "module_class", "mod", "layer", "ranges"),
    *("category", "phase", "dtype", "peak_flops", "peak_bytes", *_AS_RECORDED),
)
TEXTS = (*_NAMED, *_AS_RECORDED, "findings")
KEYS = (*TEXTS, "peak_flops", "peak_bytes")
_NEVER_CUT = ("category", "phase", "dtype", "basis", "unpriced", "line_is_def", "findings")
FIGURES = (
    *("time_ns", "backward_ns", "priced_count", "priced_ns", "known_flops", "known_bytes", "rated_ns"),
    *("ideal_ns", "compute_bound_ns", "memory_bound_ns", "above_peak_count", "host_ns", "host_self_ns"),
    *("count", "helpers"),
)
_OP_NAME = re.compile(r'[\[,]\{"op":"((?:[^"\\]|\\.)*)"')


class Sites(NamedTuple):
    """The work of some processes. Calls can't be summed, since one call can have kernels in several sites."""

    table: pl.DataFrame  # KEYS, `period` and FIGURES; a period is null outside the counted steps
    calls: (
        pl.DataFrame
    )  # `places`, a list of that table's rows; and `calls`, how many have work in just those


class Figures(NamedTuple):
    """The same, with a `site` number in place of the KEYS."""

    table: pl.DataFrame
    calls: pl.DataFrame


def sites_of(process: Process, kinds: dict[int, str], fixes: dict[str, Change]) -> tuple[Sites, pl.Series]:
    """The sites, and the place in their table of each of the process's shown rows.

    A site belongs to a finding if most of its time in the findings' scope is made faster by the fix.
    """
    rows = _rows(process, kinds)
    raw, places = _numbered(rows.with_columns(ranges=FOLDED_RANGES).select(_RECORDED))
    raw = raw.with_columns(
        step=pl.lit(None, pl.Int64)
    )  # A site is of no one step, and its ranges are folded.
    named = raw.select(
        *(pl.col(name).cast(pl.String) for name in _AS_RECORDED),
        "peak_flops",
        "peak_bytes",
        **{key: _names(raw, key) for key in _NAMED},
        findings=_findings(process, rows, places, fixes),
    )
    times = pl.Series(np.bincount(places, rows["duration"]))
    keys, renumbered = capped(named.select(KEYS), times, MOST_SITES)
    groups, places = _numbered(rows.select("period", site=renumbered.gather(places)))

    call = rows["call"].fill_null(rows["calls"].list.last())
    rows = with_counted_calls(rows, call)
    sums = SUMS | HOST_SUMS | {"helpers": pl.col("helper")}
    summed = [name for name in FIGURES if name in sums]
    figures = (
        rows.lazy()
        .select(place=places, **{name: sums[name] for name in summed})
        .group_by("place")
        .agg(pl.col(summed).sum(), count=pl.len())
        .sort("place")
        .select(pl.col(FIGURES).cast(pl.Int128))
        .collect()
    )
    table = keys[groups["site"]].hstack([groups["period"], *figures])
    parts = pl.DataFrame({"call": call, "places": places}).with_columns(calls=pl.lit(1, pl.Int64))
    return Sites(table, _calls_by_places(parts)), places


def _calls_by_places(parts: pl.DataFrame) -> pl.DataFrame:
    """`parts` has a row for each place of each `call`, which stands for that many `calls`."""
    # Most calls have one kernel, and are counted far faster without lists. A row without a call is its own.
    is_lone = parts["call"].is_null() | parts["call"].is_unique()
    lone = parts.filter(is_lone).group_by("places", maintain_order=True).agg(pl.col("calls").sum())
    spread = (
        parts.filter(~is_lone)
        .unique(["call", "places"], maintain_order=True)
        .sort("places", maintain_order=True)
        .group_by("call", maintain_order=True)
        .agg("places", pl.col("calls").first())
        .drop("call")
    )
    both = pl.concat([lone.with_columns(pl.concat_list("places")), spread])
    return both.group_by("places", maintain_order=True).agg(pl.col("calls").sum())


def added(first: Sites, second: Sites) -> Sites:
    moved = second.calls.with_columns(pl.col("places").list.eval(pl.element() + first.table.height))
    both = Sites(pl.concat([first.table, second.table]), pl.concat([first.calls, moved]))
    keys, numbers = capped(both.table.select(KEYS), both.table["time_ns"], MOST_SITES)
    table, calls = by_site(both, numbers)
    return Sites(keys[table["site"]].hstack(table.drop("site")), calls)


def by_site(sites: Sites, numbers: pl.Series) -> Figures:
    """Sums the rows that have the same period and the same number."""
    groups, places = _numbered(sites.table.select("period", site=numbers))
    sums = sites.table.group_by(place=places).agg(pl.col(FIGURES).sum()).sort("place").drop("place")
    parts = sites.calls.with_row_index("call").explode("places")
    return Figures(groups.hstack(sums), _calls_by_places(parts.with_columns(places=places[parts["places"]])))


def capped(keys: pl.DataFrame, times: pl.Series, most: int) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct keys, and each row's place among them.

    Past `most`, the costliest half stay whole, and the rest lose their most varied columns until they fit.
    """
    distinct, places = _numbered(keys)
    if distinct.height <= most:
        return distinct, places
    time = pl.Series(np.bincount(places, times.cast(pl.Float64)))
    is_cheap = time.rank("ordinal", descending=True) > most // 2
    columns = [name for name in TEXTS if name not in _NEVER_CUT]
    while columns and (cheap := distinct.filter(is_cheap).unique()).height > most // 2:
        columns.sort(key=lambda name: cheap[name].n_unique())
        varied = columns.pop()
        distinct = distinct.with_columns(pl.when(is_cheap).then(pl.lit(CUT)).otherwise(varied).alias(varied))
    distinct, renumbered = _numbered(distinct)
    return distinct, renumbered.gather(places)


def _numbered(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    grouped = table.with_row_index().group_by(table.columns, maintain_order=True).agg("index")
    members = grouped["index"]
    places = np.empty(table.height, np.uint32)
    places[members.explode().to_numpy()] = np.repeat(np.arange(len(members)), members.list.len().to_numpy())
    return grouped.drop("index"), pl.Series(places)


def _rows(process: Process, kinds: dict[int, str]) -> pl.DataFrame:
    periods = {number: kinds.get(number, STEP) for number in process.counted["step"]}
    collectives = collective_names(process)
    rows = process.rows.with_row_index("row")
    rows = rows.filter(process.in_shown) if process.shown.height < rows.height else rows
    unpriced = (pl.col("basis").fill_null("none") == "none") | pl.col("unpriced").is_not_null()
    return rows.with_columns(
        period=pl.col("step").replace_strict(periods, default=None, return_dtype=pl.String),
        collective=pl.col("row").replace_strict(collectives, default=None, return_dtype=pl.String),
        around=map_distinct(rows["ops"], _op_names),
        unpriced=pl.when(unpriced).then(pl.col("unpriced").fill_null("no-op")),
    )


def _op_names(cell: str | None) -> str | None:
    """The names of the enclosing ops. It skips their arguments, which dynamic shapes make different in every cell."""
    return cell and " > ".join(dict.fromkeys(_OP_NAME.findall(cell)))


def _names(rows: pl.DataFrame, key: str) -> pl.Series:
    names, places = names_of(rows, key, "")
    return pl.Series([name for name, _ in names], dtype=pl.String).gather(places)


def _findings(process: Process, rows: pl.DataFrame, places: pl.Series, fixes: dict[str, Change]) -> pl.Expr:
    row, duration = rows["row"].to_numpy(), rows["duration"].to_numpy()
    in_steps = rows["period"].is_not_null().to_numpy()
    marks = [pl.lit(None, pl.String)]
    for name, fix in fixes.items():
        changed = np.broadcast_to(fix.work != 1, process.rows.height)[row]
        judged = in_steps if in_steps[changed].all() else True
        mostly = 2 * np.bincount(places, duration * changed) > np.bincount(places, duration * judged)
        marks.append(pl.when(pl.Series(mostly)).then(pl.lit(name)))
    return pl.concat_str(marks, separator=" ", ignore_nulls=True)
