"""What limits the step: the device's own work, or something that it waits for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import polars as pl

from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.process import File
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY, TIME
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import RATED_SHARE

# Waiting is pure loss, while work can only be made somewhat faster. So this much waiting comes before more work.
LIMITING_SHARE = 1 / 3
_LENGTHENED_BY_RECORDING = ("launch_ns", "host_ns")


class Part(NamedTuple):
    name: str  # compute, communication, copies or idle
    share: float


class Limits(NamedTuple):
    parts: list[Part]  # of the wall time, with the one that limits it first
    idle_cause: str  # the field of `Idle` that is largest
    idle_cause_share: float  # of the idle time
    of_true_step: bool  # the idle time that the recording added is left out
    bound: str | None  # the side of the roofline that most of the compute time is on
    op: str | None  # the costliest
    op_eff: float | None  # its ideal time over its measured time


@dataclass
class Limit(Measure[Limits | None]):
    """The result is None where the wall time is unknown."""

    by_op: Counter[str | None] = field(default_factory=Counter)
    by_bound: Counter[str | None] = field(default_factory=Counter)
    rated: Counter[str | None] = field(default_factory=Counter)  # by op: the time that has an ideal one
    ideal: Counter[str | None] = field(default_factory=Counter)

    @staticmethod
    def reduce(file: File) -> Iterator["Limit"]:
        for rank in file.ranks:
            part, computing = Limit(), rank.scope.filter(~IS_COPY & ~IS_COMMUNICATION)
            name = pl.coalesce("op", "short_name", "kernel")
            ideal = pl.col("ideal_ns").round().cast(pl.Int128, strict=False).sum()
            rated = pl.col("duration").filter(pl.col("ideal_ns").is_not_null()).sum().alias("rated")
            sums = computing.group_by(name, "bound").agg(TIME, rated, ideal).collect()
            for op, bound, ns, rated_ns, ideal_ns in sums.iter_rows():
                part.by_op[op] += ns
                part.by_bound[bound] += ns
                part.rated[op] += rated_ns
                part.ideal[op] += ideal_ns
            yield part

    def finish(self, summary: Summary) -> Limits | None:
        if not (wall := summary[WallTime]):
            return None
        split, idle = wall.split, asdict(wall.idle)
        overhead = left = _overhead_ns(summary)
        for cause in _LENGTHENED_BY_RECORDING:
            taken = min(left, idle[cause])
            idle[cause], left = idle[cause] - taken, left - taken
        idle_ns, cause = sum(idle.values()), max(idle, key=idle.__getitem__)
        if not (whole := split.busy_ns + idle_ns):
            return None
        times = {
            "compute": split.compute_ns,
            "communication": split.communication_ns,
            "copies": split.copy_ns,
            "idle": idle_ns,
        }
        parts = sorted(
            (Part(name, ns / whole) for name, ns in times.items()),
            key=lambda part: (part.name == "compute" or part.share < LIMITING_SHARE, -part.share),
        )
        work = self.by_op.total() or 1
        bound = next(
            (side for side in ("compute", "memory") if self.by_bound[side] > RATED_SHARE * work), None
        )
        op = max(sorted(filter(None, self.by_op)), key=self.by_op.__getitem__, default=None)
        eff = self.ideal[op] / self.rated[op] if self.rated[op] > RATED_SHARE * self.by_op[op] else None
        return Limits(parts, cause, idle[cause] / (idle_ns or 1), overhead > left, bound, op, eff)


def _overhead_ns(summary: Summary) -> int:
    """What the recording added to the scope's steps, if steps were also timed without it."""
    steps = summary[Steps]
    if not (steps.timing and steps.unrecorded) or steps.kinds:
        return 0
    return max(round((steps.timing.mean_ns - steps.unrecorded.median_ns) * summary.scope_steps), 0)
