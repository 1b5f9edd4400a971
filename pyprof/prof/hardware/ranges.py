"""The range of a predicted time, from the errors that were measured on its kinds of work."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from pyprof.model.device import Device

# Kinds that no table of rows shows. The caller adds their times to what `time_by_kind` gives.
HOST = "the host's time"
OVERLAP = "the overlap of communication"
COMPILED = "compiled kernels"
IN_A_NODE = "collectives in a node"
BETWEEN_NODES = "collectives between nodes"


class TimeRange(NamedTuple):
    """Four in five measured times lie between `low_ns` and `high_ns`."""

    low_ns: int
    high_ns: int
    unchecked: tuple[
        str, ...
    ]  # the kinds of work that widen it because they were never checked, largest first


def time_by_kind(rows: pl.DataFrame) -> dict[str, float]:
    """The summed `duration` of priced rows by kind of work. Collectives are left to the caller."""
    own = rows.filter(pl.col("category").ne_missing("communication"))
    return {"kernels": float(own["duration"].sum())}


def range_of(time_ns: float, kinds: Mapping[str, float], device: Device, carried: bool = False) -> TimeRange:
    """`kinds` has the time of each kind of work within `time_ns`. Their sum may be more, where they overlap."""
    unchecked = [kind for kind in (HOST, COMPILED, OVERLAP) if kinds.get(kind, 0) > 0.02 * time_ns]
    factor = math.exp(math.hypot(0.2, *(0.5 * kinds[kind] / time_ns for kind in unchecked)))
    return TimeRange(round(time_ns / factor), round(time_ns * factor), tuple(unchecked))
