"""What the fixes that fuse kernels share."""

import polars as pl

from pyprof.analysis.findings.scope import Scope
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY


def in_order(scope: Scope, *columns: str | pl.Expr) -> pl.LazyFrame:
    """Each stream's kernels in the order that they ran, with their `index` in the scope."""
    rows = scope.rows.lazy().with_row_index().filter(~IS_COPY & ~IS_COMMUNICATION)
    queue = ["tid"] if scope.on_cpu else ["device", "stream"]
    if any(scope.rows[column].n_unique() > 1 for column in queue):
        return rows.select("index", *columns, queue=pl.struct(queue).hash()).sort(
            "queue", maintain_order=True
        )
    return rows.select("index", *columns, queue=0)


def mask_of(scope: Scope, indices: pl.Series) -> pl.Series:
    return pl.repeat(False, scope.rows.height, eager=True).scatter(indices, True)


def only_first(fused: pl.Expr) -> pl.Expr:
    """False for the launches that fusing spares. Each run of fused rows keeps its first, and the pause before it."""
    return ~(fused & (pl.col("step").eq_missing(pl.col("step").shift())) & fused.shift().fill_null(False))
