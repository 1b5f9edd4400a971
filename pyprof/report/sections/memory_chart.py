"""Memory over time by kind, what is alive at the peak, and the findings on it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.totals import Place
from pyprof.model.tensor_marks import KINDS
from pyprof.report.sections.blocks import Block, Chart, Fact, Lines
from pyprof.report.sections.peak_memory import (
    MOST_FAILURES,
    ONLY_THE_HOST,
    cautions,
    device_name,
    failure_text,
    finding_entries,
    groups_table,
    lacks_the_gpu,
    when,
)
from pyprof.report.sections.section import Record, Section

if TYPE_CHECKING:
    from pyprof.analysis.memory.explanation import Explanation
    from pyprof.analysis.memory.history import Site

_MOST_GROUPS = 100  # as many as the critical path lists
_STACKED_KINDS = ("unknown", "parameter", "optimizer", "gradient", "input", "activation", "temporary")


class MemoryChartSection(Section):
    id, title = "memory", "Memory"
    in_summary = False
    why_empty = (
        "No allocations were recorded. Record with `pyprof run --memory`, or with profile_memory=True."
    )

    @property
    def needs_work(self) -> bool:
        return not self.summary[Memory]

    @property
    def subtitle(self) -> str:
        memory = self.summary[Memory]
        if not memory:
            return ""
        return f"on {device_name(memory.peaks[0], memory)}, over the whole capture, timed from its first allocation"

    def facts(self) -> Iterator[Fact]:
        if lacks_the_gpu(self.summary):
            yield Fact("The GPU", ONLY_THE_HOST)

    def blocks(self) -> Iterator[Block]:
        memory = self.summary[Memory]
        if not (memory and memory.explained):
            return
        peak, explanation = memory.explained
        failures = [
            failure_text(failure, device_name(device, memory))
            for device, failure in memory.failures[:MOST_FAILURES]
        ]
        if failures:
            yield Lines("Failed", failures)
        tables = {key: groups_table(explanation, key, _MOST_GROUPS) for key in explanation.groups}
        data = _chart_data(explanation) | {"peak_tables": tables, "rank": peak.name}
        yield Chart("memory", data, " ".join(cautions(explanation)))
        if explanation.findings:
            yield finding_entries(explanation.findings, peak)


def _chart_data(explanation: "Explanation") -> Record:
    history = explanation.history
    # The kinds that last longest are stacked lowest.
    kinds = [*_STACKED_KINDS, *(kind for kind in KINDS if kind not in _STACKED_KINDS)]
    sites: dict[Site, int] = {}
    samples = [
        {
            "x": round(sample.position, 5),
            "time_ns": sample.at.time_ns,
            "until_ns": sample.until_ns,
            "when": when(sample.at) or "the start",
            "bytes": [sample.kinds[KINDS.index(kind)] for kind in kinds],
            "reserved": sample.reserved,
            "largest": [(sites.setdefault(each[0], len(sites)), *each[1:]) for each in sample.largest],
        }
        for sample in history
    ]
    names = [[str(Place(line=site.line)), site.op.removeprefix("aten::"), site.kind] for site in sites]
    timed = [sample for sample in history if sample.at.time_ns]
    span = round((timed[-1].at.time_ns or 0) / timed[-1].position) if timed else None
    # Several samples can be as high as the peak, and the one that `pyprof memory` explains comes first.
    heights = [(sum(sample.kinds), sample.at == explanation.at) for sample in history]
    peak = heights.index(max(heights))
    return {
        "kinds": kinds,
        "samples": samples,
        "peak": peak,
        "sites": names,
        "span_ns": span,
    }
