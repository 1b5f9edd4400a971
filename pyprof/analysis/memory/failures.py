"""Why a request for memory failed."""

from typing import NamedTuple

import polars as pl

from pyprof.analysis.memory.groups import Group, groups_at
from pyprof.analysis.memory.usage import Moment, Usage
from pyprof.model.tables import Gpu

_MOST_LINES = 3  # as many as fit one sentence
_USABLE_SHARE = 0.9  # of a GPU's memory; the driver and the libraries take the rest


class Failure(NamedTuple):
    """A device's last failed request. A program, or cuDNN, can survive earlier ones."""

    requested_bytes: int
    requests: int
    at: Moment
    allocated_bytes: int
    reserved_bytes: int | None
    free_bytes: int | None  # outside the allocator's pool
    capacity_bytes: int | None
    cause: str  # too-large, fragmentation, other-users or full
    kinds: list[Group]
    lines: list[Group]


def last_failure(usage: Usage) -> Failure | None:
    ledger = usage.ledger
    rows = (ledger.events["action"] == "oom").arg_true()
    if rows.is_empty():
        return None
    moment, event = rows[-1] + 1, ledger.events.row(rows[-1], named=True)
    requested, free, allocated = event["bytes"], event["device_free"], int(ledger.levels[moment])
    reserved = None if ledger.reserved is None else int(ledger.reserved[moment])
    gpus = usage.capture.work.filter(pl.col("device").eq_missing(usage.device))["gpu"].drop_nulls()
    capacity = Gpu.decode(gpus.first()).memory_bytes  # type: ignore[arg-type]
    if requested > (capacity or max(allocated, reserved or 0) + (free or 0)):
        cause = "too-large"
    elif reserved and reserved + (free or 0) - allocated >= requested:
        cause = "fragmentation"
    elif capacity and reserved and reserved + requested < _USABLE_SHARE * capacity:
        cause = "other-users"
    else:
        cause = "full"
    kinds, lines = groups_at(usage, moment, "kind"), groups_at(usage, moment, "line")[:_MOST_LINES]
    at = usage.moment(moment)
    return Failure(requested, len(rows), at, allocated, reserved, free, capacity, cause, kinds, lines)
