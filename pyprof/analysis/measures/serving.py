"""Prefill, decode and mixed steps: what a token takes, and the floor that the weights' and the cache's bytes set."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from pyprof.analysis.process import File, Process
from pyprof.analysis.rows import IS_COMMUNICATION, IS_PRICED, TIME
from pyprof.analysis.stored_bytes import STORED_COLUMNS, with_stored_bytes
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive

KINDS = ("prefill", "mixed", "decode")
MOST_UNPRICED = 0.2  # of the work; beyond that, too many of the bytes may be missing


class Served(NamedTuple):
    """One kind of step. Figures are means for one step on one device."""

    name: str
    requests: float | None  # None where only kernels show the steps
    tokens: float | None
    time_per_token_ns: float | None
    weight_bytes: float | None
    cache_bytes: float | None
    floor_ns: float | None
    unpriced_share: float


@dataclass
class _Sums(Additive):
    steps: int
    devices: int  # summed over the steps
    requests: int
    told_steps: int  # those whose tokens are known
    tokens: int
    told_ns: int
    weight_bytes: int
    cache_bytes: int
    unrated_bytes: int  # on a device without peaks
    floor_ns: float
    work_ns: int
    unpriced_ns: int

    def served(self, name: str) -> Served:
        unpriced = self.unpriced_ns / max(self.work_ns, 1)
        is_known = unpriced <= MOST_UNPRICED and self.weight_bytes > 0
        return Served(
            name,
            self.requests / self.steps if self.requests else None,
            self.tokens / self.told_steps if self.tokens else None,
            self.told_ns / self.tokens if self.tokens else None,
            self.weight_bytes / self.devices if is_known else None,
            self.cache_bytes / self.devices if is_known else None,
            self.floor_ns / self.devices if is_known and not self.unrated_bytes else None,
            unpriced,
        )


@dataclass
class Serving(Measure[dict[str, Served]]):
    by_kind: dict[str, _Sums] = field(default_factory=dict)

    @staticmethod
    def reduce(file: File) -> Iterator["Serving"]:
        return (Serving(dict(_sums(rank))) for rank in file.ranks if rank.counted["kind"].count())

    def finish(self, summary: Summary) -> dict[str, Served]:
        return {kind: self.by_kind[kind].served(kind) for kind in KINDS if kind in self.by_kind}


def _sums(rank: Process) -> Iterator[tuple[str, _Sums]]:
    columns = (*STORED_COLUMNS, "step", "duration", "flops", "peak_bytes")
    rows, stored = (
        with_stored_bytes(rank.rows.select(columns)),
        pl.col("weight_bytes") + pl.col("cache_bytes"),
    )
    for (kind,), steps in rank.counted.drop_nulls("kind").group_by("kind"):
        told = steps.drop_nulls("tokens")
        work = rows.filter(pl.col("step").is_in(steps["step"].implode())).select(
            pl.col("weight_bytes", "cache_bytes").sum(),
            unrated=stored.filter(pl.col("peak_bytes").is_null()).sum(),
            floor=(stored / pl.col("peak_bytes") * 1e9).sum(),
            work=TIME,
            unpriced=pl.col("duration").filter(~IS_PRICED & ~IS_COMMUNICATION).sum(),
        )
        counts = (len(steps), len(steps) * rank.devices, int(steps["requests"].sum()), len(told))
        yield str(kind), _Sums(*counts, int(told["tokens"].sum()), int(told["time"].sum()), *work.row(0))
