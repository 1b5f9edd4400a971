"""Computes the columns that come from PyProf's table, `sub`, `mod` and `alt_seq`, and also `module_class`."""

import numpy as np
import polars as pl

from pyprof.model.large.windows import by_windows, filtered, sorted_by, with_columns
from pyprof.model.tables import COPY_KINDS, TEXT, map_distinct, rows_at
from pyprof.parse.arrays import Ints, changes, latest, positions_of


def with_pyprofs_columns(rows: pl.DataFrame) -> pl.DataFrame:
    namespace = map_distinct(
        rows["outer_op"], lambda op: op.partition("::")[0] if op and "::" in op else None
    )
    rows = rows.with_columns(by_windows(rows, _other_numbers), mod=namespace, module_class="module")
    return with_columns(rows, mod=pl.coalesce("op_owner", "module", "mod")).with_columns(
        sub=_place_in_call(rows)
    )


def _place_in_call(rows: pl.DataFrame) -> Ints:
    """A kernel's place in its autograd node or, outside one, in its outermost op."""
    call = pl.when(~pl.col("kind").is_in(COPY_KINDS)).then(
        pl.coalesce(-1 - pl.col("node_call"), "outer_call")
    )
    calls = by_windows(rows, lambda window: window.select(call=call)).with_row_index()
    calls = sorted_by(filtered(calls, pl.col("call").is_not_null()), "call")
    place, first = np.zeros(len(rows), np.int64), latest(changes(calls["call"].to_numpy()))
    place[calls["index"].to_numpy()] = np.arange(len(calls), dtype=np.int32) - first
    return place


def _other_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    numbers = rows.select("seq", "seqs").with_row_index().explode("seqs")
    others = numbers.filter((pl.col("seqs") >= 0) & pl.col("seqs").ne_missing(pl.col("seq")))
    joined = (
        others.unique(["index", "seqs"])
        .sort("index", "seqs")
        .group_by("index")
        .agg(pl.col("seqs").cast(pl.String))
    )
    texts = joined["seqs"].list.join(",").cast(TEXT)
    return rows_at(texts, positions_of(joined["index"].to_numpy(), len(rows))).to_frame("alt_seq")
