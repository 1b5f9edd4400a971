"""The allocator has reserved far more memory than it hands out, and the rest is gaps between its blocks."""

from pyprof.analysis.memory.findings.finding import Finding, MemoryFix, size
from pyprof.analysis.memory.usage import Usage
from pyprof.fixes.memory.reserve import BASIS, evidence_of, has_failed_for, unused_for


def detect(usage: Usage) -> Finding | None:
    if not (gaps := unused_for(usage, "gaps")):
        return None
    remedy = (
        "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, and pad sizes that vary to a few values."
    )
    if usage.capture.facts.expandable_segments:
        remedy = (
            "Segments are expandable already. Call `torch.cuda.empty_cache()` after a phase that needs more."
        )
    return Finding(
        gaps,
        "The allocator reserves far more than is in use",
        evidence_of(usage, "gaps", _what_it_is(usage, gaps)),
        remedy,
        f"At most this much, with a pool that has no gaps. {BASIS}",
        of="reserved",
    )


def _what_it_is(usage: Usage, gaps: int) -> str:
    reserved, pools = usage.ledger.reserved, usage.pools
    assert reserved is not None and pools is not None
    sentences = []
    if gaps < sum(pools.at_most):
        sentences.append(f"Of the rest, {size(gaps)} is gaps between blocks.")
    if reserved[0] >= reserved.max() and not has_failed_for(usage, "gaps"):
        sentences.append(
            "The pool did not grow in the recording, so it may only be left from an earlier peak."
        )
    work = usage.capture.work
    if not pools.are_known and (work["stream"].drop_nulls().n_unique() > 1 or work["replayed"].any()):
        sentences.append(
            "A trace can't tell gaps from the pools of other streams and of CUDA graphs; a snapshot from "
            "torch.cuda.memory._dump_snapshot can."
        )
    return " ".join(sentences)


FIX = MemoryFix("fragmentation", detect, needs_lifetimes=False)
