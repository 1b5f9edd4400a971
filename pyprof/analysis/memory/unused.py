"""What the memory is that the allocator has reserved and not handed out. Only some of it is gaps between blocks.

Each stream has a pool of its own, and so has each captured graph. A block also stays out of its pool after it
is freed, until other streams have finished with it. Only a snapshot records these things.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.memory.ledger import Ints, Ledger

_ACTION, _BYTES, _STREAM = pl.col("action"), pl.col("bytes"), pl.col("stream")
_IS_PRIVATE = pl.col("pool").is_not_null()


class Unused(NamedTuple):
    """Bytes. They add up to what is reserved, less what is allocated."""

    pending: int  # freed, but still in use on another stream
    private: int  # in the private pools of graphs
    streams: int  # free only for another stream
    gaps: int


def _change(up: list[str], down: list[str]) -> pl.Expr:
    return pl.when(_ACTION.is_in(up)).then(_BYTES).when(_ACTION.is_in(down)).then(-_BYTES).otherwise(0)


class Pools:
    def __init__(self, ledger: Ledger, reserved: Ints) -> None:
        self._ledger, self._reserved = ledger, reserved
        self.are_known = bool(ledger.events["stream"].count())

    @cached_property
    def _changes(self) -> pl.DataFrame:
        """In order, each change of a pool's `size`, of what is `taken` from it, and of the `pending` part of that."""
        ledger = self._ledger
        pending = _change(["defer"], ["complete"])
        events = ledger.events.select(
            "stream",
            "pool",
            moment=pl.int_range(1, pl.len() + 1),
            size=_change(["reserve"], ["release"]),
            taken=_change(["alloc", "held"], ["free"]) + pending,
            pending=pending,
            grows=(_ACTION == "reserve")
            & pl.col("address").is_not_null(),  # a pool's first size has no address
        )
        older = ledger.blocks.filter(pl.col("row").is_null())  # only their frees are in the history
        at_first = events[older["died"] - 1].with_columns(moment=0, taken=-pl.col("taken"))
        return pl.concat([at_first, events], how="vertical_relaxed")

    def _at_each_moment(self, change: pl.Expr) -> Ints:
        moments, changes = self._changes.select("moment", change.alias("change"))
        sums = np.zeros(self._ledger.end + 1, np.int64)
        np.add.at(sums, moments.to_numpy(), changes.to_numpy())
        return sums.cumsum().clip(0)

    @cached_property
    def _pending(self) -> Ints:
        return self._at_each_moment(pl.col("pending"))

    @cached_property
    def _private(self) -> Ints:
        return self._at_each_moment((pl.col("size") - pl.col("taken")) * _IS_PRIVATE)

    @cached_property
    def streams(self) -> int:
        return self._changes.filter(~_IS_PRIVATE, pl.col("size") > 0)["stream"].n_unique()

    def at(self, moment: int) -> Unused:
        """As the request that leads to this moment finds it."""
        unused = max(int(self._reserved[moment] - self._ledger.levels[moment]), 0)
        if not self.are_known:
            return Unused(0, 0, 0, unused)
        stream = self._ledger.events["stream"][moment - 1]
        so_far = self._changes.filter(pl.col("moment") <= moment)
        is_own = _STREAM.eq_missing(stream) | (stream is None)
        free = (pl.col("size") - pl.col("taken")).filter
        # A stream that has only a private pool is being captured, so that pool is the request's own.
        is_capturing = so_far.filter(is_own, ~_IS_PRIVATE, pl.col("size") > 0).is_empty()
        private, streams = so_far.select(
            private=free(_IS_PRIVATE & ~(is_own & is_capturing)).sum(),
            streams=free(~_IS_PRIVATE & ~is_own).sum(),
        ).row(0)
        return _shared_out(unused, int(self._pending[moment]), private, streams)

    @cached_property
    def at_most(self) -> Unused:
        """Why the most that was reserved is more than the most that was allocated.

        Each cause gets what it adds to the highest need, over the causes before it.
        """
        ledger, fullest = self._ledger, int(self._reserved.argmax())
        unused = max(int(self._reserved[fullest]) - ledger.peak, 0)
        if not self.are_known:
            return Unused(0, 0, 0, unused)
        with_pending = int((ledger.levels + self._pending).max())
        with_private = int((ledger.levels + self._pending + self._private).max())
        # A stream's pool keeps what that stream once needed, unless the cache has been emptied since.
        fullest = int(np.flatnonzero(self._reserved == self._reserved[fullest])[-1])
        size = pl.col("size").filter(pl.col("moment") <= fullest).sum()
        pools = self._changes.group_by("stream", "pool").agg(
            size, needed=pl.col("taken").cum_sum().max(), has_grown=pl.col("grows").any()
        )
        # What a side stream needed before the history began is unknown, but its pool shows it.
        is_aside = ~pl.col("has_grown") & (pl.col("needed") < pl.col("needed").filter(~_IS_PRIVATE).max())
        kept = pl.when(_IS_PRIVATE | is_aside).then("size").otherwise(pl.min_horizontal("size", "needed"))
        apart = max(pools.select(kept.sum()).item() - with_private, 0)
        private, streams = with_private - with_pending, apart
        if self.streams <= 1:  # then it is the graphs' pools that are apart from the rest
            private, streams = private + apart, 0
        return _shared_out(unused, with_pending - ledger.peak, private, streams)


def _shared_out(unused: int, *causes: int) -> Unused:
    """The causes in turn take what they claim, and the gaps are the rest."""
    parts: list[int] = []
    for claim in causes:
        parts.append(min(max(claim, 0), unused - sum(parts)))
    return Unused._make([*parts, unused - sum(parts)])
