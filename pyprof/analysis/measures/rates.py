"""The FLOP/s that the scope achieved."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.process import File
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY, IS_PRICED, TIME
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import RATED_SHARE
from pyprof.analysis.units import share_of

# Generous for two sockets of the widest server CPUs: vector units for the wide types, and matrix units for the rest.
_FASTEST_CPU_TFLOPS = pl.when(pl.col("dtype").is_in(["float32", "float64"])).then(100).otherwise(1000)


@dataclass(frozen=True)
class Rate:
    """One device's rate of FLOPs, beside the peak of the arithmetic that did most of them."""

    busy_flops: float
    wall_flops: float | None
    peak_flops: float | None
    peak_name: str | None  # such as `bfloat16 tensor-core`
    priced_share: float  # of compute time; the FLOPs of the rest are missing
    impossible_share: float  # of the FLOPs: those of CPU ops that can't have done them


@dataclass
class Rates(Measure[Rate | None]):
    flops: Counter[tuple[str, float]] = field(default_factory=Counter)  # by peak, 0 if unknown
    work_ns: int = 0
    compute_ns: int = 0  # without copies and communication
    priced_ns: int = 0  # of that
    impossible_flops: int = 0

    @staticmethod
    def reduce(file: File) -> Iterator["Rates"]:
        for rank in file.ranks:
            flops: Counter[tuple[str, float]] = Counter()
            timed = rank.scope.filter(
                (pl.col("duration") > 0) | (pl.col("kind") == "cpu")
            )  # others lost their times
            sums = timed.group_by("dtype", "tc", "peak_flops").agg(pl.col("flops").cast(pl.Int128).sum())
            for dtype, tensor_cores, peak, total in sums.collect().iter_rows():
                units = "tensor-core" if tensor_cores == "1" else ""
                flops[f"{dtype or ''} {units}".strip(), peak or 0.0] += total
            computing = rank.scope.filter(~IS_COPY & ~IS_COMMUNICATION)
            times = computing.select(TIME, priced=(pl.col("duration") * IS_PRICED).sum())
            compute_ns, priced_ns = times.collect().row(0)
            too_fast = rank.scope.filter(pl.col("kind") == "cpu", pl.col("tflops") > _FASTEST_CPU_TFLOPS)
            impossible = too_fast.select(pl.col("flops").cast(pl.Int128).sum()).collect().item()
            yield Rates(+flops, rank.scope_work_ns, compute_ns, priced_ns, impossible)

    def finish(self, summary: Summary) -> Rate | None:
        flops, wall = self.flops.total(), summary[WallTime]
        busy = wall.split.busy_ns if wall else self.work_ns
        priced = share_of(self.priced_ns, self.compute_ns)
        if not flops or not busy or priced < RATED_SHARE:
            return None
        name, peak = max(sorted(self.flops), key=self.flops.__getitem__)
        impossible = self.impossible_flops / flops
        overall = flops / wall.split.total_ns * 1e9 if wall else None
        return Rate(flops / busy * 1e9, overall, peak or None, name if peak else None, priced, impossible)
