"""What the host did between launches where no range says so, judged by the shape of its pauses.

The results are rows of HOST, so the idle time, the critical path and the replays treat them as recorded ones.
"""

import numpy as np
import polars as pl

from pyprof.analysis.rows import IS_BACKWARD, IS_COPY, distinct, where
from pyprof.analysis.schedule.spans import Spans
from pyprof.model.tables import HOST, SHORTEST_GAP_NS, conform
from pyprof.prof.kernels.names import MATRIX_CATEGORIES, describe

BEFORE_A_COPY = "a pause that ends in a copy to the GPU"  # the name of an inferred wait for a batch
SHORTEST_LOAD_NS = 2_000_000  # Python and a profiler can put a shorter pause between any two steps
SMALLEST_BATCH_BYTES = 1024  # less is a scalar or a few indices
UNUSUAL_PAUSE = 5  # times the median pause between launches

_LAUNCH = ("pid", "tid", "launch_start", "launch_end")


def waits_for_batches(rows: pl.DataFrame, blocking: pl.DataFrame) -> pl.DataFrame:
    """The long pauses that end in a batch's copy to the GPU. `blocking` has the host's other waits."""
    is_upload = pl.col("copy_direction").eq_missing("HtoD")
    if not rows.select((is_upload & (pl.col("copy_bytes") >= SMALLEST_BATCH_BYTES)).any()).item():
        return conform({}, HOST)
    is_model = pl.col("category").is_in(MATRIX_CATEGORIES) | pl.col("kind").eq_missing("graph")
    fills = where(distinct(rows["kernel"]), lambda name: describe(name).role == "fill")
    launches = (
        rows.lazy()
        .select(
            *_LAUNCH,
            "line",
            "line_is_def",
            is_upload=is_upload,
            is_model=is_model.fill_null(False),
            is_fill=fills,
            is_backward=IS_BACKWARD,
            in_module=pl.col("path").is_not_null(),
            up=pl.when(is_upload).then("copy_bytes"),
            down=pl.when(pl.col("copy_direction") == "DtoH").then("copy_bytes"),
        )
        .drop_nulls(["launch_start", "launch_end"])
        .sort("launch_start", maintain_order=True)
        .with_columns(stretch=pl.col("is_model").cum_sum(), paused=pl.col("launch_end").cum_max().shift())
        .collect()
    )
    batches = _stretches_with_a_batch(launches)
    # Gradients can be zeroed between loading a batch and copying it.
    ends_in_upload = pl.when(~pl.col("is_fill")).then(pl.col("is_upload") & ~pl.col("in_module"))
    pauses = launches.filter(
        ends_in_upload.backward_fill(),
        pl.col("stretch").is_in(batches.implode()),
        pl.col("launch_start") - pl.col("paused") >= SHORTEST_LOAD_NS,
    )
    spans = Spans(pauses["paused"].to_numpy(), pauses["launch_start"].to_numpy())
    spans -= Spans.covering(blocking["start"].to_numpy(), blocking["end"].to_numpy())
    waits = (
        pauses[np.searchsorted(pauses["launch_start"].to_numpy(), spans.end)]
        .with_columns(start=spans.start, end=spans.end)
        .filter(pl.col("end") - pl.col("start") >= SHORTEST_LOAD_NS, pl.col("stretch") > 0)
    )
    # One long pause among many batches may as well be a checkpoint.
    if waits["stretch"].n_unique() < 2 and len(batches) != 2:
        return conform({}, HOST)
    return _as_host_rows(
        waits.select("pid", "tid", "start", "end", "line", "line_is_def"), "data", BEFORE_A_COPY
    )


def _stretches_with_a_batch(launches: pl.DataFrame) -> pl.Series:
    """A stretch runs from one of the model's products to the next. Stretch 0 is all that comes before the first."""
    copies = (
        launches.filter(pl.col("up").is_not_null() | pl.col("down").is_not_null())
        .group_by("stretch")
        .agg(pl.col("up", "down").sum())
    )
    # Data that went to the host and came back was offloaded, not loaded.
    batches = copies.filter(pl.col("up") >= SMALLEST_BATCH_BYTES, pl.col("down") < pl.col("up"))["stretch"]
    is_backward = launches.filter("is_model")["is_backward"].to_numpy()
    batches = batches.filter(batches < len(is_backward))
    if is_backward.any():  # in training, a batch comes between a backward pass and a forward one
        place = batches.to_numpy()
        batches = batches.filter(np.r_[True, is_backward][place] & ~is_backward[place])
    return batches


def first_uses(rows: pl.DataFrame) -> pl.DataFrame:
    """The time that went into loading, compiling or tuning a kernel for its first launch.

    That is a slow first launch. Where a kernel is new although whole steps have run, it is the pause before it too.
    """
    is_launched = ~IS_COPY & ~pl.col("replayed").fill_null(False) & pl.col("launch_start").is_not_null()
    firsts = rows.select(
        *_LAUNCH,
        "step",
        "path",
        "line",
        "line_is_def",
        is_new=pl.col("kernel").is_first_distinct() & is_launched,
    )
    firsts = firsts.filter("is_new").drop_nulls("launch_end")
    firsts = firsts.with_columns(start="launch_start", end="launch_end")
    steps = rows["step"].drop_nulls().unique().sort()
    # The first step may be partial, so a kernel can seem new in the second.
    if len(steps) > 2 and (is_late := (firsts["step"] > steps[1]).fill_null(False)).any():
        ends = rows["launch_end"].drop_nulls().sort().to_numpy()
        paused = ends[(np.searchsorted(ends, firsts["start"].to_numpy(), "right") - 1).clip(0)]
        is_unusual = firsts["end"].to_numpy() - paused > UNUSUAL_PAUSE * np.median(np.diff(ends))
        firsts = firsts.with_columns(start=np.where(is_late.to_numpy() & is_unusual, paused, firsts["start"]))
    slow = firsts.filter(pl.col("end") - pl.col("start") > SHORTEST_GAP_NS)
    return _as_host_rows(
        slow.select("pid", "tid", "start", "end", "path", "line", "line_is_def"),
        "first_use",
        "a kernel's first launch",
    )


def _as_host_rows(waits: pl.DataFrame, activity: str, name: str) -> pl.DataFrame:
    return conform(waits.with_columns(activity=pl.lit(activity), name=pl.lit(name)), HOST)
