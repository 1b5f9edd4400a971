"""Memory over time by kind, what is alive at the peak, and the findings on it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pyprof.analysis.explore.measure import Exploration
from pyprof.analysis.measures.memory import Memory, Peak
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Place
from pyprof.model.tensor_marks import KINDS
from pyprof.report.sections.blocks import Block, Chart, Lines
from pyprof.report.sections.peak_memory import (
    INFERRED,
    device_name,
    failure_text,
    finding_entries,
    groups_table,
    when,
)
from pyprof.report.sections.section import Record, Section

if TYPE_CHECKING:
    from pyprof.analysis.memory.history import Sample, Site
    from pyprof.analysis.memory.usage import Moment

_MOST_GROUPS = 100
_MOST_FAILURES = 3


class MemoryChart(Section):
    id, title = "memory", "Memory"

    @property
    def subtitle(self) -> str:
        memory = self.summary[Memory]
        return f"on {device_name(memory.peaks[0], memory)}, over the whole capture" if memory else ""

    def blocks(self) -> Iterator[Block]:
        memory = self.summary[Memory]
        if not (memory and memory.explained):
            return
        peak, explanation = memory.explained
        offset = _first_event_in_timeline(self.summary, peak)
        failures = [
            failure_text(
                failure._replace(at=_later(failure.at, offset * (on == peak))), device_name(on, memory)
            )
            for on, failure in memory.failures[:_MOST_FAILURES]
        ]
        yield from [Lines("Failed", failures)] * bool(failures)
        tables = {key: groups_table(explanation, key, _MOST_GROUPS) for key in explanation.groups}
        places = {finding.id: finding.place for finding in explanation.findings}
        about = {"peak_tables": tables, "findings": places, "rank": peak.name}
        notes = [INFERRED] * (not explanation.kinds_are_exact) + explanation.cautions
        yield Chart("memory", _data(explanation.history, offset) | about, " ".join(notes))
        if explanation.findings:
            yield finding_entries(explanation.findings, peak)


def _first_event_in_timeline(summary: Summary, peak: Peak) -> int:
    """Memory's own times count from its first event, and a page has one clock."""
    explored = summary[Exploration]
    own = [rank for rank in explored.ranks if rank.name == peak.name] or [explored.job] if explored else []
    lanes = own[0].lanes if own else None
    return lanes.memory.first_event - lanes.start if lanes and lanes.memory else 0


def _later(moment: "Moment", offset: int) -> "Moment":
    return moment if moment.time_ns is None else moment._replace(time_ns=moment.time_ns + offset)


def _data(history: "list[Sample]", offset: int) -> Record:
    sites: dict[Site, int] = {}
    samples = [
        {
            "x": round(sample.position, 5),
            "when": when(_later(sample.at, offset)) or "the start",
            "bytes": sample.kinds,
            "reserved": sample.reserved,
            "largest": [(sites.setdefault(each[0], len(sites)), *each[1:]) for each in sample.largest],
        }
        for sample in history
    ]
    names = [[str(Place(line=site.line)), site.op.removeprefix("aten::"), site.kind] for site in sites]
    timed = [sample for sample in history if sample.at.time_ns]
    span = round((timed[-1].at.time_ns or 0) / timed[-1].position) if timed else None
    return {"kinds": KINDS, "samples": samples, "sites": names, "span_ns": span, "offset_ns": offset}
