"""Finds the launches of kernels that were recorded without a correlation id, as RCCL's are by some ROCm releases.

A stream runs its kernels in the order of their launches. So the launches that have no kernel are theirs, in turn.
"""

import numpy as np
import polars as pl

from pyprof.parse.events import Events
from pyprof.parse.link.ops.lost_launches import Launches

_NO_ID = 0


def number_by_order(events: Events) -> None:
    """Gives each such kernel the id of its launch, or no id if that is in doubt."""
    if (events.work["correlation"] == _NO_ID).sum() < 2:  # a tool may count from 0
        return
    fresh = pl.col("correlation").max() + 1 + pl.int_range(pl.len())
    lacks_id = pl.col("correlation") == _NO_ID
    events.calls = events.calls.with_columns(
        correlation=pl.when(lacks_id).then(fresh).otherwise("correlation")
    )
    kernels = events.work.with_row_index().filter(lacks_id, kind="kernel").sort("start")
    events.work = events.work.with_columns(pl.col("correlation").replace(_NO_ID, None))
    ids, lost = events.work["correlation"].clone(), Launches(events).lost.sort("start")
    for (pid,), own in kernels.group_by("pid"):
        launches = lost if pid is None else lost.filter(pid=pid)
        # Kernels from before the first launch, and launches after the last kernel, lack their other half.
        own = own.filter(pl.col("start") >= launches["start"].min()) if launches.height else own.clear()
        launches = launches.filter(pl.col("start") <= own["start"].max()) if own.height else launches.clear()
        if own.height and _fit(own, launches):
            ids.scatter(own["index"], launches["correlation"])
    events.work = events.work.with_columns(ids)


def _fit(kernels: pl.DataFrame, launches: pl.DataFrame) -> bool:
    """Whether only one pairing is possible. On several streams, a later launch's kernel could start first."""
    if kernels.height != launches.height:
        return False
    started, launched = kernels["start"].to_numpy(), launches["start"].to_numpy()
    in_order = kernels.n_unique(["device", "stream"]) == 1 or np.all(started[:-1] < launched[1:])
    return bool(in_order and np.all(launched <= started))
