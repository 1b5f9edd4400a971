"""Puts the GPU's times on the host's clock where the two disagree.

Work cannot start before the call that launches it, nor end after a call that waited for it. A profiler
converts the GPU's timestamps to the host's, and on some machines it is off by milliseconds.
"""

import numpy as np
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.large.windows import sorted_by
from pyprof.model.tables import map_distinct
from pyprof.parse.arrays import Ints

_JITTER_NS = 10_000  # a smaller disagreement changes no figure, and a trace in whole microseconds can have it
_LATENCY_NS = 5_000  # from a launch call's start to its work on an idle GPU; real traces have 4 to 10 us
_WITNESSES = 3  # records that must agree on an offset, since one or two may just be wrong themselves
_SURE_LAG_NS = 100_000  # one wait is proof enough, if all work also starts this long after its launch
CLOCKS_APART_NS = 1_000_000_000  # a record that is further from its launch is wrong by itself
_DEVICE, _STREAM = ("pid", "device"), ("pid", "device", "stream")
_LEAD = pl.col("launch_start") - pl.col("start")  # how long before its launch the work seems to start
_SHIFTED = (
    "the GPU's clock ran up to {:,.0f} us {} the host's, so its times were shifted; short gaps are uncertain"
)
_MOVED = "moved GPU work that ended before its launch: the profiler recorded a wrong time"


def on_the_hosts_clock(work: pl.DataFrame, calls: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
    """`work` is in order of start, and stays so. No duration changes."""
    if work.select((_LEAD > _JITTER_NS).any()).item():
        return _after_their_launches(_shifted(work, _early_clocks(work), warnings), warnings)
    return _shifted(work, _late_clocks(work, calls), warnings)


def _agreed(offsets: Ints) -> int:
    """The largest offset that several records come near. Only work that did not queue shows all of it."""
    if 2 * np.count_nonzero(offsets > CLOCKS_APART_NS) <= len(offsets):  # unless it counts from another epoch
        offsets = offsets[offsets <= CLOCKS_APART_NS]
    offsets = np.sort(offsets[offsets > _JITTER_NS])[::-1]
    others = offsets[_WITNESSES - 1 :]
    supported = offsets[: len(others)][others >= offsets[: len(others)] // 2]
    return int(supported[0]) if len(supported) else 0


def _early_clocks(work: pl.DataFrame) -> dict[tuple[int, int], int]:
    """A wrong clock keeps the order of a stream. A record that breaks that order is wrong by itself."""
    launched = work.select(*_STREAM, "start", "launch_start").drop_nulls(["launch_start", *_DEVICE])
    in_order = pl.col("start") >= pl.col("start").cum_max().over(_STREAM)
    witnesses = launched.sort("launch_start", maintain_order=True).filter(in_order, pl.col("start") != 0)
    leads = witnesses.select(*_DEVICE, lead=_LEAD).group_by(_DEVICE, maintain_order=True)
    offsets = {(pid, device): _agreed(own["lead"].to_numpy()) for (pid, device), own in leads}
    return {device: offset + _LATENCY_NS for device, offset in offsets.items() if offset}


def _late_clocks(work: pl.DataFrame, calls: pl.DataFrame) -> dict[tuple[int, int], int]:
    """A late clock delays even the promptest start, and puts work after the synchronisation that waited for it."""
    devices = work.group_by(_DEVICE).agg(promptest=-_LEAD.max(), streams=pl.col("stream").n_unique())
    # With several GPUs, a call does not say which one it waits for.
    suspects = devices.filter(pl.col("pid").is_unique(), pl.col("promptest") > _JITTER_NS + _LATENCY_NS)
    offsets = {}
    for pid, device, promptest, streams in suspects.drop_nulls().sort(_DEVICE).iter_rows():
        own = work.filter(pl.col("pid") == pid).select("launch_end", "end").drop_nulls().sort("launch_end")
        waits = _waits_for_all(calls.filter(pl.col("pid") == pid), has_one_stream=streams == 1)
        due = waits.join_asof(
            own.select("launch_end", done=pl.col("end").cum_max()), left_on="start", right_on="launch_end"
        )
        lags = (due["done"] - due["end"]).drop_nulls().to_numpy()
        # A lag that would put work before its launch has another cause.
        lags = lags[lags <= promptest]
        if not (_agreed(lags) or (lags > _SURE_LAG_NS).any()):
            continue
        # Work that is launched after a wait finds the GPU idle, and so shows the whole offset.
        goes_on = own["launch_end"][-1] > waits["end"][0]
        offset = promptest - _LATENCY_NS
        offsets[pid, device] = -(offset if goes_on else min(offset, int(lags.max()) + _LATENCY_NS))
    return offsets


def _waits_for_all(calls: pl.DataFrame, has_one_stream: bool) -> pl.DataFrame:
    words = ("DeviceSynchronize", "StreamSynchronize") if has_one_stream else ("DeviceSynchronize",)
    waits = map_distinct(calls["name"], lambda name: any(word in (name or "") for word in words), pl.Boolean)
    return calls.filter(waits).select("start", "end").sort("start")


def _shifted(work: pl.DataFrame, offsets: dict[tuple[int, int], int], warnings: Warnings) -> pl.DataFrame:
    if not offsets:
        return work
    largest = max(offsets.values(), key=abs)
    warnings.add(_SHIFTED.format(abs(largest) / 1000, "behind" if largest > 0 else "ahead of"))
    offset = pl.sum_horizontal(
        pl.when(pl.col("pid") == pid, pl.col("device") == device).then(pl.lit(ns, pl.Int64))
        for (pid, device), ns in offsets.items()
    )
    return sorted_by(work.with_columns(pl.col("start", "end") + offset), "start")


def _after_their_launches(work: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
    """Work that still lies wholly before its launch goes behind the work that was launched before it."""
    misplaced = (pl.col("launch_start") - pl.col("end") > _JITTER_NS).fill_null(False)
    if not (count := work.select(misplaced.sum()).item()):
        return work
    warnings.add(_MOVED, count)
    duration = pl.col("end") - pl.col("start")
    # Each run of misplaced records follows the last sound one of its stream.
    work = work.sort("launch_start", maintain_order=True).with_columns(
        misplaced=misplaced, run=(~misplaced).cum_sum().over(_STREAM)
    )
    free = pl.when(~pl.col("misplaced")).then("end").first()
    queued = (duration * pl.col("misplaced")).cum_sum()
    ready = pl.when("misplaced").then(pl.col("launch_start") + _LATENCY_NS - (queued - duration))
    end = (pl.max_horizontal(free, ready.cum_max()) + queued).over(*_STREAM, "run")
    shift = pl.when("misplaced").then(end - pl.col("end")).otherwise(0)
    work = work.with_columns(pl.col("start") + shift, pl.col("end") + shift)
    return sorted_by(work.drop("misplaced", "run"), "start")
