"""Follows each task back along the edge that held it last, and says what each piece of that chain was."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import polars as pl

from pyprof.analysis.process import Process
from pyprof.analysis.rows import SPELL_NAME
from pyprof.analysis.schedule.dependencies import LONGEST_LAG_NS
from pyprof.analysis.schedule.graph import Graph, Link
from pyprof.analysis.schedule.spans import Times
from pyprof.model.tables import SHORTEST_GAP_NS, TEXT, map_distinct, rows_at

UNEXPLAINED = "(unexplained wait)"
_OUTSIDE = "(outside any op)"
_ACTIVITIES = {"data": "loading data", "sync": "synchronising", "alloc": "allocating"}
_PLACE = ("path", "line", "line_is_def", "phase")
_OF_OWN_OP = ("basis", "unpriced", "shape", "dtype", "module_class", "mod")


def chains(graph: Graph, heads: Collection[int], stops: Collection[int]) -> Iterator[Times]:
    """The tasks from each head back to a stop or the origin, which comes last. Chains end where they meet."""
    sources = np.r_[graph.edges.source, -1][graph.binding]
    before, ends, seen = sources.data, {*stops, *heads}, bytearray(len(sources))
    if len(heads) > 1:
        for head in heads:
            task = before[head]
            while task >= 0 and task not in ends and not seen[task]:
                seen[task], task = True, before[task]
            if task >= 0 and before[task] >= 0:
                ends.add(task)
    # Most tasks were held by the one numbered just before them, so the walk takes each such run in one stride.
    tasks = np.arange(len(sources))
    begins_run = sources != tasks - 1
    begins_run[[0, *ends, *(end + 1 for end in ends if end + 1 < len(tasks))]] = True
    first_of_run = np.maximum.accumulate(np.where(begins_run, tasks, 0))
    firsts = first_of_run.data
    for head in ends:
        lasts, task = [head], before[head]
        while task >= 0:
            lasts.append(task)
            task = -1 if task in ends else before[firsts[task]]
        last = np.array(lasts if len(lasts) > 1 else lasts * 2, np.int64)
        counts = last - first_of_run[last] + 1
        yield np.repeat(last + np.cumsum(counts) - counts, counts) - np.arange(counts.sum())


def pieces(graph: Graph, listed: list[Times]) -> pl.DataFrame:
    """Each task of the chains, with the lag before it, as back-to-back intervals. The last task only bounds a chain."""
    sizes = np.array(list(map(len, listed)))
    table = pl.DataFrame(
        {"chain": np.repeat([chain[0] for chain in listed], sizes), "task": np.concatenate(listed)}
    )
    task = table["task"].to_numpy()
    edge = graph.binding[task]
    crossing = np.r_[graph.edges.link, Link.THREAD][edge]
    table = table.with_columns(
        end=graph.end[task],
        start=(graph.end - graph.duration)[task],
        unexplained=graph.unexplained[task] > LONGEST_LAG_NS,
        inferred=np.r_[graph.edges.inferred, False][edge],
        crosses=~np.isin(crossing, [Link.THREAD, Link.STREAM]),
    )
    end = pl.col("end").cum_min().over("chain")  # clocks that disagree can't make a piece negative
    return (
        table.with_columns(end=end)
        .with_columns(
            ready=pl.col("end").shift(-1).over("chain"),
            # A piece rests on inference if the chain came to its thread or stream by an inferred edge.
            inferred=pl.when("crosses")
            .then("inferred")
            .shift()
            .forward_fill()
            .over("chain")
            .fill_null(False),
        )
        .drop_nulls("ready")
        .with_columns(start=pl.col("start").clip("ready", "end"))
        .drop("crosses")
    )


def described(rank: Process, tasks: pl.Series, columns: Collection[str]) -> pl.DataFrame:
    """For each task, some of the columns by which work is grouped, and of `on_host`, `row` and `next_op`."""
    graph, task = rank.graph, tasks.to_numpy()
    count = graph.rows.height
    activities = map_distinct(graph.stretches["activity"], _ACTIVITIES.get)
    stretch = rows_at(graph.stretches.select("row", "spell", activity=activities), task - count)
    row = np.where(task < count, task, stretch["row"].fill_null(-1).to_numpy())
    spell = stretch["spell"].fill_null(-1).to_numpy()
    spells = rank.spells.select(SPELL_NAME.cast(TEXT), *_PLACE)
    on_host, activity = pl.Series(task >= count), stretch["activity"]
    # A short stretch is part of the op that it leads to.
    is_long = graph.duration[task] >= SHORTEST_GAP_NS
    apart = on_host & (pl.Series(is_long | (spell >= 0)) | activity.is_not_null())

    def of_work(column: str) -> pl.Series:
        return rows_at(rank.rows[column], row)

    op, short_name = of_work("op"), of_work("short_name")
    named = rows_at(spells["op"], np.where(activity.eq_missing(_ACTIVITIES["data"]).to_numpy(), -1, spell))
    unnamed = map_distinct(activity, lambda name: f"({name})" if name else _OUTSIDE)
    name = named.zip_with(apart, op).fill_null(unnamed)
    makers: dict[str, Callable[[], pl.Series]] = {
        "row": lambda: pl.Series(row),
        "on_host": lambda: on_host,
        "next_op": lambda: op.fill_null(short_name),
        "short_name": lambda: short_name,
        "op": lambda: name.zip_with(on_host, op),
        "kernel": lambda: map_distinct(name, "(host) {}".format).zip_with(on_host, of_work("kernel")),
        "category": lambda: activity.fill_null("host").zip_with(on_host, of_work("category")),
    }

    def column(wanted: str) -> pl.Series:
        if wanted in makers:
            return makers[wanted]()
        if wanted in _PLACE:
            return rows_at(spells[wanted], spell).zip_with(apart, of_work(wanted))
        if wanted in _OF_OWN_OP:
            return rows_at(rank.rows[wanted], np.where(apart.to_numpy(), -1, row))
        return of_work(wanted)

    return pl.DataFrame({wanted: column(wanted) for wanted in columns})
