"""Freed blocks can't be used again yet, because another stream has not finished with them."""

from pyprof.analysis.memory.findings.finding import Finding, MemoryFix, main_place, size
from pyprof.analysis.memory.usage import Usage
from pyprof.fixes.memory.reserve import BASIS, evidence_of, unused_for


def detect(usage: Usage) -> Finding | None:
    if not (unused := unused_for(usage, "pending")):
        return None
    what_it_is = (
        f"Of the rest, {size(unused)} was freed and still pending: another stream had work queued on it, so the "
        "host, which runs ahead, had to take new memory."
    )
    return Finding(
        unused,
        "Freed blocks wait for another stream",
        evidence_of(usage, "pending", what_it_is),
        "In place of `Tensor.record_stream`, keep the tensor until its own stream has waited for the other "
        "(`wait_stream`). For collectives, set `TORCH_NCCL_AVOID_RECORD_STREAMS=1`; for FSDP, set "
        "`limit_all_gathers=True` or use `fully_shard`.",
        f"At most this much, with each block free as soon as it is let go. {BASIS}",
        main_place(usage.ledger.events.filter(action="defer")),
        of="reserved",
    )


FIX = MemoryFix("pending-frees", detect)
