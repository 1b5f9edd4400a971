"""The summary as text."""

from collections.abc import Sequence

from pyprof.analysis.measures.pretended_script import PretendedScript
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted
from pyprof.report.sections import summary_sections
from pyprof.report.sections.blocks import Entries, Lines, Table
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.groups import TOP, GroupSection
from pyprof.report.sections.section import Section
from pyprof.report.sections.steps import StepSection
from pyprof.report.text.page import Page

SCREEN_LINES = 50  # the height of a full-screen terminal on a laptop
FEWEST_GROUPS = 3  # the table is not cut below this, even if the text then needs scrolling


def title(summary: Summary) -> str:
    first, *others = summary.run.files
    name = f"{first} and {counted(len(others), 'other file')}" if others else first
    return f"{name} (every figure is predicted, from shapes alone)" if summary[PretendedScript] else name


def render(summary: Summary, page: Page, top: int | None = None, all_findings: bool = False) -> str:
    """`top` limits each table's rows; None is what fits a screen."""
    _write(summary, page, [section(summary, top) for section in summary_sections()], all_findings)
    too_many = len(page.lines) - SCREEN_LINES
    if too_many > 0 and top is None and not all_findings and summary.run.ranks == 1:
        fewer = max(TOP - too_many, FEWEST_GROUPS)
        page.lines.clear()
        _write(
            summary,
            page,
            [each(summary, fewer if each is GroupSection else None) for each in summary_sections()],
            False,
        )
    return str(page)


def render_critical(summary: Summary, page: Page, top: int | None = None) -> str:
    _write(summary, page, [StepSection(summary), CriticalSection(summary, top)], False)
    return str(page)


def _write(summary: Summary, page: Page, sections: list[Section], all_findings: bool) -> None:
    page.heading(title(summary))
    if not summary.has_work:
        hint = (
            " A snapshot holds only memory; `pyprof memory` explains it."
            if "snapshot" in summary.formats
            else ""
        )
        page.paragraph("", f"No work to summarise.{hint}", 0)
    write_sections(page, sections, all_findings)


def write_sections(page: Page, sections: Sequence[Section], all_findings: bool = False) -> None:
    for fact in (fact for section in sections for fact in section.facts() if fact.text):
        page.paragraph(fact.label, fact.text)
    in_order = sorted(sections, key=lambda section: section.last_in_text)
    for block in (block for section in in_order for block in section.blocks()):
        page.blank()
        match block:
            case Table():
                page.table(block)
            case Lines():
                page.paragraphs(block.label, block.lines)
            case Entries():
                write_entries(page, block, all_findings)


def write_entries(page: Page, block: Entries, explain_all: bool) -> None:
    """Lists every entry, and explains the first and as many more as fit the screen."""
    page.heading(block.heading)
    is_full = False
    for number, entry in enumerate(block.entries, 1):
        page.heading(f"{number}. {entry.id}" + (f": {entry.gain}" if entry.gain else ""))
        before = len(page.lines)
        page.paragraph("", f"{entry.title}. {entry.evidence}", 3)
        for label, text in entry.notes:
            page.paragraph(f"   {label}", text)
        still_to_come = len(block.entries) - number + 1
        is_full |= not explain_all and number > 1 and len(page.lines) + still_to_come > SCREEN_LINES
        if is_full:
            del page.lines[before:]
    if is_full:
        page.paragraph("", "--findings explains them all.", 3)
