"""What the fixes for communication share."""

import polars as pl

from pyprof.analysis.findings.scope import Scope
from pyprof.analysis.measures.collective_matching import POINT_TO_POINT, collective_name
from pyprof.analysis.measures.ranks import Rank
from pyprof.analysis.rows import IS_COMMUNICATION
from pyprof.analysis.totals import Split

# Of the wall time. Healthy ranks differ by a few percent too, and a step's last gradients can never be hidden.
LEAST_SHARE = 0.05

HAS_OP = pl.col("ops").is_not_null()

Waiter = tuple[Rank, int, Split]  # a rank, its waiting in collectives, and its wall time


def point_to_point(scope: Scope) -> pl.Series:
    """True in the rows of sends and receives. An all-to-all has the same kernel, so only an op can exclude that."""
    columns = ["ops", "kernel"]
    talks = scope.chosen(IS_COMMUNICATION).select(columns).unique().collect()
    chosen = [collective_name(ops, kernel) in POINT_TO_POINT for ops, kernel in talks.iter_rows()]
    if not any(chosen):
        return pl.repeat(False, scope.rows.height, eager=True)
    talks = talks.with_columns(chosen=pl.Series(chosen))
    rows = scope.rows.select(columns).join(talks, columns, "left", nulls_equal=True, maintain_order="left")
    return rows["chosen"].fill_null(False)


def exposed_ns(scope: Scope, rows: pl.Series | pl.Expr) -> int:
    """Those rows' part of the time in which communication runs alone."""
    if not (scope.gaps and (time := scope.measure(rows)[1])):
        return 0
    return scope.gaps.split.communication_ns * time // scope.measure(IS_COMMUNICATION)[1]


def circles_of(ranks: list[Rank]) -> list[list[Waiter]]:
    """The sets of ranks that wait for each other."""
    circles: dict[object, list[Waiter]] = {}
    for rank in ranks:
        if rank.waiting_ns is not None and rank.split:
            waiting = rank.waiting_ns - (rank.late_start_ns or 0)
            circles.setdefault(rank.circle, []).append((rank, waiting, rank.split))
    return [circle for circle in circles.values() if len(circle) > 1]
