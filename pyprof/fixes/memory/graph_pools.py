"""Captured graphs keep private pools, whose memory looks free and serves nothing else."""

from pyprof.analysis.memory.findings.finding import Finding, MemoryFix, size
from pyprof.analysis.memory.usage import Usage
from pyprof.analysis.units import counted
from pyprof.fixes.memory.reserve import BASIS, evidence_of, unused_for


def detect(usage: Usage) -> Finding | None:
    if not (unused := unused_for(usage, "private")):
        return None
    pools = usage.ledger.events["pool"].drop_nulls().n_unique()
    remedy = "Capture at a smaller batch size, or delete the graphs that are no longer replayed."
    if pools > 1:
        remedy = (
            "Let graphs that never run at once share a pool: pass one `torch.cuda.graph_pool_handle()` as `pool=` "
            "to each capture, the largest first. Or capture fewer shapes."
        )
    what_it_is = (
        f"Of the rest, {size(unused)} is in {counted(pools, 'private pool')}, of CUDA graphs or of a MemPool. "
        "A graph's intermediate results look free there, but each replay needs them."
    )
    return Finding(
        unused,
        "Private pools hold memory that nothing else can use",
        evidence_of(usage, "private", what_it_is),
        f"{remedy} Neither `empty_cache()` nor expandable segments give this memory back.",
        f"At most this much, with no private pool at all. {BASIS}",
        of="reserved",
    )


FIX = MemoryFix("graph-pools", detect)
