"""From one device's allocation events to its blocks, its peak and what is alive. It needs nothing else of a trace.

A *moment* is a number of events that have happened: 0 is the start, and event `n` leads to moment `n + 1`.
"""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int64]
PLACE = ("op", "node", "seq", "path", "line", "line_is_def", "trace", "phase", "kind")
_ACTION = pl.col("action")


class Ledger:
    """One device's blocks of memory and their lifetimes. `events` are rows of ALLOCATIONS, in order.

    Each of `blocks` is alive from the moment `born` until before `died`. `row` is the event that describes it.
    """

    def __init__(self, events: pl.DataFrame) -> None:
        self.events = events
        self.end = len(events)  # the last moment; a block that is never freed dies after it
        is_mark = _ACTION.is_in(["tag", "held"]) & pl.col("kind").is_not_null() & pl.col("phase").is_null()
        self.is_tagged: bool = events.select(is_mark.any()).item()  # recorded by us, with each tensor's kind
        # The host's own sum counts what earlier profiles saw and then missed the end of; our census doesn't.
        self._has_census = self.is_tagged and events["device"][0] is None
        self.is_paired_by_size = not events.filter(_ACTION.is_in(["alloc", "free"]))["address"].count() and (
            "alloc" in events["action"]
        )
        self.blocks = self._paired()
        tracked = self.sum_of(self.blocks)
        self.has_totals = bool(events["allocated"].count()) and not self._has_census
        # What the allocator holds beyond the blocks: mostly what is older than the recording.
        self.untracked = np.zeros(self.end + 1, np.int64)
        if self.has_totals:
            self.untracked = _at_moments(events["allocated"] - pl.Series(tracked[1:]))
        self.levels = tracked + self.untracked
        self.peak_moment = int(self.levels.argmax())
        self.peak = int(self.levels[self.peak_moment])

    @cached_property
    def reserved(self) -> Ints | None:
        return _at_moments(self.events["reserved"]) if self.events["reserved"].max() else None

    @cached_property
    def placed(self) -> pl.DataFrame:
        """The blocks with the columns of PLACE, and the phase and node in which each was freed."""
        blocks = self.blocks
        freeing = blocks.select(pl.when(pl.col("died") <= self.end).then(pl.col("died") - 1)).to_series()
        return blocks.with_columns(
            *(self.events[name].gather(blocks["row"]) for name in PLACE),
            **{f"freed_{name}": self.events[name].gather(freeing) for name in ("phase", "node")},
        )

    def sum_of(self, blocks: pl.DataFrame) -> Ints:
        """The bytes that those blocks hold at each moment."""
        changes = np.zeros(self.end + 2, np.int64)
        born, died, size = (blocks[name].to_numpy() for name in ("born", "died", "bytes"))
        np.add.at(changes, born, size)
        np.subtract.at(changes, np.maximum(born, died), size)
        return changes.cumsum()[:-1]

    def saving(self, without: pl.DataFrame, instead: pl.DataFrame | None = None) -> int:
        """What comes off the peak in a replay with other blocks. The new peak can be at another moment."""
        levels = self.levels - self.sum_of(without)
        return self.peak - int((levels if instead is None else levels + self.sum_of(instead)).max())

    def _paired(self) -> pl.DataFrame:
        """A block lasts until the next event at its address, which is its free unless that went unrecorded."""
        events = self.events.select(
            "address",
            "bytes",
            row=pl.int_range(pl.len()),
            frees=_ACTION == "free",
            held=_ACTION == "held",
            counts=_ACTION.is_in(["alloc", "free", "held"]),
        ).filter("counts")
        address, row, frees, held = pl.col("address"), pl.col("row"), pl.col("frees"), pl.col("held")
        if self.is_paired_by_size:
            depth = (1 - 2 * frees.cast(pl.Int64)).cum_sum().over("bytes") + frees
            events = events.with_columns(
                address=pl.struct("bytes", depth.alias("depth")).hash().reinterpret(signed=True)
            )
        events = events[np.argsort(events["address"].fill_null(0).to_numpy(), kind="stable")]
        is_first = (address != address.shift()).fill_null(True)
        events = events.filter(is_first | ~held)
        next_row = pl.when(address == address.shift(-1)).then(row.shift(-1))
        # A census knows the size that was asked for, and the allocator the size that it gave.
        freed_size = pl.when(held & next_row.is_not_null() & frees.shift(-1)).then(pl.col("bytes").shift(-1))
        was_there = is_first & frees & (not self._has_census)
        blocks = events.select(
            "address",
            row=pl.when(~frees).then(row),
            born=pl.when(frees | held).then(0).otherwise(row + 1),
            died=pl.when(frees).then(row).otherwise(next_row.fill_null(self.end)) + 1,
            bytes=pl.col("bytes") if self._has_census else pl.coalesce(freed_size, "bytes"),
            is_block=~frees | was_there,
        )
        return blocks.filter("is_block").drop("is_block").sort("born", maintain_order=True)


def alive_at(moment: int) -> pl.Expr:
    return (pl.col("born") <= moment) & (pl.col("died") > moment)


def _at_moments(after_each_event: pl.Series) -> Ints:
    values = after_each_event.forward_fill().backward_fill().to_numpy()
    return np.concatenate([values[:1], values])
