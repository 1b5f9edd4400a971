"""The summary as text: the step, what limits it, the fixes, the table, and then the details."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyprof.analysis.measures.pretended_script import PretendedScript
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted
from pyprof.report.sections import ANSWER, summary_sections
from pyprof.report.sections.blocks import Block, Entries, Entry, Lines, Table
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.groups import TOP, GroupSection
from pyprof.report.sections.section import Section
from pyprof.report.sections.steps import StepSection
from pyprof.report.text.page import Page

SCREEN_LINES = 50  # the height of a full-screen terminal on a laptop


class Room(NamedTuple):
    """How much of each part is shown."""

    explained: int  # findings that are given in full
    remedies: int  # findings that show at least their remedy
    groups: int
    details: int | None = None  # the rows of each table below that, and the sentences of each paragraph


EVERYTHING = Room(sys.maxsize, sys.maxsize, TOP)
# The first of these that fits the screen is used. With the last, the text may still need scrolling.
_ROOMS = (
    *(Room(explained, 3, TOP) for explained in (3, 2, 1)),
    *(Room(1, 3, groups) for groups in (8, 6)),
    *(Room(1, remedies, groups, details=2) for remedies, groups in ((3, 6), (3, 4), (2, 4), (1, 3))),
)
_ROOMS_OF_RANKS = _ROOMS[:5]  # their own tables are worth some scrolling


def title(summary: Summary) -> str:
    first, *others = summary.run.files
    name = f"{first} and {counted(len(others), 'other file')}" if others else first
    return f"{name} (every figure is predicted, from shapes alone)" if summary[PretendedScript] else name


def render(summary: Summary, page: Page, top: int | None = None, all_findings: bool = False) -> str:
    """`top` limits each table's rows; None is what fits a screen."""
    answer = [kind(summary, top) for kind in ANSWER]
    details = [kind for kind in summary_sections() if kind not in (*ANSWER, FindingSection, GroupSection)]
    findings = sorted(FindingSection(summary).blocks(), key=lambda block: not isinstance(block, Entries))
    for room in (EVERYTHING,) if all_findings else _ROOMS_OF_RANKS if summary.run.ranks > 1 else _ROOMS:
        table = GroupSection(summary, top or (room.groups if room.groups < TOP else None))
        page.lines.clear()
        _write_title(summary, page)
        write_sections(page, answer)
        _write_blocks(page, [*findings, *table.blocks()], room)
        page.blank()
        write_sections(page, [kind(summary, top or room.details) for kind in details], room.details)
        if len(page.lines) <= SCREEN_LINES:
            break
    return str(page)


def render_critical(summary: Summary, page: Page, top: int | None = None) -> str:
    _write_title(summary, page)
    write_sections(page, [StepSection(summary), CriticalSection(summary, top)])
    return str(page)


def _write_title(summary: Summary, page: Page) -> None:
    page.heading(title(summary))
    if not summary.has_work:
        hint = (
            " A snapshot holds only memory; `pyprof memory` explains it."
            if "snapshot" in summary.formats
            else ""
        )
        page.paragraph("", f"No work to summarise.{hint}", 0)


def write_sections(page: Page, sections: Sequence[Section], most_lines: int | None = None) -> None:
    for fact in (fact for section in sections for fact in section.facts() if fact.text):
        page.paragraph(fact.label, fact.text)
    _write_blocks(page, (_cut(block, most_lines) for section in sections for block in section.blocks()))


def _cut(block: Block, most_lines: int | None) -> Block:
    if most_lines is None or not isinstance(block, Lines) or len(block.lines) <= most_lines:
        return block
    *first, last = block.lines[:most_lines]
    return Lines(block.label, [*first, f"{last} --findings says more."])


def _write_blocks(page: Page, blocks: Iterable[Block], room: Room = EVERYTHING) -> None:
    last: Block | None = None
    for block in blocks:
        match block:
            case Table():
                page.blank()
                page.table(block)
            case Lines():
                if not isinstance(last, Lines):
                    page.blank()
                page.paragraphs(block.label, block.lines)
            case Entries():
                page.blank()
                write_entries(page, block, room)
        last = block


def write_entries(page: Page, block: Entries, room: Room = EVERYTHING) -> None:
    """Lists every entry, and explains as many as there is room for."""
    is_cut = room.explained < len(block.entries)
    page.heading(block.heading + ("; --findings explains them all" if is_cut else ""))
    for number, entry in enumerate(block.entries, 1):
        page.heading(f"{number}. {entry.id}" + (f": {entry.gain}" if entry.gain else ""))
        if number <= room.explained:
            page.paragraph("", f"{entry.title}. {entry.evidence}", 3)
            _write_notes(page, entry)
        elif number <= room.remedies:
            _write_notes(page, entry, only=("Fix", "Try"))


def _write_notes(page: Page, entry: Entry, only: tuple[str, ...] | None = None) -> None:
    for label, text in entry.notes:
        if only is None or label in only:
            page.paragraph(f"   {label}", text)
