"""Why a comparison of two runs could mislead. Each function gives its causes as clauses, and none if it is sound."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pyprof.analysis.measures.completeness import Completeness, filter_values
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.measures.runs import Runs
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted, percent, share_of
from pyprof.model.facts import NOTABLE_LOSS

ALIKE_MIXES = 0.1  # with a kind's share of the steps further apart, a mean step is another thing on each side
SHARE_NOISE = 0.05  # by which the same work's share of the time varies from run to run


class NewUnpriced(NamedTuple):
    share: float  # of the run's time
    costliest: str


def _named(old: Summary, new: Summary) -> tuple[tuple[str, Summary], ...]:
    return ("old", old), ("new", new)


def about_recordings(old: Summary, new: Summary) -> Iterator[str]:
    """Reasons why no figure of the two recordings can be compared."""
    for _, side in _named(old, new):
        yield from side.run.failures
        yield from side[Completeness].losses


def about_work(old: Summary, new: Summary) -> Iterator[str]:
    """Reasons why their times, counts and findings cannot be compared."""
    for name, side in _named(old, new):
        state = side[Completeness]
        yield from state.without_work
        if not (side.has_work or state.without_work):
            yield f"nothing in the {name} run matches {side.request.selection}"
        lost = share_of(state.lost_launches, state.launches)
        if lost > NOTABLE_LOSS and (state.partial_steps or not side.per_step):
            yield f"the {name} run lacks {percent(lost)} of the kernels that it launched"
    if bool(old[Completeness].partial_steps) != bool(new[Completeness].partial_steps):
        yield "the chosen steps are whole in only one run"


def about_filters(old: Summary, new: Summary) -> Iterator[str]:
    """Names each filter value that matches nothing, since the work that it was meant for goes unchecked."""
    values = filter_values(old.request.selection)
    was, now = old[Completeness].matched, new[Completeness].matched
    gone = [value for value in values if was[value] and not now[value]]
    come = [value for value in values if now[value] and not was[value]]
    for value in values:
        if not (was[value] or now[value]):
            yield f"nothing in either run matches {value}"
    for name, lacking, others in (("new", gone, come), ("old", come, gone)):
        for value in lacking:
            # An op or module can be named beside the one that replaced it.
            if not any((value.ops and other.ops) or (value.modules and other.modules) for other in others):
                yield f"nothing in the {name} run matches {value}"


def about_steps(old: Summary, new: Summary) -> Iterator[str]:
    """Reasons why a step, or the work in it, is not the same thing in both runs."""
    if old.on_cpu != new.on_cpu:
        yield f"the {'old' if old.on_cpu else 'new'} run has no GPU work, and the other has"
    is_unsure = old[Completeness].unsure_of_steps or new[Completeness].unsure_of_steps
    if is_unsure and len(old[Steps].each) != len(new[Steps].each):
        yield "the runs repeat their kernels a different number of times, and those may be layers and not steps"
    mixes = [_mix(side) for side in (old, new)]
    if all(mixes) and max((mixes[0] - mixes[1]).values(), default=0) > ALIKE_MIXES:
        yield "the runs mix prefill and decode steps differently; choose one kind with --step"


def about_memory(old: Summary, new: Summary) -> Iterator[str]:
    """Reasons why the two peaks of memory are not comparable. Both runs must have allocations."""
    for name, side in _named(old, new):
        memory = side[Memory]
        for file in side[Completeness].without_allocations:
            yield f"{file}: holds no allocations"
        if memory and memory.peaks[0].device is None and side.has_work and not side.on_cpu:
            yield f"the {name} run's work is on a GPU, and only the host's allocations were recorded"
    if (old.formats == ["snapshot"]) != (new.formats == ["snapshot"]):
        yield "a snapshot has the requested sizes, and a trace the allocator's rounded ones"


def about_peak(side: Summary) -> Iterator[str]:
    """Why the program needs more memory than its recorded peak."""
    if not (memory := side[Memory]):
        return
    highest = memory.peaks[0]
    for peak in memory.peaks:
        if peak.at_least and (peak.device is None) == (highest.device is None):
            why = "has no history" if side.formats == ["snapshot"] else "shows only a part of the memory"
            yield f"{peak.file}: {why}, so its true peak may be higher"
    for peak, _ in memory.failures:
        yield f"{peak.file}: ran out of memory, so its peak is what it got and not what it needed"


def new_unpriced(before: Summary, after: Summary) -> NewUnpriced | None:
    """Unpriced work that is new since `before`, or has grown. What both runs have cannot hide a change."""
    was, now = before[Completeness].unpriced, after[Completeness].unpriced
    if not now:
        return None
    scale = _periods(after) / _periods(before)
    extra = {
        key: work.time_ns * max(1 - scale * (was[key].count if key in was else 0) / work.count, 0)
        for key, work in now.items()
    }
    shares = [
        share_of(sum(work.time_ns for work in unpriced.values()), side[Groups].total.time_ns)
        for unpriced, side in ((was, before), (now, after))
    ]
    # As many calls without recorded shapes can still do more, and only their time shows it.
    share = max(sum(extra.values()) / (after[Groups].total.time_ns or 1), shares[1] - shares[0] - SHARE_NOISE)
    name, _ = max(now, key=lambda key: (extra[key], now[key].time_ns))
    return NewUnpriced(share, name) if share > 0 else None


def _periods(side: Summary) -> int:
    return side.divisor if side.per_step else side.run.ranks or 1


def _mix(side: Summary) -> Counter[str | None]:
    kinds = side[Steps].named
    steps = sum(len(kind.numbers) for kind in kinds)
    return Counter({kind.name: len(kind.numbers) / steps for kind in kinds})


def about_ranks(old: Summary, new: Summary) -> Iterator[str]:
    """Reasons why the ranks are not comparable. The same part of a job is, and so are two whole jobs."""
    sizes, are_whole, numbers = [], [], []
    for name, side in _named(old, new):
        state = side[Completeness]
        numbered = {number: count for number, count in state.ranks.items() if number is not None}
        if len(set(numbered.values())) > 1:
            yield f"rank {min(numbered, key=numbered.__getitem__)} is missing from some of the {name} runs"
        size = len(numbered) or state.ranks.total() // (len(side[Runs]) or 1)
        sizes.append(size)
        are_whole.append(set(state.world_sizes) == {size})
        numbers.append(set(numbered))
    if not (old.has_work and new.has_work) or all(are_whole):
        return
    if sizes[0] != sizes[1]:
        yield f"the old run has {counted(sizes[0], 'rank')} and the new one {sizes[1]:,}, so some may be missing"
    elif sizes[0] > 1 and all(numbers) and numbers[0] != numbers[1]:
        yield f"only one run has rank {min(numbers[0] ^ numbers[1])}"
