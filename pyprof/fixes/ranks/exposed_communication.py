"""Collectives run with no compute beside them."""

from dataclasses import replace

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.rows import IS_COMMUNICATION
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import percent, share_of

LEAST_SHARE = 0.05  # of the wall time; the last gradients of a step can never be hidden

_HIDING = (
    "overlap (async_op=True, DDP's bucket_cap_mb, FSDP prefetch) or send less (no_sync() when accumulating, "
    "narrower types)."
)


def detect(scope: Scope) -> Finding | None:
    if not scope.gaps:
        return None
    split = scope.gaps.split
    hideable = min(split.communication_ns, split.compute_ns)
    if not hideable or hideable < LEAST_SHARE * split.total_ns:
        return None
    return Finding(
        title="Communication is not hidden behind compute",
        evidence=f"Collectives run with no compute beside them for {scope.time(split.communication_ns)}, "
        f"{percent(share_of(split.communication_ns, split.total_ns))} of the time. That includes any waiting "
        "for other ranks.",
        remedy=f"Rule out a straggler, which a summary of all ranks shows. Then {_HIDING}",
        basis="Transfers take half as long.",
        effect=Effect(IS_COMMUNICATION, keep=0.5),
        saving_ns=split.communication_ns // 2,
        concerns_ns=split.communication_ns,
        where=scope.place(IS_COMMUNICATION),
    )


def judge_job(summary: Summary, exposed: Finding | None) -> Finding | None:
    """Once the ranks' collectives are matched, a straggler is a finding of its own, and late starts are known."""
    matched, run = summary[Collectives], summary.run
    if not (exposed and matched.waits):
        return exposed
    concerns = exposed.concerns_ns - matched.late_start_ns
    if concerns < LEAST_SHARE * (run.scope_ns * exposed.ranks // run.ranks):
        return None
    basis = exposed.basis
    if matched.late_start_ns > 0:
        basis += " Waiting for ranks that began to record later is not counted."
    return replace(
        exposed,
        remedy=_HIDING[0].upper() + _HIDING[1:],
        basis=basis,
        saving_ns=min(exposed.saving_ns, concerns // 2),
        concerns_ns=concerns,
    )


FIX = Fix("exposed-communication", detect, judge_job)
