"""Which limits a diff exceeds, and which it can't check. A gate must not pass on those."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from pyprof.analysis.comparison import doubts
from pyprof.analysis.comparison.diff import Diff, Side
from pyprof.analysis.findings.blind_spots import NOTABLE_SHARE
from pyprof.analysis.measures.completeness import Completeness
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.units import amount, number, percent
from pyprof.model.errors import UsageError
from pyprof.model.tables import COPY_KINDS

LEAST_PRICED_SHARE = 0.5  # of the time; with less, the counts say little about the run
NEGLIGIBLE_SHARE = 0.01  # of the time; even a limit of 0 lets so little unpriced work come and go
_ROUNDING = 1e-9  # keeps a change of exactly the limit from failing through floating-point error


@dataclass(frozen=True)
class Limits:
    """How much each figure may grow, in percent. None means that there is no limit."""

    time: float | None = None
    memory: float | None = None
    flops: float | None = None
    bytes: float | None = None
    kernels: float | None = None
    new_finding: bool = False

    def __post_init__(self) -> None:
        for what, limit in asdict(self).items():
            if limit is not None and not 0 <= limit < math.inf:  # nothing exceeds NaN
                raise UsageError(f"the limit on {what} must be a percentage, such as 5, and not {limit}")


@dataclass
class Check:
    what: str  # a field of `Limits`
    exceeded: bool = False
    unchecked: list[str] = field(default_factory=list)  # why not, or why only in part
    text: str = ""  # of an exceeded count or a finding; time and memory have words of their own


def checks(diff: Diff, limits: Limits) -> list[Check]:
    """Checks each limit by itself, so that one which can't be checked hides no other's regression."""
    made = []
    if (limit := memory_limit(diff, limits)) is not None:
        made.append(_memory(diff, limit))
    if limits.time is not None and not (limits.memory is None and _are_snapshots(diff)):
        made.append(_time(diff, limits.time))
    for what in ("flops", "bytes", "kernels"):
        if (limit := getattr(limits, what)) is not None:
            made.append(_count(diff, what, limit))
    if limits.new_finding:
        made.append(_findings(diff))
    # What is missing could hide a regression, and one that shows in the rest is still worth telling.
    missing = [*diff.idle_filters, *doubts.about_ranks(diff.old.summary, diff.new.summary)]
    for check in made:
        check.unchecked = list(dict.fromkeys(check.unchecked or missing))
    return made


def memory_limit(diff: Diff, limits: Limits) -> float | None:
    """The limit on memory. Snapshots have no times, so for them the limit on time applies to memory."""
    return limits.time if limits.memory is None and _are_snapshots(diff) else limits.memory


def counts(side: Side) -> dict[str, float | None]:
    """The counts for one step of one rank. Unlike times, they have no noise."""
    total, kinds = side.summary[Groups].total, side.summary.run.kinds
    is_priced = total.priced_ns >= LEAST_PRICED_SHARE * total.time_ns
    costs = {"flops": total.known_flops, "bytes": total.known_bytes}
    kernels = sum(count for kind, count in kinds.items() if kind not in COPY_KINDS)
    return {name: cost / side.divisor if is_priced else None for name, cost in costs.items()} | {
        "kernels": kernels / side.divisor
    }


def _are_snapshots(diff: Diff) -> bool:
    return diff.old.summary.formats == diff.new.summary.formats == ["snapshot"]


def _memory(diff: Diff, limit: float) -> Check:
    if not diff.memory:
        cause = (
            "it needs allocations in both runs, on the same kind of device; record with `pyprof run --memory`"
        )
        return Check("memory", unchecked=diff.idle_filters or [cause])
    # A peak that is too low in the new run, and over the limit even so, is a regression.
    exceeded = not diff.memory.doubts and diff.memory.exceeds(limit)
    unchecked = [*diff.memory.doubts, *diff.memory.may_be_higher]
    if not (unchecked or exceeded) and diff.only_one_has_steps:  # the other may have ended before its peak
        unchecked = list(_unlike_periods(diff))
    return Check("memory", exceeded, unchecked)


def _time(diff: Diff, limit: float) -> Check:
    causes = diff.doubts or list(_unlike_clocks(diff, limit))
    return Check("time", not causes and diff.exceeds(limit), causes)


def _count(diff: Diff, what: str, limit: float) -> Check:
    if causes := diff.doubts or [*_unlike_work(diff), *(_unlike_copies(diff) if what == "bytes" else ())]:
        return Check(what, unchecked=causes)
    old, new = counts(diff.old)[what], counts(diff.new)[what]
    if old is None or new is None:
        return Check(what, unchecked=["it needs most of the time priced in both runs"])
    exceeded = new > old * (1 + limit / 100 + _ROUNDING)
    # What the old run's count lacks can fake a regression, and what the new one's lacks can hide one.
    name, side, other = ("old", diff.old, diff.new) if exceeded else ("new", diff.new, diff.old)
    if what == "kernels":
        if side.summary.run.kinds["graph"]:
            cause = f"the {name} run's graphs were traced whole; record with nsys's --cuda-graph-trace=node"
            return Check(what, unchecked=[cause])
    elif hidden := doubts.new_unpriced(other.summary, side.summary):
        margin = 1 - old * (1 + limit / 100) / new if exceeded else limit / 100
        if hidden.share > max(margin, NEGLIGIBLE_SHARE):
            return Check(what, unchecked=[_unpriced_text(name, hidden)])
    before, after = (number(count) if what == "kernels" else amount(count) for count in (old, new))
    growth = f", {percent(new / old - 1)} more" if old else ""
    return Check(
        what, exceeded, text=f"{what} went from {before} to {after}{growth}; the limit is {limit:g}%"
    )


def _findings(diff: Diff) -> Check:
    if causes := diff.doubts or [*_unlike_work(diff), *_unlike_copies(diff)]:
        return Check("new_finding", unchecked=causes)
    if diff.findings_new:
        return Check("new_finding", True, text=f"the new run has {', '.join(diff.findings_new)}")
    old, new = diff.old.summary, diff.new.summary
    if (hidden := doubts.new_unpriced(old, new)) and hidden.share >= NOTABLE_SHARE:
        causes = [_unpriced_text("new", hidden)]
    elif old[WallTime] and not new[WallTime]:
        causes = ["only the old run has timestamps, which the findings about idle time need"]
    elif old[Groups].total.rated_ns and not new[Groups].total.rated_ns:
        causes = ["only the old run's device has known peaks, which some findings need; pass --device"]
    return Check("new_finding", unchecked=causes)


def _unpriced_text(name: str, hidden: doubts.NewUnpriced) -> str:
    return (
        f"{percent(hidden.share)} of the {name} run's time is unpriced work that the other lacks, such as "
        f"{hidden.costliest:.80}; `pyprof summary` says how to price it"
    )


def _unlike_periods(diff: Diff) -> Iterator[str]:
    if diff.only_one_has_steps:
        yield f"only the {diff.only_one_has_steps} run has whole steps, so the other may have ended early"


def _unlike_work(diff: Diff) -> Iterator[str]:
    yield from _unlike_periods(diff)
    yield from doubts.about_steps(diff.old.summary, diff.new.summary)


def _unlike_copies(diff: Diff) -> Iterator[str]:
    for side, other in ((diff.old.summary, diff.new.summary), (diff.new.summary, diff.old.summary)):
        if side[Completeness].copies_left_out and any(other.run.kinds[kind] for kind in COPY_KINDS):
            yield f"{side.run.files[0]}: was written without --copies, and the other run has them"


def _unlike_clocks(diff: Diff, limit: float) -> Iterator[str]:
    old, new = diff.old.summary, diff.new.summary
    if not (diff.old.timing.mean_ns and diff.new.timing.mean_ns):
        yield "a run's recorded time is 0"
    if diff.measure == "benchmark":
        if len({timing.source for side in (old, new) if (timing := side[Steps].benchmark)}) > 1:
            yield "one benchmark was timed by CUDA events, and the other by the wall clock"
        return
    yield from _unlike_work(diff)
    if diff.measure == "true steps":  # no recorder slowed them
        return
    if diff.measure == "work":
        yield from _unlike_copies(diff)
        return
    # A recorder slows only the host, so it can't matter by more than the device waited.
    idle = max((side.parts["idle_ns"] or 0) / (side.timing.mean_ns or 1) for side in (diff.old, diff.new))
    if idle > max(limit / 100, NEGLIGIBLE_SHARE):
        if old.formats != new.formats:
            yield "the collectors differ, and so does the time that they add on the host"
        elif bool(old[Completeness].marked_ranks) != bool(new[Completeness].marked_ranks):
            yield "only one run was timed under markers, which slow the host"
