"""The other ranks wait in their collectives for a late one."""

import statistics
from collections.abc import Callable

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Finding
from pyprof.analysis.measures.ranks import Rank, Ranks
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Split
from pyprof.analysis.units import duration
from pyprof.fixes.ranks.common import LEAST_SHARE, Waiter, circles_of

PEER_MARGIN = 0.2  # a rank this close to the latest one, on the way to the median, is late too
NAMED_RANKS = 4  # more would not fit the title


def straggling(ranks: list[Rank]) -> Finding | None:
    """The worst case among the sets of ranks that wait for each other."""
    findings = filter(None, map(_straggler_among, circles_of(ranks)))
    return max(findings, key=lambda each: each.saving_ns, default=None)


def _straggler_among(known: list[Waiter]) -> Finding | None:
    """The rank that waits least in collectives is the one that the others wait for."""
    by_step = all(rank.steps for rank, _, _ in known)

    def each(rank: Rank, ns: int) -> float:
        return ns / rank.steps if by_step else ns

    def show(ns: float) -> str:
        return f"{duration(ns)} a step" if by_step else duration(ns)

    known.sort(key=lambda entry: each(entry[0], entry[1]))
    waits = [each(rank, waiting) for rank, waiting, _ in known]
    least, usual = waits[0], statistics.median_high(waits)
    # Waiting that compute hides costs nothing.
    exposed = statistics.median_high(each(rank, split.communication_ns) for rank, _, split in known)
    # Every rank's step gets shorter, the late ones' too.
    periods = sum(rank.steps if by_step else 1 for rank, _, _ in known)
    wall = sum(split.total_ns for _, _, split in known)
    shortest = min(each(rank, split.total_ns) for rank, _, split in known)
    concerns = min(int(usual * periods), wall)
    saving = min(int(min(usual - least, exposed, shortest) * periods), concerns)
    if not saving or saving < LEAST_SHARE * wall:
        return None

    late, paces = [], {}
    for (rank, _, split), wait in zip(known, waits, strict=True):
        if wait <= least + PEER_MARGIN * (usual - least):
            late.append(rank.name)
            own = each(rank, split.total_ns - split.communication_ns)
            paces[rank.key] = max(1 - (usual - wait) / own, 0.0) if own else 1.0
    names = ", ".join(late[:NAMED_RANKS]) + (
        f" and {len(late) - NAMED_RANKS:,} more" if len(late) > NAMED_RANKS else ""
    )
    latest, _, latest_split = known[0]

    def excess(part: Callable[[Split], int]) -> float:
        others = statistics.median(each(rank, part(split)) for rank, _, split in known[1:])
        return each(latest, part(latest_split)) - others

    computing, idling = (
        excess(lambda split: split.compute_ns + split.copy_ns),
        excess(lambda split: split.idle_ns),
    )
    if max(computing, idling) < (usual - least) / 2:
        cause = "Its own recorded work does not explain that."
        remedy = "Record more steps. If it is late in all, look at its logging and checkpoints."
    elif computing > idling:
        cause = f"It computes {show(computing)} longer than the others."
        remedy = (
            "Balance the work (sequence lengths, shards, experts); if that is equal, check its GPU's clocks."
        )
    else:
        cause = f"It is idle {show(idling)} longer than the others."
        remedy = (
            "Look at its host: data loading, logging, CPU affinity. Summarise its file alone to see which."
        )
    return Finding(
        title=f"The other ranks wait for {names}",
        evidence=f"In collectives the median rank waits {show(usual)}, and {latest.name} {duration(least)}. "
        f"{cause}",
        remedy=remedy,
        basis="The late ranks keep pace with the median one. Waiting that compute hides, or for a rank that "
        "began to record later, is not counted.",
        saving_ns=saving,
        concerns_ns=concerns,
        ranks=len(known),
        late_ranks=paces,
    )


def judge_job(summary: Summary, _: Finding | None) -> Finding | None:
    return straggling(summary[Ranks])


FIX = Fix("straggler", judge_job=judge_job)
