"""The dependency graph of one process, and its replay.

A task is a row of work or a stretch of a host thread. It starts when the last of its edges allows, and an edge allows
it a `lag` after its source ends. The edge that was last in the recording keeps the lag that it had; the others get
the usual one. So a replay uses only durations and lags, and with none changed it gives the recorded times.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from pyprof.analysis.schedule.spans import Times
from pyprof.model.large.piles import is_long
from pyprof.model.large.windows import array_put_away, put_away

Flags = NDArray[np.bool_]
NEVER = -(2**62)


class Link(IntEnum):
    THREAD = 0  # order on a host thread
    LAUNCH = 1
    STREAM = 2  # order on a stream
    EVENT = 3  # work waits for work on another stream
    BLOCK = 4  # the host waits for work


class Edges(NamedTuple):
    source: Times
    target: Times
    lag: Times
    link: NDArray[np.int8]
    inferred: Flags  # from times alone

    @staticmethod
    def of(
        source: ArrayLike, target: ArrayLike, link: Link, lag: ArrayLike = 0, inferred: bool | Flags = False
    ) -> "Edges":
        """Edges from each source to its target. A pair with a negative task is left out."""
        sources, targets, lags = np.broadcast_arrays(
            *(np.asarray(each, np.int64) for each in (source, target, lag))
        )
        edges = Edges(
            sources, targets, lags, np.full(len(sources), link, np.int8), np.full(len(sources), inferred)
        )
        return edges.only((sources >= 0) & (targets >= 0))

    @staticmethod
    def between(pairs: list[tuple[int, int]], link: Link) -> "Edges":
        return Edges.of([source for source, _ in pairs], [target for _, target in pairs], link)

    @staticmethod
    def joined(*parts: "Edges") -> "Edges":
        return Edges(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, chosen: Times | Flags) -> "Edges":
        return Edges._make(column[chosen] for column in self)

    def ready(self, end: Times) -> Times:
        """When each task's edges allow it to start."""
        ready = np.full(len(end), NEVER)
        np.maximum.at(ready, self.target, end[self.source] + self.lag)
        return ready


class Variation(NamedTuple):
    """What a replay does differently."""

    duration: Times  # of each task
    unblocked: Flags | None = None  # the host's tasks that no longer wait for work


@dataclass(frozen=True)
class Graph:
    """Tasks are numbered: first the rows, then the stretches. Times count from `origin`."""

    origin: int
    rows: pl.DataFrame
    stretches: (
        pl.DataFrame
    )  # lane, end, and what the host did: activity, spell, and the row that it launched next
    end: Times
    duration: Times
    edges: Edges  # each after all the edges into its source
    binding: Times  # for each task, the edge that held it last; -1 at the origin
    unexplained: Times  # how much longer than usual that edge's lag was

    @staticmethod
    def settled(
        origin: int, rows: pl.DataFrame, stretches: pl.DataFrame, end: Times, duration: Times, edges: Edges
    ) -> "Graph":
        """Builds the graph from ordered edges with their usual lags, and fits the lags to the recorded times."""
        allowed = end[edges.source] + edges.lag
        binding = np.full(len(end), -1)
        last = np.flatnonzero(allowed == edges.ready(end)[edges.target])
        last = last[np.argsort(edges.link[last], kind="stable")]  # in a tie, work comes before the host
        binding[edges.target[last]] = last
        held = binding[binding >= 0]
        recorded = (end - duration)[edges.target] - end[edges.source]
        unexplained = np.zeros(len(end), np.int64)
        unexplained[edges.target[held]] = (recorded - edges.lag)[held].clip(0)
        lag = np.minimum(edges.lag, recorded)
        lag[held] = recorded[held]
        edges = edges._replace(lag=lag)
        if is_long(len(rows)):
            end, duration, binding, unexplained = map(array_put_away, (end, duration, binding, unexplained))
            edges, stretches = (
                Edges._make(array_put_away(np.asarray(each)) for each in edges),
                put_away(stretches),
            )
        return Graph(origin, rows, stretches, end, duration, edges, binding, unexplained)

    def edges_under(self, variation: Variation) -> tuple[Times, Times, Times]:
        """Source, target, and the least time from the end of the one to the end of the other."""
        edges = self.edges
        if variation.unblocked is not None:
            edges = edges.only((edges.link != Link.BLOCK) | ~variation.unblocked[edges.target])
        length = edges.lag + variation.duration[edges.target]
        # A kernel that began early only waited until the one before it ended, so just the rest of it changes.
        early = np.flatnonzero((edges.link == Link.STREAM) & (edges.lag < 0))
        early = early[edges.lag[early] + self.duration[edges.target[early]] > 0]
        recorded, changed = self.duration[edges.target[early]], variation.duration[edges.target[early]]
        length[early] = ((edges.lag[early] + recorded) * (changed / recorded)).round()
        return edges.source, edges.target, length

    def replay(self, variation: Variation, pinned: Mapping[int, int] | None = None) -> Times:
        """When each task ends. `pinned` gives that for some: collectives, which other ranks have a say in."""
        source, target, length = self.edges_under(variation)
        first_ends = np.where(self.binding < 0, self.end, NEVER)
        if pinned:
            first_ends[list(pinned)] = list(pinned.values())
            free = ~np.isin(target, list(pinned))
            source, target, length = source[free], target[free], length[free]
        ends = first_ends.data  # Python reads a memory view far sooner than an array, and it needs no copy.
        for before, task, least in zip(source.data, target.data, length.data, strict=True):
            if (end := ends[before] + least) > ends[task]:
                ends[task] = end
        return first_ends

    @cached_property
    def _main_lane(self) -> Times:
        return self.stretches.filter(lane=0)["end"].to_numpy()

    @cached_property
    def has_host(self) -> bool:
        return len(self._main_lane) > 1

    def host_task_at(self, moment: int) -> int:
        """The last task of the main thread to end by a recorded moment."""
        return self.rows.height + max(
            int(np.searchsorted(self._main_lane, moment - self.origin, "right")) - 1, 0
        )

    def moved(self, moments: pl.Series, ends: Times) -> pl.Series:
        """When recorded moments of the main thread fall in a replay. Without a host, they move with the work."""
        tasks = self.rows.height + np.arange(len(self._main_lane))
        if not self.has_host:
            tasks = np.argsort(self.end[: self.rows.height], kind="stable")
        shifts = (ends - self.end)[tasks]
        shift = np.interp((moments.fill_null(self.origin) - self.origin).to_numpy(), self.end[tasks], shifts)
        return moments + pl.Series(shift.round().astype(np.int64))
