"""What the findings about unused memory share: when a cause is worth telling of, and the figures for it."""

from pyprof.analysis.memory.failures import CAUSES_IN_THE_POOL, last_failure
from pyprof.analysis.memory.findings.finding import size
from pyprof.analysis.memory.usage import Usage

LEAST_SHARE = 0.2  # of what is reserved; a healthy pool has some slack too
LEAST_PART = 0.25  # of the unused memory; a smaller cause is not worth a change
LEAST_BYTES = 64 << 20  # the pool grows by 20 MiB at a time, however well it is used
BASIS = "It comes off the reserved peak, not the allocated."


def unused_for(usage: Usage, cause: str) -> int:
    """The bytes of one field of `Unused`, or 0 if they are few and made no request fail."""
    if usage.pools is None or usage.ledger.reserved is None:
        return 0
    unused = usage.pools.at_most
    part: int = getattr(unused, cause)
    if has_failed_for(usage, cause):
        return part
    is_much = sum(unused) >= LEAST_SHARE * usage.ledger.reserved.max()
    return part if is_much and part >= max(LEAST_PART * sum(unused), LEAST_BYTES) else 0


def has_failed_for(usage: Usage, cause: str) -> bool:
    failure = last_failure(usage)
    return failure is not None and failure.cause == CAUSES_IN_THE_POOL[cause]


def evidence_of(usage: Usage, cause: str, what_it_is: str = "") -> str:
    assert usage.ledger.reserved is not None
    reserved, peak = size(int(usage.ledger.reserved.max())), size(usage.ledger.peak)
    sentences = [f"It reserved {reserved}, and no more than {peak} was ever in use.", what_it_is]
    if has_failed_for(usage, cause):
        sentences.append("A request failed that this memory would have had room for.")
    return " ".join(filter(None, sentences))
