"""What limits the step, in one sentence."""

from collections.abc import Iterator

from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.limit import Limit, Limits, Part
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.units import percent
from pyprof.report.sections.blocks import Fact
from pyprof.report.sections.section import Record, Section

SECOND_SHARE = 0.15  # a smaller part of the time is not named after the one that limits it
MOST = 0.5
_LONGEST_NAME = 50  # so that a kernel's name fits a line
_BOUNDS = {"compute": "Arithmetic", "memory": "Memory traffic"}
# For each cause of idle time: what to call the limit, and what the device does meanwhile.
_IDLE = {
    "data_ns": ("Input", "waiting for the next batch"),
    "sync_ns": ("The host", "after calls that make the host wait for it"),
    "alloc_ns": ("The host", "while the driver allocates memory"),
    "launch_ns": ("The host", "waiting for kernels to be launched"),
    "host_ns": ("The host", "while the host does other work"),
    "first_use_ns": ("Warming up", "while kernels are loaded, compiled or tuned for their first launch"),
    "queued_ns": ("Gaps between kernels", "although its next work is already queued"),
    "unknown_ns": ("We can't tell", "before work whose launch was not recorded"),
}


class LimitSection(Section):
    follows_period = follows_rank = True

    def facts(self) -> Iterator[Fact]:
        if limits := self.summary[Limit]:
            yield Fact("Limit", self._sentence(limits))

    def record(self) -> Record:
        if not (limits := self.summary[Limit]):
            return {"limit": None}
        first = limits.parts[0]
        return {"limit": {"name": first.name, "share": first.share, "text": self._sentence(limits)}}

    def _sentence(self, limits: Limits) -> str:
        first, second, *_ = limits.parts
        text = f"{self._name(first, limits)}: {self._clause(first, limits, self._whole(limits))}"
        if second.share >= SECOND_SHARE:
            text += f"; {self._clause(second, limits)}"
        return f"{text}."

    def _whole(self, limits: Limits) -> str:
        if self.summary.scope_steps:
            return " of the true step" if limits.of_true_step else " of the step"
        wall = self.summary[WallTime]
        return f" of {self.scope_time(wall.split.total_ns)}" if wall else ""

    def _name(self, part: Part, limits: Limits) -> str:
        if part.name == "compute":
            return _BOUNDS.get(limits.bound or "", "Computation" if self.summary.on_cpu else "The GPU's work")
        if part.name == "idle":
            is_python = self.summary.on_cpu and limits.idle_cause == "host_ns"
            return "Python" if is_python else _IDLE[limits.idle_cause][0]
        return "Transfers" if part.name == "copies" else "Communication"

    def _clause(self, part: Part, limits: Limits, whole: str = "") -> str:
        share, on_cpu = percent(part.share) + whole, self.summary.on_cpu
        if part.name == "compute":
            led = f", led by {limits.op[:_LONGEST_NAME]}" if limits.op else ""
            if limits.op and limits.op_eff and limits.op_eff <= 1:
                led += f" at {percent(limits.op_eff)} of its roof"
            return f"{'ops' if on_cpu else 'kernels'} run for {share}{led}"
        if part.name == "communication":
            why = ", mostly waiting for other ranks" if self._mostly_waits() else ""
            return f"collectives run alone for {share}{why}"
        if part.name == "copies":
            return f"memcpy and memset run alone for {share}"
        why = _IDLE[limits.idle_cause][1]
        if on_cpu and limits.idle_cause == "host_ns":
            why = "in Python and dispatch" if limits.of_true_step else "in Python, dispatch and the recording"
        how_much = "mostly" if limits.idle_cause_share > MOST else "above all"
        return f"{'no op runs' if on_cpu else 'the GPU is idle'} for {share}, {how_much} {why}"

    def _mostly_waits(self) -> bool:
        kinds = self.summary[Collectives].kinds
        return sum(each.waiting_ns or 0 for each in kinds) > MOST * sum(each.time_ns for each in kinds)
