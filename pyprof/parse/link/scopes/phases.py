"""Gives a phase to the rows whose ranges do not determine one."""

import numpy as np
import polars as pl

from pyprof.model.large.windows import sorted_by, with_columns
from pyprof.model.tables import TEXT
from pyprof.parse.arrays import changes, is_among, latest

PHASE_COLUMNS = ("pid", "moment", "phase", "dir", "ops", "path", "seq", "outer_call", "forward_call")


def with_phases(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in `phase` as forward or other. The rows need `moment`, the time of their launch."""
    phase = pl.col("phase")
    has_op, has_module = pl.col("ops").is_not_null(), pl.col("path").is_not_null()
    after_backward = _after_backward(rows) if rows["forward_call"].count() else False
    is_forward = has_module | (has_op & ~pl.col("after_backward"))
    guess = pl.when(is_forward).then(pl.lit("forward", TEXT)).otherwise(pl.lit("other", TEXT))
    rows = rows.with_columns(after_backward=after_backward)
    return with_columns(rows, phase=pl.coalesce(phase, guess)).drop("after_backward")


def _after_backward(rows: pl.DataFrame) -> pl.Series:
    """Flag the rows between a backward pass and the next forward, such as clipping, metrics and manual updates.

    The forward begins with a module, with an op that a backward node refers to, or where sequence numbers
    rise.
    """
    undecided = pl.col("phase").is_null() | (pl.col("phase") == "forward")
    referred_to = pl.Series(is_among(rows["outer_call"], rows["forward_call"]))
    signs = with_columns(
        rows.select("pid", "moment", "phase", "dir", "seq", "path", referred_to=referred_to),
        backward=pl.col("dir").eq_missing("bprop"),
        seq=pl.when(undecided).then("seq"),
        sure=undecided & (pl.col("path").is_not_null() | pl.col("referred_to")),
    )
    in_order = sorted_by(signs.drop("phase", "dir", "path", "referred_to").with_row_index(), "pid", "moment")
    in_backward, begins = latest(in_order["backward"].to_numpy()), in_order["sure"].to_numpy().copy()
    numbered, seq = (
        in_order["seq"].is_not_null().arg_true().to_numpy(),
        in_order["seq"].drop_nulls().to_numpy(),
    )
    begins[numbered[1:]] |= (seq[1:] > seq[:-1]) & (numbered[:-1] > in_backward[numbered[1:]])
    after = np.empty(len(rows), bool)
    after[in_order["index"].to_numpy()] = in_backward > latest(begins | changes(in_order["pid"].to_numpy()))
    return pl.Series(after)
