"""Gives a run with shapes only its times: when the host launched each op, and when the GPU ran it."""

from dataclasses import replace

import numpy as np
import polars as pl

from pyprof.model.device import Device
from pyprof.model.tables import HOST, STEPS, SYNCS, WORK, Capture, conform
from pyprof.pretend.protocol import Run
from pyprof.pretend.tables.durations import LAUNCH_NS
from pyprof.pretend.tables.overlap import overlapped, syncs_of, waits_of
from pyprof.pretend.tables.rows import PID
from pyprof.pretend.tables.steps import Steps
from pyprof.prof.hardware.transfer import as_if_on

_LEAST_GAP_NS = 100  # between launches. The calls on events go there, and only their order matters.
_SYNC_NAMES = {
    "event": "cudaEventSynchronize",
    "stream": "cudaStreamSynchronize",
    "device": "cudaDeviceSynchronize",
}


def timeline_of(run: Run, launches: pl.DataFrame, durations: pl.DataFrame) -> pl.DataFrame:
    """Adds each one's `start` and `end`, and when the host has `launched` it and has `resumed` after any wait.

    `durations` is what `durations_of` gives. By the time in `done`, a row and all before it have ended.
    """
    calls = pl.DataFrame(
        {"stream": [call.stream for call in run.calls], "waits": [call.waits for call in run.calls]}
    )
    rows = launches.hstack(calls[launches["call"]]).join(durations, "call", "left", maintain_order="left")
    if run.syncs or rows["stream"].n_unique() > 1:
        waits = waits_of(run, rows)
        rows = overlapped(rows, waits)
        resumed, ends = rows["launched"].to_numpy().copy(), rows["end"].to_numpy()
        for row, awaited in waits.before_launch.items():
            if row and awaited:
                resumed[row - 1] = max(resumed[row - 1], ends[awaited].max())
        rows = rows.with_columns(resumed=resumed, duration=pl.col("end") - pl.col("start"))
    else:
        rows = _in_turn(run, rows)
    return rows.with_columns(done=pl.col("end").cum_max())


def _in_turn(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """With one stream and no events, the times have a closed form, which is quick for millions of rows."""
    waits = rows["waits"].to_numpy().copy()
    synchronised = np.searchsorted(rows["place"], run.waits) - 1
    waits[synchronised[synchronised >= 0]] = True
    # After each wait the host and the GPU start level, so the stretches between waits are independent.
    stretch, duration = pl.Series(np.cumsum(waits) - waits), pl.col("duration")
    launched, worked = pl.col("host_ns").cum_sum(), duration.cum_sum()
    idled = (launched - (worked - duration)).cum_max()
    rows = rows.with_columns(stretch=stretch, blocks=waits)
    rows = rows.with_columns(launched=launched.over("stretch"), end=(worked + idled).over("stretch"))
    earlier = (pl.col("end") * pl.col("blocks")).cum_sum().shift(fill_value=0)
    return (
        rows.with_columns(pl.col("launched", "end") + earlier)
        .with_columns(
            start=pl.col("end") - duration, resumed=pl.when("blocks").then("end").otherwise("launched")
        )
        .drop("stretch", "blocks")
    )


def shown_timeline(timeline: pl.DataFrame, first: int, end: int) -> pl.DataFrame:
    """The launches from `first` to before `end`, without the lead that the host had built up by then.

    The steps before them are not in the capture, so their backlog would look like idle time. The launches
    are made later instead, though never so late that the GPU would wait for one.
    """
    rows = timeline.filter(pl.col("place").is_between(first, end, "left"))
    launched, resumed = pl.col("launched"), pl.col("resumed")
    lead = pl.col("start").min() - launched.first()
    # A wait takes up as much of the lead as it lasts.
    waited = (resumed - launched).cum_sum().shift(fill_value=0)
    gaps = pl.int_range(pl.len()) * _LEAST_GAP_NS
    latest = pl.min_horizontal(launched + (lead - waited).clip(lower_bound=0), "start")
    delayed = (latest - gaps).cum_min(reverse=True) + gaps
    return rows.with_columns(launched=delayed, resumed=pl.max_horizontal(delayed, resumed))


def on_a_timeline(
    run: Run, capture: Capture, rows: pl.DataFrame, steps: Steps, shown: range, began: int, device: Device
) -> Capture:
    """`capture` and `rows` are of the shown steps, and the GPU finished the step before them at `began`.

    As in a trace, a step's range is the host's.
    """
    bounds = np.searchsorted(rows["place"], steps.bounds[shown.start : shown.stop + 1])
    host = np.append(min(began, rows["launched"][0]), rows["resumed"])
    work = capture.work.with_columns(
        *rows.select("start", "duration", pl.col("stream").cast(WORK["stream"])),
        launch_start=np.maximum(rows["launched"].to_numpy() - LAUNCH_NS // 2, host[:-1]),
        launch_end=rows["launched"],
        step=pl.Series(np.repeat(shown, np.diff(bounds))).cast(WORK["step"]),
    )
    table = pl.DataFrame({"step": shown, "start": host[bounds[:-1]], "end": host[bounds[1:]]})
    source = "model" if steps.source == "whole" else steps.source
    table = table.with_columns(pid=PID, partial=False, source=pl.lit(source))
    syncs = _syncs(run, rows, host)
    blocking = syncs.filter(pl.col("end") > pl.col("start")).select(
        "start", "end", "pid", "tid", activity=pl.lit("sync"), name=pl.col("kind").replace(_SYNC_NAMES)
    )
    return replace(
        capture,
        work=as_if_on(work.sort("start", maintain_order=True), device),
        steps=conform(table, STEPS),
        host=conform(blocking, HOST),
        syncs=conform(syncs, SYNCS),
    )


def _syncs(run: Run, rows: pl.DataFrame, host: np.ndarray) -> pl.DataFrame:
    """The calls on events and streams, and the host's waits. `host` has when it was free after each launch.

    Of several waits between two launches, the last is given all their time.
    """
    first, end = rows["place"][0], rows["place"][-1] + 1
    numbered = rows.with_columns(before=pl.int_range(1, pl.len() + 1))
    places = np.array([place for place in run.waits if first < place <= end], np.int64)
    whole_device = pl.DataFrame({"before": np.searchsorted(rows["place"], places)})
    calls = pl.concat(
        [
            numbered.filter("waits").select("before", "stream", kind=pl.lit("stream")),
            syncs_of(run, rows)
            .filter(pl.col("launches_before").is_between(first, end))
            .drop("launches_before"),
            whole_device.with_columns(kind=pl.lit("device")),
        ],
        how="diagonal_relaxed",
    ).sort("before", maintain_order=True)
    launched, before = np.append(host[0] - 1, rows["launched"]), calls["before"].to_numpy()
    waits = pl.col("kind").is_in(list(_SYNC_NAMES))
    is_last_wait = waits & (waits.cum_sum(reverse=True).over("before") == 1) & (pl.col("before") > 0)
    return calls.with_columns(start=launched[before], resumed=host[before]).select(
        "kind",
        "start",
        "stream",
        "record",
        "correlation",
        end=pl.when(is_last_wait).then("resumed").otherwise("start"),
        pid=PID,
        tid=0,
        device=0,
    )
