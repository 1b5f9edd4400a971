"""Collectives run with no compute beside them."""

from dataclasses import replace

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.rows import IS_COMMUNICATION
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import percent, share_of
from pyprof.fixes.ranks.common import HAS_OP, LEAST_SHARE, exposed_ns, point_to_point

_FIRST = "Rule out a straggler, which a summary of all ranks shows. "
_IN_TRAINING = (
    "Overlap (async_op=True, DDP's bucket_cap_mb, FSDP prefetch) or send less (no_sync() when accumulating, "
    "narrower types)."
)
_IN_INFERENCE = (
    "Split the model over fewer GPUs and run more copies of it, keep each copy within one fast link such as "
    "NVLink, or turn on the engine's fused or overlapped all-reduce."
)
_UNCLEAR = (
    "NCCL's SendRecv kernel runs an all-to-all, or waits for another stage of a pipeline, which no faster link "
    "would shorten. Record the ops, with torch.profiler or `pyprof run`, to tell which."
)


def detect(scope: Scope) -> Finding | None:
    if not (scope.gaps and scope.gaps.split.communication_ns):
        return None
    # A send or receive mostly waits for its partner, and no faster link would shorten that.
    split, messages = scope.gaps.split, point_to_point(scope)
    collectives = IS_COMMUNICATION & ~(HAS_OP & messages)
    is_unclear = scope.mostly(~HAS_OP & messages, among=collectives)
    exposed = exposed_ns(scope, collectives)
    hideable = min(exposed, split.compute_ns)
    if not hideable or hideable < LEAST_SHARE * split.total_ns:
        return None
    return Finding(
        title="Communication is not hidden behind compute",
        evidence=f"Collectives run with no compute beside them for {scope.time(exposed)}, "
        f"{percent(share_of(exposed, split.total_ns))} of the time. That includes any waiting for other ranks.",
        remedy=_FIRST + (_IN_TRAINING if scope.trains else _IN_INFERENCE),
        patches=None if scope.trains else (),
        basis="Transfers take half as long.",
        doubt=_UNCLEAR if is_unclear else "",
        effect=Effect(collectives if is_unclear else collectives & ~messages, keep=0.5),
        saving_ns=exposed // 2,
        concerns_ns=exposed,
        where=scope.place(collectives),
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
        remedy=exposed.remedy.removeprefix(_FIRST),
        basis=basis,
        saving_ns=min(exposed.saving_ns, concerns // 2),
        concerns_ns=concerns,
    )


FIX = Fix("exposed-communication", detect, judge_job, patches=("no-unused-search", "bucket-view"))
