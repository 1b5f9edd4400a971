"""Gives a run with shapes only its times: each op's from the model, and the host's from its launches."""

from dataclasses import replace

import numpy as np
import polars as pl

from pyprof.model.device import Device
from pyprof.model.signature import decode_ops
from pyprof.model.tables import HOST, STEPS, WORK, Capture, conform, map_distinct
from pyprof.pretend.protocol import Run
from pyprof.pretend.tables.rows import PID
from pyprof.pretend.tables.steps import Steps
from pyprof.prof.hardware.attainable import attainable_ns
from pyprof.prof.hardware.transfer import as_if_on
from pyprof.prof.ops.call import tensors_in

# Both are assumed: a script can't show what host it will run on.
LAUNCH_NS = 10_000
LINK_GB_PER_S = 10


def with_durations(priced: Capture, device: Device) -> Capture:
    """An op without a formula is taken to move its operands twice, as 32-bit numbers."""

    def traffic(cell: str) -> int:
        return 8 * sum(tensor.numel for tensor in tensors_in(decode_ops(cell)[0].args or ()))

    work = priced.work
    guessed = map_distinct(work["ops"], traffic, pl.Int64)
    demands = work.with_columns(pl.col("bytes").fill_null(guessed).clip(lower_bound=1), helper=False)
    crossing = pl.col("copy_bytes") / LINK_GB_PER_S + 1000
    duration = pl.coalesce(crossing, attainable_ns(demands, device), 0).round().cast(pl.Int64)
    return replace(priced, work=as_if_on(work.with_columns(duration=duration), device))


def timeline_of(run: Run, launches: pl.DataFrame, durations: pl.DataFrame) -> pl.DataFrame:
    """Adds when the host has `launched` each, its `start` and `end`, and whether the host `waits` for it.

    The host launches at a steady rate and waits where the script does. The GPU runs one op at a time.
    `durations` has each call's.
    """
    waits = pl.Series([call.waits for call in run.calls]).gather(launches["call"]).to_numpy().copy()
    synchronised = np.searchsorted(launches["place"], run.waits) - 1
    waits[synchronised[synchronised >= 0]] = True
    # After each wait the host and the GPU start level, so the stretches between waits are independent.
    rows = launches.join(durations, "call", "left", maintain_order="left").with_columns(
        waits=waits, stretch=np.cumsum(waits) - waits
    )
    duration = pl.col("duration")
    launched, worked = pl.int_range(1, pl.len() + 1) * LAUNCH_NS, duration.cum_sum()
    idled = (launched - (worked - duration)).cum_max()
    rows = rows.with_columns(launched=launched.over("stretch"), end=(worked + idled).over("stretch"))
    earlier = (pl.col("end") * pl.col("waits")).cum_sum().shift(fill_value=0)
    return rows.with_columns(pl.col("launched", "end") + earlier).with_columns(start=pl.col("end") - duration)


def shown_timeline(timeline: pl.DataFrame, first: int, end: int) -> pl.DataFrame:
    """The launches from `first` to before `end`, without the lead that the host had built up by then.

    The steps before them are not in the capture, so their backlog would look like idle time. The launches
    are made later instead, though never so late that the GPU would wait for one.
    """
    rows = timeline.filter(pl.col("place").is_between(first, end, "left"))
    lead = pl.col("start").first() - pl.col("launched").first()
    is_before_a_wait = pl.col("stretch") == pl.col("stretch").first()
    delayed = pl.min_horizontal(pl.col("launched") + lead, "start")
    rows = rows.with_columns(launched=pl.when(is_before_a_wait).then(delayed).otherwise("launched"))
    return rows.with_columns(resumed=pl.when("waits").then("end").otherwise("launched"))


def on_a_timeline(capture: Capture, rows: pl.DataFrame, steps: Steps, shown: range, began: int) -> Capture:
    """`capture` and `rows` are of the shown steps, and the GPU finished the step before them at `began`.

    As in a trace, a step's range is the host's.
    """
    bounds = np.searchsorted(rows["place"], steps.bounds[shown.start : shown.stop + 1])
    host = np.append(began, rows["resumed"])
    work = capture.work.with_columns(
        start=rows["start"],
        launch_start=np.maximum(rows["launched"].to_numpy() - LAUNCH_NS // 2, host[:-1]),
        launch_end=rows["launched"],
        step=pl.Series(np.repeat(shown, np.diff(bounds))).cast(WORK["step"]),
    )
    table = pl.DataFrame({"step": shown, "start": host[bounds[:-1]], "end": host[bounds[1:]]})
    source = "model" if steps.source == "whole" else steps.source
    table = table.with_columns(pid=PID, partial=False, source=pl.lit(source))
    syncs = rows.filter("waits").select("end", start="launched")
    syncs = syncs.with_columns(activity=pl.lit("sync"), name=pl.lit("cudaStreamSynchronize"), pid=PID, tid=0)
    return replace(capture, work=work, steps=conform(table, STEPS), host=conform(syncs, HOST))
