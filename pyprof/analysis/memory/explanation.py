"""All that is said of one device's peak. It is small, so that it can travel between workers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyprof.analysis.memory.findings.finding import Finding, findings_in
from pyprof.analysis.memory.groups import Group, groups_at, untracked_at
from pyprof.analysis.memory.history import Sample, history
from pyprof.analysis.memory.usage import Moment, Usage
from pyprof.analysis.request import MemoryRequest
from pyprof.analysis.units import amount

UNRECORDED_SHARE = 0.01  # of the peak; a smaller difference would not change the answer


class Explanation(NamedTuple):
    at: Moment
    reserved_bytes: int | None  # at the peak of what is allocated
    kinds_are_exact: bool
    groups: dict[str, list[Group]]
    findings: list[Finding]
    cautions: list[str]
    history: list[Sample]


def explain(usage: Usage, request: MemoryRequest, catalogue: Sequence[object]) -> Explanation:
    ledger = usage.ledger
    moment = ledger.peak_moment
    return Explanation(
        usage.moment(moment),
        None if ledger.reserved is None else int(ledger.reserved[moment]),
        ledger.is_tagged,
        {key: groups_at(usage, moment, key) for key in dict.fromkeys((*request.keys, "kind"))},
        findings_in(usage, catalogue),
        list(_cautions(usage)),
        history(usage) if request.history else [],
    )


def _cautions(usage: Usage) -> Iterator[str]:
    ledger, is_snapshot = usage.ledger, usage.capture.format == "snapshot"
    for loss in usage.capture.warnings.losses()[:1]:
        yield f"We can't tell the true peak, because {loss}."
    if is_snapshot and usage.lacks_its_past:
        yield (
            "The snapshot has no history, so this is the moment when it was taken, and the peak may have been "
            "higher. Call torch.cuda.memory._record_memory_history() first."
        )
    elif not ledger.peak_moment:
        yield "Memory was highest when the recording began, so the true peak may be earlier."
    if usage.lacks_its_past and not is_snapshot:
        yield (
            "The trace lacks the allocator's own sums, so what was allocated before it and never freed is "
            "missing: the true peak is higher."
        )
    elif usage.device is None and not ledger.is_tagged:
        earlier = int(ledger.untracked[0])
        caution = "On the host, torch counts only what was allocated while it profiled."
        if earlier > 0:
            caution += (
                f" Earlier profiles saw {amount(earlier, 'B')} of this, and it may have been freed since."
            )
        yield caution
    if usage.capture.work["device"].count() and not usage.capture.allocations["device"].count():
        yield "The work ran on a GPU, but none of that GPU's allocations were recorded."
    if ledger.is_paired_by_size:
        yield "It has no addresses, so frees were paired by size, and the groups are a guess."
    if abs(unrecorded := untracked_at(ledger, ledger.peak_moment)[1]) > UNRECORDED_SHARE * ledger.peak:
        yield (
            f"The allocator's sum is {amount(abs(unrecorded), 'B')} {'above' if unrecorded > 0 else 'below'} "
            "what the events add up to: those of some thread were not recorded."
        )
