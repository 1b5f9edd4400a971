"""`pyprof memory` as text."""

from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import percent, share_of
from pyprof.report.data.memory_record import explained
from pyprof.report.sections.blocks import Column, Row, Table
from pyprof.report.sections.peak_memory import (
    MOST_FAILURES,
    cautions,
    device_name,
    failure_text,
    finding_entries,
    groups_table,
    listed,
    size,
    when,
)
from pyprof.report.text.page import Page
from pyprof.report.text.summary import title, write_entries

# With this many rows, the text fits one screen.
TOP = 10
_MOST_DEVICES = 8


def render_memory(summary: Summary, page: Page, key: str, top: int | None = None) -> str:
    memory, peak, explanation = explained(summary)
    page.heading(title(summary))
    for failed, failure in memory.failures[:MOST_FAILURES]:
        page.paragraph("Failed", failure_text(failure, device_name(failed, memory)))
    at, bound = when(explanation.at), "at least " if peak.at_least else ""
    page.paragraph(
        "Peak", f"{bound}{size(peak.peak_bytes)} allocated on {device_name(peak, memory)}{at and f': {at}'}"
    )
    if peak.peak_reserved_bytes and (reserved := explanation.reserved_bytes):
        unused = f"{percent(share_of(max(reserved - peak.peak_bytes, 0), reserved))} of it unused"
        most = f"; {size(peak.peak_reserved_bytes)} at most" if peak.peak_reserved_bytes > reserved else ""
        page.paragraph("Reserved", f"{size(reserved)} then, {unused}{most}")
    if key != "kind" and peak.peak_bytes:
        page.paragraph("Kinds", listed(explanation.groups["kind"], "kind"))
    page.paragraphs("Note", cautions(explanation))
    page.blank()
    page.table(groups_table(explanation, key, top or TOP))
    if len(memory.peaks) > 1:
        page.blank()
        page.table(_devices(memory, top or _MOST_DEVICES))
    page.blank()
    if explanation.findings:
        write_entries(page, finding_entries(explanation.findings, peak))
    else:
        page.paragraph("Findings", "None of the rules applies.")
    return str(page)


def _devices(memory: Memory, top: int) -> Table:
    rows = [
        Row([device_name(peak, memory), size(peak.peak_bytes), size(peak.peak_reserved_bytes)])
        for peak in memory.peaks[:top]
    ]
    note = f"({len(memory.peaks) - top:,} more)" if len(memory.peaks) > top else ""
    return Table([Column("device"), Column("peak"), Column("reserved")], rows, note=note)
