"""Reads the GPU's counters, which `nsys profile --gpu-metrics-devices` samples."""

import re

import polars as pl

from pyprof.model.tables import COUNTERS, conform
from pyprof.parse.readers.cupti.database import Database

# The names differ between releases and chips. Later releases add the unit, and can list a counter in several.
_PERCENT = r"( \[Throughput %\])?"
_NAMES = {
    "sm_percent": r"SMs? Active" + _PERCENT,
    "tensor_percent": r"(Tensor|SM Tensor Pipe) Active" + _PERCENT,
    "read_percent": r"[DV]RAM Read (Throughput|Bandwidth)" + _PERCENT,
    "write_percent": r"[DV]RAM Write (Throughput|Bandwidth)" + _PERCENT,
    "clock_hz": r"GPC Clock Frequency( \[MHz\])?",  # the values are in Hz, whatever the name says
}
_GPU_BITS = 0xFF  # of a `typeId`


def samples(database: Database, devices: pl.DataFrame) -> pl.DataFrame:
    """The COUNTERS table. `devices` has the `device` number of each `gpu_id` that did any work."""
    wanted = [
        (row["typeId"], row["metricId"], column)
        for row in database.rows("TARGET_INFO_GPU_METRICS")
        for column, pattern in _NAMES.items()
        if re.fullmatch(pattern, str(row.get("metricName")))
        and all(isinstance(row.get(key), int) for key in ("typeId", "metricId"))
    ]
    if not wanted or not {"timestamp", "typeId", "metricId", "value"} <= database.columns("GPU_METRICS"):
        return conform({}, COUNTERS)
    known = pl.DataFrame(wanted, ["typeId", "metricId", "column"], orient="row")

    def by_sample(batch: pl.DataFrame) -> pl.DataFrame:
        values = {name: pl.when(pl.col("column") == name).then("value") for name in _NAMES}
        named = batch.join(known, ["typeId", "metricId"])
        return _folded(named.select(gpu_id=pl.col("typeId") & _GPU_BITS, time="timestamp", **values))

    numbers = ", ".join(map(str, known["metricId"].unique()))
    table = database.scan(
        "GPU_METRICS", "timestamp typeId metricId value", where=f"metricId IN ({numbers})", reduce=by_sample
    )
    table = _folded(table).drop_nulls("time").join(devices, "gpu_id").drop("gpu_id")
    # Some releases store a clock above 2.147 GHz as a negative number of 32 bits.
    return conform(table.with_columns(pl.col("clock_hz") % 2**32).sort("time", "device"), COUNTERS)


def _folded(table: pl.DataFrame) -> pl.DataFrame:
    """One row for each sample. Its values are rows of their own in the file, which can lie in two batches."""
    return table.group_by("gpu_id", "time").agg(pl.col(*_NAMES).max())
