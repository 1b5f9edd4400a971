"""The allocator has reserved far more memory than it hands out."""

from pyprof.analysis.memory.findings.finding import Finding, MemoryFix, size
from pyprof.analysis.memory.usage import Usage

LEAST_SHARE = 0.2  # of what is reserved; a healthy pool has some slack too
LEAST_BYTES = 64 << 20  # the pool grows by 20 MiB at a time, however well it is used


def detect(usage: Usage) -> Finding | None:
    ledger = usage.ledger
    if ledger.reserved is None:
        return None
    most = int(ledger.reserved.max())
    unused = most - ledger.peak
    failures = (ledger.events["action"] == "oom").arg_true().to_numpy()
    would_fit = (ledger.reserved - ledger.levels)[failures + 1] >= ledger.events["bytes"].to_numpy()[failures]
    if unused < max(LEAST_SHARE * most, LEAST_BYTES) and not (unused > 0 and would_fit.any()):
        return None
    evidence = f"It reserved {size(most)}, and no more than {size(ledger.peak)} was ever in use."
    if would_fit.any():
        evidence += " A request failed that was smaller than the unused part."
    elif ledger.reserved[0] >= most:
        evidence += " The pool did not grow in the recording, so it may only be left from an earlier peak."
    remedy = (
        "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, and pad sizes that vary to a few values."
    )
    if usage.capture.facts.expandable_segments:
        remedy = (
            "Segments are expandable already. Call `torch.cuda.empty_cache()` after a phase that needs more, "
            "and use fewer streams: each has a pool of its own."
        )
    return Finding(
        unused,
        "The allocator reserves far more than is in use",
        evidence,
        remedy,
        "At most this much, with a pool that has no gaps. It comes off the reserved peak, not the allocated.",
        of="reserved",
    )


FIX = MemoryFix("fragmentation", detect, needs_lifetimes=False)
