"""Follows each task back along the edge that held it last, and says what each piece of that chain was."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from pyprof.analysis.process import Process
from pyprof.analysis.rows import SPELL_NAME
from pyprof.analysis.schedule.dependencies import LONGEST_LAG_NS
from pyprof.analysis.schedule.graph import Graph, Link
from pyprof.analysis.schedule.spans import Times
from pyprof.model.tables import SHORTEST_GAP_NS

UNEXPLAINED = "(unexplained wait)"
_OUTSIDE = "(outside any op)"
_ACTIVITIES = {"data": "loading data", "sync": "synchronising", "alloc": "allocating"}
_PLACE = ("path", "line", "line_is_def", "phase")
_OF_WORK = ("op", "kernel", "short_name", "category", "layer", "ranges", "step", *_PLACE)
_OF_OWN_OP = ("basis", "unpriced", "shape", "dtype", "module_class", "mod")


def chains(graph: Graph, heads: Collection[int], stops: Collection[int]) -> Iterator[Times]:
    """The tasks from each head back to a stop or the origin, which comes last. Chains end where they meet."""
    before = np.r_[graph.edges.source, -1][graph.binding].tolist()
    ends, seen = {*stops, *heads}, bytearray(len(before))
    if len(heads) > 1:
        for head in heads:
            task = before[head]
            while task >= 0 and task not in ends and not seen[task]:
                seen[task], task = True, before[task]
            if task >= 0 and before[task] >= 0:
                ends.add(task)
    for head in ends:
        chain, task = [head], before[head]
        while task >= 0:
            chain.append(task)
            task = -1 if task in ends else before[task]
        yield np.array(chain if len(chain) > 1 else chain * 2, np.int64)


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


def described(rank: Process, tasks: pl.Series) -> pl.DataFrame:
    """For each task, the columns by which work is grouped; and `on_host`, `row` and `next_op` for the host's."""
    graph, task = rank.graph, tasks.to_numpy()
    count = graph.rows.height
    stretch = _at(graph.stretches, task - count)
    row = np.where(task < count, task, stretch["row"].fill_null(-1).to_numpy())
    spell = _at(rank.spells.select(SPELL_NAME, *_PLACE), stretch["spell"].fill_null(-1).to_numpy())
    table = _at(rank.rows.select(*_OF_WORK, *_OF_OWN_OP), row).with_columns(
        spell.rename(lambda name: f"spell_{name}").get_columns(),
        row=row,
        on_host=task >= count,
        activity=stretch["activity"]
        .cast(pl.String)
        .replace_strict(_ACTIVITIES, default=None, return_dtype=pl.String),
        has_spell=stretch["spell"].fill_null(-1) >= 0,
        is_long=graph.duration[task] >= SHORTEST_GAP_NS,
        next_op=pl.coalesce("op", "short_name"),
    )
    on_host, activity = pl.col("on_host"), pl.col("activity")
    # A short stretch is part of the op that it leads to.
    apart = on_host & (pl.col("has_spell") | pl.col("is_long") | activity.is_not_null())
    named = pl.when(activity == _ACTIVITIES["data"]).then(None).otherwise("spell_op")
    name = pl.coalesce(
        pl.when(apart).then(named).otherwise(pl.col("op").cast(pl.String)),
        pl.format("({})", activity),
        pl.lit(_OUTSIDE),
    )

    def unless(condition: pl.Expr, column: str, instead: pl.Expr | None) -> pl.Expr:
        own = pl.col(column)
        other = pl.lit(None) if instead is None else instead
        return pl.when(condition).then(other.cast(table.schema[column])).otherwise(own).alias(column)

    return table.select(
        *("row", "on_host", "next_op", "step", "layer", "ranges", "short_name"),
        unless(on_host, "op", name),
        unless(on_host, "kernel", pl.format("(host) {}", name)),
        unless(on_host, "category", activity.fill_null("host")),
        *(unless(apart, column, None) for column in _OF_OWN_OP),
        *(unless(apart, column, pl.col(f"spell_{column}")) for column in _PLACE),
    )


def _at(table: pl.DataFrame, places: Times) -> pl.DataFrame:
    """Picks rows by their places, and gives nulls for a negative place."""
    return (
        table.gather(pl.Series(places).cast(pl.UInt32, strict=False))
        if table.height
        else table.clear(len(places))
    )
