"""Several streams each keep free memory that the others can't use."""

from pyprof.analysis.memory.findings.finding import Finding, MemoryFix, size
from pyprof.analysis.memory.usage import Usage
from pyprof.fixes.memory.reserve import BASIS, evidence_of, unused_for


def detect(usage: Usage) -> Finding | None:
    if not (usage.pools and (unused := unused_for(usage, "streams"))):
        return None
    what_it_is = (
        f"{usage.pools.streams:,} streams allocate, and a freed block serves only its own stream, so together they "
        f"keep {size(unused)} more than one pool would."
    )
    return Finding(
        unused,
        "Each stream keeps a pool of its own",
        evidence_of(usage, "streams", what_it_is),
        "Allocate the large tensors on one stream, and let the others only fill or read them; or make a few streams "
        "once and reuse them. Expandable segments don't help, since they belong to one stream too.",
        f"At most this much, with one pool for all streams. {BASIS}",
        of="reserved",
    )


FIX = MemoryFix("stream-pools", detect)
