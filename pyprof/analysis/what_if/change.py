"""A change to a program, as the share of its time that each part keeps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.analysis.schedule.graph import Graph, Variation
from pyprof.analysis.schedule.idle import LONGEST_LAUNCH_NS

Shares = NDArray[np.float64] | float  # one for each of the process's rows or spells, or one for all


@dataclass(frozen=True)
class Change:
    work: Shares = 1.0  # of each kernel, copy or CPU op
    launching: Shares = 1.0  # of the host's time since the launch before
    spells: Shares = 1.0  # of the stretches of host time that have a name, such as an op or a line
    host: float = 1.0  # of all host time but waiting, loading and allocating
    # The share that each of those three activities keeps. At 0, its calls no longer wait for the device either.
    activities: tuple[tuple[str, float], ...] = ()
    sets_pace: bool = False  # it ends a wait that would otherwise grow by whatever another change saves
    # The part of `work` that a narrower type explains. Of two such changes, only the better counts.
    narrowed: Shares = 1.0
    dispatching: float = 1.0  # of the same time as `host`, but for the pauses in which it calls no op
    first_row: int = 0  # the one that the shares of rows begin with

    def only_for(self, graph: Graph) -> "Change":
        """Without the shares of rows before and after the graph's. They would only slow down `*`."""
        places = graph.rows["row"].to_numpy()
        rows = slice(int(places.min()), int(places.max()) + 1)
        shares = {"work": self.work, "launching": self.launching, "narrowed": self.narrowed}
        cut: dict[str, Any] = {
            name: each[rows] for name, each in shares.items() if not isinstance(each, float)
        }
        return replace(self, **cut, first_row=rows.start)

    def __mul__(self, other: "Change") -> "Change":
        """Both changes together."""
        work, narrowed = _product(self.work, other.work), _product(self.narrowed, other.narrowed)
        if not (_is_whole(self.narrowed) or _is_whole(other.narrowed)):
            lesser_gain = np.maximum(self.narrowed, other.narrowed)
            work, narrowed = work / lesser_gain, narrowed / lesser_gain
        return Change(
            work,
            _product(self.launching, other.launching),
            self.spells * other.spells,
            self.host * other.host,
            self.activities + other.activities,
            self.sets_pace or other.sets_pace,
            narrowed,
            self.dispatching * other.dispatching,
            max(self.first_row, other.first_row),
        )

    def work_in(self, graph: Graph) -> NDArray[np.float64]:
        return _picked(self.work, graph.rows["row"].to_numpy() - self.first_row)

    def on(self, graph: Graph) -> Variation:
        stretches, rows = graph.stretches, graph.rows["row"].to_numpy().astype(np.int64)
        led_to = np.r_[rows - self.first_row, -1][stretches["row"].to_numpy()]
        ordinary = stretches["activity"].is_null().to_numpy()
        host = np.where(ordinary, self.host * _picked(self.launching, led_to), 1.0)
        if self.dispatching != 1:
            launch = stretches["row"].to_numpy() + 1
            since_last = np.bincount(launch, graph.duration[len(rows) :] * ordinary)[launch]
            in_ops = np.minimum(LONGEST_LAUNCH_NS / np.maximum(since_last, 1), 1) * ordinary
            host *= 1 - (1 - self.dispatching) * in_ops
        host *= _picked(self.spells, stretches["spell"].to_numpy())
        unblocked = np.zeros(len(stretches), bool)
        for activity, share in self.activities:
            chosen = stretches.select(pl.col("activity").eq_missing(activity)).to_series().to_numpy()
            host[chosen] *= share
            unblocked |= chosen & (share == 0)
        shares = np.r_[self.work_in(graph), host]
        duration = (graph.duration * shares).round().astype(np.int64)
        return Variation(duration, np.r_[np.zeros(len(rows), bool), unblocked] if unblocked.any() else None)


def _is_whole(shares: Shares) -> bool:
    return isinstance(shares, float) and shares == 1


def _product(one: Shares, other: Shares) -> Shares:
    """Most changes leave one of their parts as it is, and a long trace's shares take time to copy."""
    return other if _is_whole(one) else one if _is_whole(other) else one * other


def _picked(shares: Shares, places: NDArray[np.integer]) -> NDArray[np.float64]:
    if isinstance(shares, float):
        return np.full(len(places), shares)
    return np.where(places >= 0, shares[places], 1.0) if len(shares) else np.ones(len(places))
