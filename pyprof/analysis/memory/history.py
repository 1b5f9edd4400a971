"""Memory over time by kind, at some chosen moments, with the largest things alive at each."""

from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.memory.groups import BEFORE, IS_UNPLACED, UNRECORDED, line_name, untracked_at
from pyprof.analysis.memory.ledger import Ints
from pyprof.analysis.memory.usage import Moment, Usage
from pyprof.model.tensor_marks import KINDS

SAMPLES = 1_000  # about one for each pixel of a chart
MOST_SITES = 12  # for each sample; this bounds the size of a report
_SITE = ("line", "line_is_def", "node", "phase", "op", "kind")


class Site(NamedTuple):
    line: str
    op: str
    kind: str


class Sample(NamedTuple):
    at: Moment
    position: float  # from 0 to 1
    kinds: list[int]  # bytes, in the order of KINDS
    reserved: int | None
    largest: list[tuple[Site, int, int]]  # with bytes and count
    until_ns: int | None  # when the next event ends this state; None after the last, or without times


def highest_moments(usage: Usage, count: int) -> tuple[Ints, list[float]]:
    """The highest moment in each stretch of time, and its position. Sampling these loses no peak."""
    ledger = usage.ledger
    times = ledger.events["start"].to_numpy()
    times = np.append(0, times - times[0])
    positions = times / max(times[-1], 1)
    bounds = np.unique(np.searchsorted(positions, np.arange(count) / count).clip(max=ledger.end))
    stretches = np.split(ledger.levels, bounds[1:])
    moments = bounds + [stretch.argmax() for stretch in stretches]
    # Before a quiet spell, the level that lasts is the last one.
    last = np.append(bounds[1:] - 1, ledger.end)
    lasting = last[np.append(np.diff(positions), 1)[last] > 2 / count]
    moments = np.union1d(moments, lasting)
    return moments, positions[moments].tolist()


def sums_at(moments: Ints, blocks: pl.DataFrame, numbers: Ints, weights: Ints | int) -> Ints:
    """Sums over the blocks that are alive, with a row for each moment and a column for each number."""
    changes = np.zeros((len(moments) + 1, int(numbers.max(initial=0)) + 1), np.int64)
    np.add.at(changes, (np.searchsorted(moments, blocks["born"].to_numpy()), numbers), weights)
    np.subtract.at(changes, (np.searchsorted(moments, blocks["died"].to_numpy()), numbers), weights)
    return changes.cumsum(axis=0)[:-1]


def kinds_at(usage: Usage, moments: Ints) -> Ints:
    blocks = usage.blocks
    numbers = blocks["kind"].cast(pl.Enum(KINDS)).to_physical().to_numpy()
    sums = sums_at(moments, blocks, numbers, blocks["bytes"].to_numpy())
    sums = np.pad(sums, [(0, 0), (0, len(KINDS) - sums.shape[1])])
    sums[:, KINDS.index("unknown")] += usage.ledger.untracked[moments]
    return sums


def history(usage: Usage) -> list[Sample]:
    ledger, blocks = usage.ledger, usage.blocks
    moments, positions = highest_moments(usage, SAMPLES)
    first, last = (np.searchsorted(moments, blocks[name].to_numpy()) for name in ("born", "died"))
    blocks = blocks.filter(first < last).with_columns(unplaced=IS_UNPLACED).sort(*_SITE, "unplaced")
    runs = blocks.select(pl.struct(*_SITE, "unplaced").rle_id()).to_series()
    sites = {Site(BEFORE, "", "unknown"): 0, Site(UNRECORDED, "", "unknown"): 1}
    named = [
        Site(BEFORE if unplaced else line_name(line, is_def, node, phase), op or "", kind)
        for line, is_def, node, phase, op, kind, unplaced in blocks.filter(runs.is_first_distinct())
        .select(*_SITE, "unplaced")
        .iter_rows()
    ]
    numbers = np.array([sites.setdefault(site, len(sites)) for site in named], np.int64)[runs.to_numpy()]
    sizes, counts = (
        np.pad(sums_at(moments, blocks, numbers, weights), [(0, 0), (0, 1)])
        for weights in (blocks["bytes"].to_numpy(), 1)
    )
    names, samples = list(sites), []
    for row, (moment, kinds) in enumerate(zip(moments.tolist(), kinds_at(usage, moments), strict=True)):
        sizes[row, :2] += untracked_at(ledger, moment)
        largest = [
            (names[site], int(sizes[row, site]), int(counts[row, site]))
            for site in np.argsort(-sizes[row], kind="stable")[:MOST_SITES]
            if sizes[row, site] > 0
        ]
        reserved = None if ledger.reserved is None else int(ledger.reserved[moment])
        until = usage.time_ns(moment + 1) if moment < ledger.end else None
        samples.append(Sample(usage.moment(moment), positions[row], kinds.tolist(), reserved, largest, until))
    return samples
