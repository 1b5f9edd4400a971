"""A GPU sits in sends and receives, as a pipeline's stage does while the others compute."""

from dataclasses import replace

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Finding, Scope
from pyprof.analysis.measures.collective_matching import POINT_TO_POINT
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import percent, share_of
from pyprof.fixes.ranks.common import HAS_OP, LEAST_SHARE, exposed_ns, point_to_point


def detect(scope: Scope) -> Finding | None:
    if not (scope.gaps and scope.gaps.split.communication_ns):
        return None
    messages, wall = HAS_OP & point_to_point(scope), scope.gaps.split.total_ns
    concerns = exposed_ns(scope, messages)
    if not concerns or concerns < LEAST_SHARE * wall:
        return None
    more_at_once = (
        "use more micro-batches, or an interleaved schedule"
        if scope.trains
        else "keep more batches in flight"
    )
    return Finding(
        title="A stage waits in sends and receives",
        evidence=f"They run with no compute beside them for {scope.time(concerns)}, "
        f"{percent(share_of(concerns, wall))} of the time. Each lasts until its partner is ready.",
        remedy=f"In a pipeline, {more_at_once}, and give the stages equal work. Elsewhere, start the transfer "
        "earlier (isend, irecv) and compute meanwhile.",
        basis="None: no new schedule is assumed.",
        doubt="It depends on the schedule that you choose. Record the new one, and compare with `pyprof diff`.",
        saving_ns=0,
        concerns_ns=concerns,
        where=scope.place(messages),
    )


def judge_job(summary: Summary, bubble: Finding | None) -> Finding | None:
    """With both partners' traces, the waiting can be told from the transfer."""
    kinds = [each for each in summary[Collectives].kinds if each.name in POINT_TO_POINT]
    if not (bubble and kinds) or any(each.waiting_ns is None for each in kinds):
        return bubble
    share = share_of(sum(each.waiting_ns or 0 for each in kinds), sum(each.time_ns for each in kinds))
    return replace(bubble, evidence=f"{bubble.evidence} Of their time, {percent(share)} is that waiting.")


FIX = Fix("pipeline-bubble", detect, judge_job)
