"""The launches of a run with shapes only that a prediction counts."""

from functools import cache

import numpy as np
import polars as pl

from pyprof.model.errors import InputError
from pyprof.model.signature import decode_ops
from pyprof.pretend.protocol import LAUNCH, Run
from pyprof.pretend.tables.rows import product_category
from pyprof.prof.ops.call import tensors_in


def unpacked(records: bytearray, fields: dict[str, str]) -> pl.DataFrame:
    return pl.from_numpy(np.frombuffer(records, list(fields.items())))


def all_launches(run: Run) -> pl.DataFrame:
    """Each one's `place` in the run, its `call` and its `site`."""
    launches = unpacked(run.launches, LAUNCH)
    return launches.with_columns(place=pl.int_range(len(launches)))


def counted_launches(run: Run, file: str) -> pl.DataFrame:
    """Those on the GPU, without the set-up, such as filling weights.

    A script that never names a GPU is taken to run on it whole, but for loading its data.
    """
    launches = all_launches(run)
    if launches.is_empty():
        raise InputError(file, "ran no torch op")
    if run.uses_gpu:
        is_counted = pl.Series([call.on_gpu for call in run.calls]).gather(launches["call"])
    else:
        is_counted = pl.Series([site.phase != "data" for site in run.sites]).gather(launches["site"])
    is_fused = pl.Series([call.launcher == "fused" for call in run.calls]).gather(launches["call"])
    launches = launches.filter(is_counted & ~is_fused)
    if launches.is_empty():
        raise InputError(file, "ran no torch op on the GPU")
    return launches[_end_of_set_up(run, launches) :]


def _end_of_set_up(run: Run, launches: pl.DataFrame) -> int:
    """The first row in a module or a layer, or that is a product; else the first that reads a tensor."""
    is_in_module = [bool(site.path or site.layers) for site in run.sites]
    has_modules = any(is_in_module[site] for site in launches["site"].unique())

    @cache
    def is_work(number: int) -> bool:
        (call,) = decode_ops(run.ops[run.calls[number].op])
        reads_a_tensor = any(tensors_in(call.args or ())) and not call.op.endswith("_")
        return bool(product_category(call.op)) or (reads_a_tensor and not has_modules)

    rows = enumerate(launches.select("call", "site").iter_rows())
    return next((row for row, (call, site) in rows if is_in_module[site] or is_work(call)), 0)
