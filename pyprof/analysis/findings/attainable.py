"""What the model of attainable time says of a scope's rows, for the rules' estimates."""

import polars as pl

from pyprof.analysis.findings.scope import Rows, Scope
from pyprof.model.device import Device
from pyprof.model.large.windows import by_windows
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.attainable import attainable_ns, demanded_ns
from pyprof.prof.hardware.demands import DEMAND_COLUMNS, Demand, demand_table
from pyprof.prof.hardware.devices import described_device

USUAL = "what this device usually attains"


def device_of(scope: Scope) -> Device | None:
    """None unless the model speaks for all the rows: they are on one kind of known GPU."""
    if scope.on_cpu:
        return None
    gpus = scope.distinct("gpu")
    return described_device(Gpu.decode(next(iter(gpus), None)), scope.device) if len(gpus) <= 1 else None


def attainable(scope: Scope, mask: Rows, **changes: pl.Expr) -> pl.Series:
    """The time of each of those rows, with some columns changed. Null elsewhere, and where the model can't say."""
    device = device_of(scope)

    def in_window(rows: pl.DataFrame) -> pl.DataFrame:
        times = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
        chosen = rows.with_row_index("place").filter("chosen")
        if chosen.height and device:
            times = times.scatter(chosen["place"], attainable_ns(chosen.with_columns(**changes), device))
        return times.to_frame()

    return by_windows(
        scope.rows.with_columns(chosen=mask).select("chosen", *DEMAND_COLUMNS), in_window
    ).to_series()


def streaming_ns(scope: Scope, sizes: pl.Series) -> pl.Series:
    """The time of one kernel that moves so many bytes, for each size. Null where the model can't say."""
    distinct = sizes.filter(sizes > 0).unique()
    if distinct.is_empty() or not (device := device_of(scope)):
        return pl.repeat(None, len(sizes), dtype=pl.Float64, eager=True)
    times = demanded_ns(demand_table([Demand("stream", None, 0, size) for size in distinct]), device)
    return sizes.replace_strict(distinct, times, default=None, return_dtype=pl.Float64)
