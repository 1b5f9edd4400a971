"""Tables and paragraphs for a terminal or a notebook. Every piece of text passes through `printable` here."""

import io
import shutil
import sys
from collections.abc import Iterable
from os import environ
from typing import Literal

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from pyprof.model.output import printable
from pyprof.report.sections.blocks import Table

WIDTH = 100  # for output that goes to a file or a pipe
NOTEBOOK_WIDTH = 130  # a notebook's cell is wider, and scrolls sideways
LABEL_WIDTH = 10
_NARROWEST_PAGE = 80  # the tables need this much
_NARROWEST_NAME = 16  # less than this tells no two names apart
_UNLIMITED = 1 << 20


def elide(text: str, width: int) -> str:
    """Cuts the middle, since names differ at both ends."""
    if cell_len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{set_cell_size(text, width - 3 - tail)}...{set_cell_size(text[::-1], tail)[::-1]}"


class Page:
    def __init__(self, width: int = WIDTH, styled: bool = False) -> None:
        self.width = width
        self.lines: list[str] = []
        self._known: dict[tuple[str, int, str], list[str]] = {}
        colours: Literal["standard"] | None = "standard" if styled else None
        self._console = Console(
            file=io.StringIO(), width=_UNLIMITED, height=1, color_system=colours, force_jupyter=False
        )

    @staticmethod
    def for_stdout() -> "Page":
        if not sys.stdout.isatty():
            return Page()
        styled = not environ.get("NO_COLOR") and environ.get("TERM") != "dumb"
        return Page(max(_NARROWEST_PAGE, shutil.get_terminal_size().columns), styled)

    def __str__(self) -> str:
        return "\n".join(self.lines).strip("\n")

    def _rendered(self, renderable: RenderableType, width: int) -> list[str]:
        with self._console.capture() as capture:
            self._console.print(renderable, width=width)
        return [line.rstrip() for line in capture.get().splitlines()]

    def _wrapped(self, text: str, width: int, style: str = "") -> list[str]:
        """A page is written several times over to find what fits, so each text is remembered."""
        if (text, width, style) not in self._known:
            self._known[text, width, style] = self._rendered(Text(text, style), width)
        return self._known[text, width, style]

    def blank(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    def heading(self, text: str) -> None:
        self.lines += self._wrapped(printable(text), self.width, "bold")

    def paragraph(self, label: str, text: str, indent: int = LABEL_WIDTH) -> None:
        first, *rest = self._wrapped(printable(text), self.width - indent)
        margin = self._wrapped(label, self.width, "bold")[0] + " " * (indent - len(label))
        self.lines += [margin + first, *(" " * indent + line for line in rest)]

    def paragraphs(self, label: str, texts: Iterable[str]) -> None:
        for index, text in enumerate(texts):
            self.paragraph("" if index else label, text)

    def table(self, table: Table) -> None:
        """The first column takes the room that the others leave."""
        kinds = [column.kind for column in table.columns]
        texts = [[column.label for column in table.columns]]
        for row in (*table.rows, *table.footer):
            texts.append([printable(cell if isinstance(cell, str) else cell.text) for cell in row.cells])
        rows = [
            [row[place] for place, kind in enumerate(kinds) if kind not in ("code", "split")] for row in texts
        ]
        below = ["", *(row[kinds.index("code")] if "code" in kinds else "" for row in texts[1:])]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        room = max(self.width - sum(width + 2 for width in widths[1:]), _NARROWEST_NAME)
        grid = Grid.grid(padding=(0, 2))
        for place in range(len(widths)):
            grid.add_column(justify="right" if place else "left", no_wrap=True)
        for place, (name, *figures) in enumerate(rows):
            grid.add_row(*map(Text, (elide(name, room), *figures)), style=None if place else "bold")
        for line, more in zip(self._rendered(grid, _UNLIMITED), below, strict=True):
            self.lines.append(line)
            if more:
                self.lines.append(elide(f"  {more}", self.width))
        if table.note:
            self.paragraph("", table.note, 0)

    def as_html(self) -> str:
        """For a notebook, which typesets nothing inside `pre`."""
        console = Console(file=io.StringIO(), width=_UNLIMITED, record=True, force_jupyter=False)
        console.print(Text.from_ansi(str(self)))
        return console.export_html(
            inline_styles=True, code_format='<pre style="white-space:pre">{code}</pre>'
        )
