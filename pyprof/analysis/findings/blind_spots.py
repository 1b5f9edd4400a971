"""The parts of a run that no fix could judge, and why. Having no finding there does not mean that all is well."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from pyprof.analysis.findings.measure import Advice
from pyprof.analysis.measures.collective_matching import POINT_TO_POINT
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import percent, share_of

NOTABLE_SHARE = 0.1  # a smaller part of the time could not hide a large saving

_WHY_IDLE = {
    "data_ns": "the recording may have slowed the loader by as much",
    "first_use_ns": "kernels were loaded, compiled or tuned for their first launch; record later steps",
    "sync_ns": "no single kind of blocking call explains it",
    "alloc_ns": "the driver was allocating, as it does until the caching allocator is warm",
    "launch_ns": "the gaps before launches are few, or no more than the recording may have caused",
    "host_ns": "the host was busy for long stretches with something else; the critical path shows with what",
    "queued_ns": "work was queued and did not start, which suggests a shared GPU or kernels that the trace lacks",
    "unknown_ns": "the launches of the work that followed were not recorded",
}
_BETWEEN_KERNELS = (
    "the GPU takes a few microseconds between any two kernels, and only fewer kernels spare those"
)
_BETWEEN_OPS = "Python, dispatch and the recording itself can't be told apart"


class BlindSpot(NamedTuple):
    id: str  # unpriced, no-peaks, idle or waiting
    share: float | None  # of the work for the first two, and of the wall time for the others
    text: str


def blind_spots(summary: Summary) -> list[BlindSpot]:
    return [*_work(summary), *_idle_time(summary), *_waiting(summary)] if summary.has_work else []


def _work(summary: Summary) -> Iterator[BlindSpot]:
    total = summary[Groups].total
    unpriced = share_of(total.time_ns - total.priced_ns, total.time_ns)
    if unpriced >= NOTABLE_SHARE:
        yield BlindSpot("unpriced", unpriced, f"{percent(unpriced)} of the work, because it is not priced")
    if not total.rated_ns and (unrated := share_of(total.priced_ns, total.time_ns)) >= NOTABLE_SHARE:
        how = "" if summary.on_cpu else " (name the GPU with --device)"
        yield BlindSpot("no-peaks", unrated, f"efficiency, because the device's peaks are not known{how}")


def _idle_time(summary: Summary) -> Iterator[BlindSpot]:
    if not (wall := summary[WallTime]):
        why = (
            "there are no timestamps" if summary.run.untimed_files else "the filter hides the work in between"
        )
        yield BlindSpot("idle", None, f"idle time, because {why}")
        return
    explained = summary[Advice].explained_idle
    causes = {cause: ns for cause, ns in asdict(wall.idle).items() if cause not in explained}
    share = sum(causes.values()) / wall.split.total_ns
    if share >= NOTABLE_SHARE:
        main = max(causes, key=causes.__getitem__)
        why = _BETWEEN_OPS if summary.on_cpu and main == "host_ns" else _WHY_IDLE[main]
        if main == "queued_ns" and 2 * wall.stalled_ns < wall.idle.queued_ns:
            why = _BETWEEN_KERNELS
        what = "between ops" if summary.on_cpu else "idle"
        yield BlindSpot("idle", share, f"{percent(share)} of the time, {what}, because {why}")


def _waiting(summary: Summary) -> Iterator[BlindSpot]:
    wall = summary[WallTime]
    share = wall.split.communication_ns / wall.split.total_ns if wall else 0
    has_collectives = any(each.name not in POINT_TO_POINT for each in summary[Collectives].kinds)
    if share >= NOTABLE_SHARE and has_collectives and not summary[Collectives].waits:
        why = (
            "only one rank is here"
            if summary.run.ranks == 1
            else "no collective could be matched across ranks"
        )
        yield BlindSpot("waiting", share, f"whether a rank straggles, because {why}")
