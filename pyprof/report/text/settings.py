"""The table of a script's settings as text, in 80 columns."""

from rich.cells import cell_len

from pyprof.report.sections.blocks import Cell, Row, Table
from pyprof.report.sections.planning.settings import SettingsSection
from pyprof.report.text.page import Page

_WIDTH = 80
_GAP = 2
_FIRST_TO_GO = ("MFU", "comm", "range")  # if several arguments are swept; the JSON and the page keep them


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text


def _width(table: Table, columns: list[int]) -> int:
    widths = (
        max(
            cell_len(text)
            for text in (table.columns[place].label, *(_text(row.cells[place]) for row in table.rows))
        )
        for place in columns
    )
    return sum(width + _GAP for width in widths) - _GAP


def write_settings(page: Page, section: SettingsSection) -> None:
    """A failure's reason goes below its row. Where there is no room for the GPUs' names, each heads its rows."""
    table, candidates = section.table(), section.candidates
    table.rows = [
        Row([*row.cells[:-1], "-"]) if candidate.failure else row
        for row, candidate in zip(table.rows, candidates, strict=True)
    ]
    columns = list(range(len(table.columns)))
    has_headings = _width(table, columns) > _WIDTH and (section.varies_gpus or section.varies_arguments)
    if has_headings:
        del columns[0]
    for label in _FIRST_TO_GO:
        if _width(table, columns) > _WIDTH:
            columns = [place for place in columns if table.columns[place].label != label]
    rows = [Row([row.cells[place] for place in columns]) for row in table.rows]
    first, width, page.width = len(page.lines) + 1, page.width, _WIDTH
    page.table(Table([table.columns[place] for place in columns], rows))
    lines, page.lines[first:] = page.lines[first:], []
    device = reason = None
    for line, candidate in zip(lines, candidates, strict=True):
        if has_headings and candidate.setting.device != device:
            device = candidate.setting.device
            page.heading(device)
        page.lines.append(line)
        if candidate.failure:
            page.paragraph(
                "", "For the same reason." if candidate.failure == reason else candidate.failure, _GAP
            )
        reason = candidate.failure
    if table.note:
        page.paragraph("", table.note, 0)
    page.width = width
