"""Now one rank is late and now another, so all of them wait and none stands out in the sums."""

import statistics

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Finding
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import duration, percent, share_of
from pyprof.fixes.ranks.common import LEAST_SHARE, Waiter, circles_of


def _among(circle: list[Waiter]) -> Finding | None:
    """A steady straggler never waits. Here even the rank that waits least does, with no compute beside it."""
    rank, waiting, split = min(circle, key=lambda waiter: share_of(waiter[1], waiter[2].total_ns))
    share = share_of(min(waiting, split.communication_ns), split.total_ns)
    if share < LEAST_SHARE:
        return None
    time = f"{duration(waiting / rank.steps)} a step" if rank.steps else duration(waiting)
    usual = statistics.median(share_of(waiting, split.total_ns) for _, waiting, split in circle)
    concerns = int(share * sum(split.total_ns for _, _, split in circle))
    return Finding(
        title="The ranks are late by turns",
        evidence=f"The median rank waits in collectives for {percent(usual)} of the time. Even {rank.name}, "
        f"which waits least, waits {time}, so no one rank is to blame.",
        remedy="Give the ranks equal work in each step (batch by length, balance the experts), and make them "
        "pause together: gc.disable() with gc.collect() every so many steps, and logging in the same steps.",
        basis="No rank waits for another's slow moments, and the job goes at the slowest rank's own pace.",
        saving_ns=concerns,
        concerns_ns=concerns,
        ranks=len(circle),
        late_ranks={rank.key: 1 - share for rank, _, _ in circle},
        by_turns=True,
    )


def judge_job(summary: Summary, _: Finding | None) -> Finding | None:
    findings = filter(None, map(_among, circles_of(summary[Ranks])))
    return max(findings, key=lambda each: each.saving_ns, default=None)


FIX = Fix("late-by-turns", judge_job=judge_job)
