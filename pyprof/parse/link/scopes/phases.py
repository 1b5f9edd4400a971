"""Gives a phase to the rows whose ranges do not determine one."""

import polars as pl

from pyprof.model.tables import TEXT

PHASE_COLUMNS = ("pid", "moment", "phase", "dir", "ops", "path", "seq", "outer_call", "forward_call")


def with_phases(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in `phase` as forward or other. The rows need `moment`, the time of their launch."""
    phase = pl.col("phase")
    has_op, has_module = pl.col("ops").is_not_null(), pl.col("path").is_not_null()
    is_forward = has_module | has_op
    if rows["forward_call"].is_not_null().any():
        is_forward = has_module | (has_op & ~pl.lit(_after_backward(rows)))
    guess = pl.when(is_forward).then(pl.lit("forward", TEXT)).otherwise(pl.lit("other", TEXT))
    return rows.with_columns(phase=pl.coalesce(phase, guess))


def _after_backward(rows: pl.DataFrame) -> pl.Series:
    """Flag the rows between a backward pass and the next forward, such as clipping, metrics and manual updates.

    The forward begins with a module, with an op that a backward node refers to, or where sequence numbers
    rise.
    """
    undecided = pl.col("phase").is_null() | (pl.col("phase") == "forward")
    in_order = (
        rows.lazy()
        .select(
            "pid",
            "moment",
            backward=pl.col("dir") == "bprop",
            seq=pl.when(undecided).then("seq"),
            sure=undecided
            & (
                pl.col("path").is_not_null()
                | pl.col("outer_call").is_in(pl.col("forward_call").drop_nulls().implode())
            ),
        )
        .with_row_index()
        .sort("pid", "moment", maintain_order=True)
        .with_columns(place=pl.int_range(pl.len()))
    )

    begins = pl.col("sure") | (pl.col("seq") > pl.col("seq").forward_fill().shift(1)) & (
        _latest(pl.col("seq").is_not_null()).shift(1) > _latest(pl.col("backward"))
    )
    new_process = pl.col("pid").ne_missing(pl.col("pid").shift(1))
    after = _latest(pl.col("backward")) > _latest(begins | new_process)
    return in_order.select("index", after=after).sort("index").collect()["after"]


def _latest(condition: pl.Expr) -> pl.Expr:
    return pl.when(condition).then("place").otherwise(-1).cum_max()
