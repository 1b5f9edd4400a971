"""Where the scope's wall time went, and why the devices were idle."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pyprof.analysis.process import File
from pyprof.analysis.rows import SPELL_NAME, TIME
from pyprof.analysis.schedule.idle import call_places
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Idle, Place, Split

HOST_WORK_KEPT = 20  # for each rank; more than a summary names, and few enough to send between workers


@dataclass
class WallTime(Measure["WallTime | None"]):
    """How the wall time divides. It is None without timestamps, and under a phase or module filter."""

    split: Split = field(default_factory=Split)
    idle: Idle = field(default_factory=Idle)
    syncs: Counter[tuple[str, Place]] = field(default_factory=Counter)  # the calls behind `idle.sync_ns`
    communication_ns: int = 0  # hidden or not; overlap counted once
    host_work: Counter[str] = field(
        default_factory=Counter
    )  # what the host did in `idle.host_ns`, as far as known
    stalled_ns: int = 0  # the part of `idle.queued_ns` that is in long gaps

    @staticmethod
    def reduce(file: File) -> Iterator["WallTime"]:
        for gaps in filter(None, (rank.gaps for rank in file.ranks)):
            syncs = call_places(gaps.calls.filter(activity="sync"))
            named = (
                gaps.spells.group_by(SPELL_NAME)
                .agg(TIME)
                .drop_nulls()
                .sort("duration", "op", descending=True)
            )
            host_work = Counter(dict(named.head(HOST_WORK_KEPT).iter_rows()))
            yield WallTime(gaps.split, gaps.idle, syncs, gaps.communication_ns, host_work, gaps.stalled_ns)

    def finish(self, summary: Summary) -> "WallTime | None":
        return self if self.split.total_ns and not summary.run.untimed_files else None
