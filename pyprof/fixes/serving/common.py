"""What several of the fixes for generating tokens need."""

import polars as pl

from pyprof.analysis.findings.scope import Scope

SHORTEST_KERNEL_NS = 5_000  # this much of a kernel's time does not depend on its size

IS_DECODE = pl.col("step_kind").eq_missing("decode")
IS_PRODUCT = pl.col("category").eq_missing("gemm")
IS_REPLAYED = pl.col("replayed").fill_null(False)


def share_kept(scope: Scope, token_share: pl.Expr) -> pl.Expr:
    """The share of its time that a row keeps with this share of its tokens."""
    stored = ((pl.col("weight_bytes") + pl.col("cache_bytes")) / pl.col("bytes")).fill_nan(1).fill_null(1)
    moving = stored + (1 - stored) * token_share
    reading = (pl.col("bytes") * moving / pl.col("peak_bytes") * 1e9 / pl.col("ideal_ns")).fill_nan(None)
    keep = (
        pl.when(pl.col("bound") == "compute").then(pl.max_horizontal(token_share, reading)).otherwise(moving)
    )
    return pl.max_horizontal(keep, SHORTEST_KERNEL_NS / pl.col("duration").clip(1)).clip(0, 1)
