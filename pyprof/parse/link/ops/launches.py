"""Ties each piece of GPU work to the API call that launched it."""

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.large.windows import put_away, sorted_by, with_columns
from pyprof.model.tables import TEXT, map_distinct, rows_at
from pyprof.parse.events import Events, first_with_id, launch_keys
from pyprof.parse.link.ops.clocks import on_the_hosts_clock
from pyprof.parse.link.ops.dependent_launches import without_early_starts
from pyprof.parse.link.ops.kernel_names import long_name, short_name
from pyprof.parse.link.ops.streams import with_possible_times


def launched_work(events: Events, warnings: Warnings) -> pl.DataFrame:
    """The GPU work in order of start, with its names, its launch call, and the `moment` of its launch."""
    work, calls = sorted_by(events.work, "start"), events.calls
    # Of two nested calls with one id, the outer one counts.
    launches = rows_at(calls.drop("correlation"), first_with_id(calls, work, launch_keys(work, calls)))
    kernel = map_distinct(work["kernel"], lambda name: long_name(name, warnings))
    pid = work["pid"].fill_null(launches["pid"])
    if pid.has_nulls():  # the file holds one process
        known = pl.concat([pid, events.ranges["pid"], events.calls["pid"]]).drop_nulls()
        pid = pid.fill_null(next(iter(known.filter(known > 0)), 0))
    work = work.with_columns(
        pid,
        tid=launches["tid"].fill_null(work["tid"]),
        launch_start=launches["start"],
        launch_end=launches["end"],
        replayed=map_distinct(launches["name"], lambda name: "GraphLaunch" in (name or ""), pl.Boolean),
        kernel=kernel,
        short_name=map_distinct(kernel, short_name),
    )
    work = on_the_hosts_clock(put_away(_with_peer_copies(work, launches["name"])), calls, warnings)
    work = with_possible_times(work, warnings)
    work = without_early_starts(work, warnings)
    return put_away(_with_moments(with_columns(work, duration=pl.col("end") - pl.col("start")).drop("end")))


def _with_peer_copies(work: pl.DataFrame, call: pl.Series) -> pl.DataFrame:
    """Correct the direction of copies between GPUs. ROCm records them as DtoD, but the call's name says Peer."""
    on_device = (work["copy_direction"] == "DtoD").arg_true()
    to_peer = map_distinct(call.gather(on_device), lambda name: "Peer" in (name or ""), pl.Boolean)
    if not to_peer.any():
        return work
    is_peer = pl.int_range(pl.len()).is_in(on_device.filter(to_peer).cast(pl.Int64).implode())
    return work.with_columns(
        copy_direction=pl.when(is_peer).then(pl.lit("PtoP", TEXT)).otherwise("copy_direction")
    )


def _with_moments(rows: pl.DataFrame) -> pl.DataFrame:
    """Add when each row was launched. Work without a launch call takes that of the work before it on its stream."""
    launched = pl.col("launch_start")
    if not rows["launch_start"].has_nulls():
        return rows.with_columns(moment=launched, before_recording=False)
    stream = ("pid", "device", "stream")
    previous, following = launched.forward_fill().over(stream), launched.backward_fill().over(stream)
    has_launches = launched.is_not_null().any().over("pid")
    earlier = following.is_not_null() | (
        pl.col("start") < pl.col("start").filter(launched.is_not_null()).max().over("pid")
    )
    earlier &= pl.col("correlation").is_not_null()  # without an id, its launch may well have been recorded
    return rows.with_columns(
        moment=pl.coalesce(previous, "start"), before_recording=previous.is_null() & has_launches & earlier
    )
