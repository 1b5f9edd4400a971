"""When each step ran, and which steps count."""

import numpy as np
import polars as pl

from pyprof.analysis.request import Selection
from pyprof.analysis.rows import END, TIME, in_steps, window_of
from pyprof.analysis.schedule.spans import Times

WARM_UP_FACTOR = 2  # a leading step this many times the median of the later ones is warm-up
EARLY_SHARE = 0.01  # of a step's work; its first few rows only prepare inputs
FEWEST_TO_TELL_WARM_UP = 3  # of two unequal steps, either could be the usual one
QUEUED_NS = 200_000  # work that starts this long after its launch stood behind other work


def measure_steps(
    rows: pl.DataFrame, steps: pl.DataFrame, selection: Selection, window_starts: tuple[int, ...] = ()
) -> pl.DataFrame:
    """One process's chosen steps: `step`, `start`, `end`, `time`, `work`, `source`, `left_out`, and its kind.

    A step ends when both the host and its last kernel are done, and starts no earlier than the end of
    the one before. Without timestamps, its time is the sum of its rows. The rows need `holds_step`.
    """
    sums = {"work": TIME, "work_start": pl.col("start").min(), "work_end": END.filter("holds_step").max()}
    work = rows.lazy().group_by("step").agg(**sums).collect()
    steps = steps.drop_nulls("step").unique("step", keep="first").join(work, "step", "left").sort("step")
    if steps.height and steps["start"].null_count() + steps["end"].null_count() == 0 and is_timed(rows):
        window = window_of(window_starts)
        windows = steps.sort("start", maintain_order=True).group_by(
            window.alias("window"), maintain_order=True
        )
        steps = pl.concat(
            _in_turn(rows.filter(window == number) if window_starts else rows, own)
            for (number,), own in windows
        )
        steps = steps.with_columns(time=pl.col("end") - pl.col("start"))
    else:
        unknown = pl.lit(None, pl.Int64)
        steps = steps.with_columns(start=unknown, end=unknown, time=pl.col("work").fill_null(0))

    whole = (~steps["partial"].fill_null(False) & steps["work"].is_not_null()).to_numpy()
    left_out = np.where(whole, "", "partial")
    # A prefill is slow by nature, and an engine's steps differ by their tokens.
    whole = (
        whole
        & (steps["kind"].fill_null("decode") == "decode").to_numpy()
        & steps["source"].ne_missing("engine").to_numpy()
    )
    left_out[np.flatnonzero(whole)[: _warm_up_steps(steps["time"].to_numpy()[whole])]] = "warm-up"
    steps = steps.with_columns(left_out=pl.Series(left_out, dtype=pl.String).replace("", None))
    if selection.steps:
        steps = steps.filter(in_steps(selection.steps))
        if not steps["left_out"].has_nulls():  # the user asked for just these
            steps = steps.with_columns(left_out=pl.lit(None, pl.String))
    told = ("kind", "tokens", "requests", "repeated_tokens")
    return steps.select(
        "step", "start", "end", "time", pl.col("work").fill_null(0), "source", "left_out", *told
    )


def _in_turn(rows: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    """The steps of one recording, each ending with its work and starting after the one before."""
    ends = pl.max_horizontal("end", "work_end").cum_max()
    starts = pl.max_horizontal("start", ends.shift(fill_value=_end_of_step_before(rows, steps, ends)))
    return steps.with_columns(start=pl.min_horizontal(starts, ends), end=ends)


def is_timed(rows: pl.DataFrame) -> bool:
    return rows.height > 0 and not rows["start"].has_nulls()


def holds_its_step(rows: pl.DataFrame) -> pl.Expr:
    """Whether a row's step lasts until the row is done. A background thread's work can outlast many steps.

    The host has waited for every CPU op that its step needs. On a GPU, the step's work is on the streams
    of the threads that run the model and the optimizer, where the trace shows which those are.
    """
    on_device = pl.col("kind").ne_missing("cpu")
    is_model = pl.col("path").is_not_null() | pl.col("phase").eq_missing("optimizer")
    in_backward = pl.col("dir").eq_missing("bprop")
    if rows["tid"].n_unique() < 2 or not rows.select((is_model & ~in_backward).any()).item():
        return on_device
    threads = rows.select(pl.col("tid").filter(is_model | in_backward).unique()).to_series()
    is_foreground = pl.col("tid").is_in(threads.implode()).fill_null(True)
    streams = rows.select("device", "stream", is_foreground=is_foreground)
    if streams["is_foreground"].all():
        return on_device
    return on_device & streams.select(pl.col("is_foreground").any().over("device", "stream")).to_series()


def _end_of_step_before(rows: pl.DataFrame, steps: pl.DataFrame, ends: pl.Expr) -> int:
    """When the device finished what was launched before the first step, which then waited behind it.

    Where that work was not recorded, it is taken to reach as far into the first step as into the others.
    Else the first step alone would count both its head and its tail, and look slowest.
    """
    first = steps.row(0, named=True)
    last_moment = first["work_end"] or first["start"]
    earlier = rows.lazy().filter("holds_step", pl.col("step").is_null(), last_moment > END)
    recorded = earlier.select(END.max()).collect().item()
    if recorded and recorded > first["start"]:
        return recorded
    if first["source"] == "engine" and (resumed := _end_of_backlog(rows.filter(step=first["step"]))):
        return resumed
    reach = steps.select((ends.shift() - pl.col("start")).clip(lower_bound=0).median()).item() or 0
    return min(first["start"] + int(reach), first["work_start"] or first["start"])


def _end_of_backlog(rows: pl.DataFrame) -> int | None:
    """An engine prepares a step while the last one runs. If that was not recorded, the first rows wait for nothing."""
    ready = pl.max_horizontal("launch_end", END.cum_max().shift())
    is_early = pl.col("duration").cum_sum() - pl.col("duration") <= EARLY_SHARE * TIME
    start: int | None = rows.select(
        pl.col("start").filter(is_early, pl.col("start") - ready > QUEUED_NS).max()
    ).item()
    return start


def _warm_up_steps(times: Times) -> int:
    if len(times) < FEWEST_TO_TELL_WARM_UP:
        return 0
    usual = np.median(times[1:])
    return int(np.argmax(times <= WARM_UP_FACTOR * usual))
