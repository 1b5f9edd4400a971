"""How the wall time divides, why the device was idle, and how much communication was hidden."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from pyprof.analysis.explore.periods import CAPTURE
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Idle, Split
from pyprof.analysis.units import duration, percent
from pyprof.report.sections.blocks import Card, Fact, Shares
from pyprof.report.sections.section import NOTABLE_SHARE, Record, Section

LONG_QUEUE_SHARE = 0.25  # of the wall time; launch latency alone does not leave work queued for so long
NAMED_SHARE = 0.02  # of the wall time; less host work than this is not worth naming
_LONGEST_NAME = 70  # so that a function's name fits a line


class IdleCause(NamedTuple):
    name: str
    meaning: str
    findings: tuple[str, ...] = ()  # the ids of those that deal with it


_PARTS = {
    "compute_ns": "compute",
    "communication_ns": "exposed communication",
    "copy_ns": "copies",
    "idle_ns": "idle",
}
_IDLE_CAUSES = {
    "data_ns": IdleCause("loading data", "The host was waiting for a batch.", ("input-bound",)),
    "first_use_ns": IdleCause(
        "first launches", "The host was loading, compiling or tuning a kernel, which it does only once."
    ),
    "sync_ns": IdleCause(
        "synchronising",
        "The host was in a call that waits for the GPU, or was catching up after one.",
        ("host-sync",),
    ),
    "alloc_ns": IdleCause("allocating", "The host was in the driver's allocator.", ("host-sync",)),
    "launch_ns": IdleCause(
        "launching", "The next work had not been launched yet.", ("launch-bound", "decode-without-graphs")
    ),
    "host_ns": IdleCause(
        "other host work", "The next launch was long in coming, or in returning.", ("host-between-steps",)
    ),
    "queued_ns": IdleCause("already queued", "The next work had been launched, and had not started."),
    "unknown_ns": IdleCause("launch not recorded", "The launch of the next work was not recorded."),
}


def split_names(summary: Summary, on_page: bool = False) -> dict[str, str]:
    """A page avoids the word `copies`, since it also shows the category `copy`, which includes kernels."""
    names = _PARTS | ({"copy_ns": "memcpy and memset"} if on_page else {})
    return names | ({"idle_ns": "between ops"} if summary.on_cpu else {})


def idle_causes(summary: Summary) -> dict[str, IdleCause]:
    if not summary.on_cpu:
        return _IDLE_CAUSES
    return _IDLE_CAUSES | {"host_ns": _IDLE_CAUSES["host_ns"]._replace(name="Python, dispatch and recording")}


def idle_names(summary: Summary) -> dict[str, str]:
    return {key: cause.name for key, cause in idle_causes(summary).items()}


class WallTimeSection(Section):
    follows_period = follows_rank = True

    def facts(self) -> Iterator[Fact]:
        summary, wall = self.summary, self.summary[WallTime]
        if not summary.has_work:
            return
        if wall and self.page and self.page.scope.period == CAPTURE:  # in place of the step time
            time = duration(wall.split.total_ns / summary.run.scope_devices)
            of_what = "of those steps" if summary.request.selection.steps else "from first work to last"
            yield Fact("", "", [Card("Wall time", time, of_what)])
        extent = "per step" if summary.per_step else "over the whole capture"
        summed = duration(self.each(self.total.time_ns))
        cards = [Card("Op time" if summary.on_cpu else "GPU time", summed, f"summed, {extent}")]
        if not wall:
            busy = self.each(summary[Devices].busy_ns)
            rest = f", {duration(busy)} with overlap counted once"
            if busy is None:
                rest = "; without timestamps, idle time is unknown"
            yield Fact("Time", f"{summed}{' a step' if summary.per_step else ''} summed{rest}", cards)
            return
        split = wall.split
        label, rest = ("In ops", "between them") if summary.on_cpu else ("GPU busy", "idle")
        cards.append(
            Card(label, percent(split.busy_ns / split.total_ns), f"{rest}: {self.scope_time(split.idle_ns)}")
        )
        shares = ", ".join(f"{name} {percent(share)}" for _, name, share, _ in self._parts(split))
        whole = "" if summary.scope_steps else f"{self.scope_time(split.total_ns)} from first work to last: "
        yield Fact("Time", whole + shares, cards)
        yield Fact("Idle", self._idle(wall))
        if wall.communication_ns:
            yield Fact("Comm", self._communication(wall))

    def blocks(self) -> Iterator[Shares]:
        if wall := self.summary[WallTime]:
            yield Shares(self._parts(wall.split), "The wall time")
            names, whole = idle_names(self.summary), wall.split.total_ns
            by_time = sorted(asdict(wall.idle).items(), key=lambda cause: -cause[1])
            if causes := [
                (cause, names[cause], ns / whole, self.scope_time(ns)) for cause, ns in by_time if ns
            ]:
                yield Shares(causes, "Its idle part, by cause", linked=True)

    def record(self) -> Record:
        def parts(times: Split | Idle) -> Record:
            return {name: self.each(ns) for name, ns in asdict(times).items()}

        wall = self.summary[WallTime]
        return {
            "split": wall and parts(wall.split),
            "idle": wall and parts(wall.idle),
            "syncs": [
                {"name": name, "path": place.path, "line": place.line, "idle_ns": self.each(ns)}
                for (name, place), ns in (wall.syncs.most_common() if wall else ())
            ],
            "host_work": [
                {"name": name, "idle_ns": self.each(ns)}
                for name, ns in (wall.host_work.most_common() if wall else ())
            ],
            "communication_ns": wall and self.each(wall.communication_ns),
        }

    def _parts(self, split: Split) -> list[tuple[str, str, float, str]]:
        return [
            (part, name, ns / split.total_ns, self.scope_time(ns))
            for part, name in split_names(self.summary, on_page=self.page is not None).items()
            if (ns := getattr(split, part))
        ]

    def _idle(self, wall: WallTime) -> str:
        total, names = wall.split.total_ns, idle_names(self.summary)
        by_time = sorted(asdict(wall.idle).items(), key=lambda cause: -cause[1])
        causes = {cause: ns for cause, ns in by_time if ns >= NOTABLE_SHARE * total}
        text = ", ".join(f"{names[cause]} {percent(ns / total)}" for cause, ns in causes.items())
        if wall.syncs and "sync_ns" in causes:
            (name, place), _ = wall.syncs.most_common(1)[0]
            text += f"; the costliest sync is {name}" + (f" at {place}" if str(place) else "")
        for name, ns in wall.host_work.most_common(1):
            if ns >= NAMED_SHARE * total:
                text += f"; the costliest host work is {name[-_LONGEST_NAME:]}, {self.scope_time(ns)}"
        if wall.stalled_ns > LONG_QUEUE_SHARE * total:
            text += "; such a long queue suggests a shared GPU, or kernels that the trace lacks"
        return text

    def _communication(self, wall: WallTime) -> str:
        hidden = 1 - wall.split.communication_ns / wall.communication_ns
        text = f"{self.scope_time(wall.communication_ns)}, {percent(hidden)} of it hidden behind compute"
        matched = [each for each in self.summary[Collectives].kinds if each.waiting_ns is not None]
        if time := sum(each.time_ns for each in matched):
            waiting = sum(each.waiting_ns or 0 for each in matched)
            text += f"; {percent(waiting / time)} is waiting for other ranks"
            if (late := self.summary[Collectives].late_start_ns) >= NOTABLE_SHARE * wall.split.total_ns:
                text += f", {self.scope_time(late)} of it only because they began to record later"
        return text
