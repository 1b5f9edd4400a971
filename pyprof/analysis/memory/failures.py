"""Why a request for memory failed."""

from typing import NamedTuple

import polars as pl

from pyprof.analysis.memory.groups import Group, groups_at
from pyprof.analysis.memory.unused import Unused
from pyprof.analysis.memory.usage import Moment, Usage
from pyprof.model.tables import Gpu

_MOST_LINES = 3  # as many as fit one sentence
_USABLE_SHARE = 0.9  # of a GPU's memory; the driver and the libraries take the rest
_DRIVER_SLACK = (
    32 << 20
)  # a request is rounded up, by as much as 20 MiB, and the last few free MiB are not given out
# The cause for each field of `Unused`.
CAUSES_IN_THE_POOL = {
    "gaps": "fragmentation",
    "streams": "other-streams",
    "private": "private-pools",
    "pending": "pending",
}


class Failure(NamedTuple):
    """A device's last failed request. A program, or cuDNN, can survive earlier ones."""

    requested_bytes: int
    requests: int
    at: Moment
    allocated_bytes: int
    reserved_bytes: int | None
    free_bytes: int | None  # outside the allocator's pool
    capacity_bytes: int | None
    cause: str  # too-large, limit, other-users, full, or one of CAUSES_IN_THE_POOL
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
    elif usage.pools and (in_the_pool := _cause_in_the_pool(usage.pools.at(moment), requested, free or 0)):
        cause = in_the_pool
    elif free and free >= requested + _DRIVER_SLACK:
        cause = "limit"
    elif capacity and reserved and reserved + requested < _USABLE_SHARE * capacity:
        cause = "other-users"
    else:
        cause = "full"
    kinds, lines = groups_at(usage, moment, "kind"), groups_at(usage, moment, "line")[:_MOST_LINES]
    at = usage.moment(moment)
    return Failure(requested, len(rows), at, allocated, reserved, free, capacity, cause, kinds, lines)


def _cause_in_the_pool(unused: Unused, requested: int, free: int) -> str | None:
    """What kept the unused memory from a request for which it had room, with what the device had free."""
    # Where the device alone had room and the request still failed, that memory was not to be had.
    needed = requested - free if free < requested else requested
    if unused.gaps >= needed:
        return CAUSES_IN_THE_POOL["gaps"]
    largest = max(Unused._fields, key=lambda name: getattr(unused, name))
    return CAUSES_IN_THE_POOL[largest] if sum(unused) >= needed else None
