"""What the catalogue says of a fix that saves memory, and the finding that it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from pyprof.analysis.memory.ledger import alive_at
from pyprof.analysis.memory.usage import Usage, place_of
from pyprof.analysis.totals import NOWHERE, Place
from pyprof.analysis.units import amount

LEAST_SHARE = 0.05  # of the peak; a smaller saving is not worth a change
LEAST_BYTES = 64 << 10  # however small the peak, less than this is not worth a change either
BORN, DIED, BYTES, KIND, PHASE = map(pl.col, ("born", "died", "bytes", "kind", "phase"))


@dataclass(frozen=True)
class Finding:
    saving_bytes: int
    title: str
    evidence: str
    remedy: str
    basis: str
    place: Place = NOWHERE
    cost_ns: int | None = None  # what the remedy adds to each forward and backward pass
    of: str = "allocated"  # or reserved: the peak that it lowers
    id: str = ""  # that of its fix


@dataclass(frozen=True)
class MemoryFix:
    """One kind of wasted memory."""

    id: str
    detect: Callable[[Usage], Finding | None]
    needs_lifetimes: bool = True  # it must know which allocation each free belongs to
    comes_first: bool = False  # it matters more than any saving
    patches: tuple[str, ...] = ()  # those that apply its remedy to a running script, the likeliest first


def findings_in(usage: Usage, catalogue: Sequence[object]) -> list[Finding]:
    """What the catalogue's fixes find in one device's memory, with the largest saving first."""
    fixes = [fix for fix in catalogue if isinstance(fix, MemoryFix)]
    if usage.ledger.is_paired_by_size:
        fixes = [fix for fix in fixes if not fix.needs_lifetimes]
    found = [replace(finding, id=fix.id) for fix in fixes if (finding := fix.detect(usage))]
    first = {fix.id for fix in fixes if fix.comes_first}
    return sorted(found, key=lambda each: (each.id not in first, each.of, -each.saving_bytes))


def is_worthwhile(saving: int, peak: int) -> bool:
    return saving >= max(LEAST_SHARE * peak, LEAST_BYTES)


def size(count: float) -> str:
    return amount(count, "B")


def size_at_peak(usage: Usage, blocks: pl.DataFrame) -> str:
    return size(int(blocks.filter(alive_at(usage.ledger.peak_moment))["bytes"].sum()))


def main_place(blocks: pl.DataFrame) -> Place:
    """The line that made most of their bytes, with its module if that is always the same."""
    placed = blocks.filter(pl.col("line").is_not_null() | pl.col("line").is_null().all())
    lines = placed.group_by("line", "line_is_def", maintain_order=True).agg(
        BYTES.sum(), path=pl.when(pl.col("path").n_unique() == 1).then(pl.col("path").first())
    )
    return place_of(lines.row(lines["bytes"].arg_max() or 0, named=True)) if len(lines) else NOWHERE
