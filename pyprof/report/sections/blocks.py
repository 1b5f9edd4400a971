"""What sections are made of. The text is plain: each renderer escapes it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct


class Figure(NamedTuple):
    value: Any  # what a column is sorted by
    text: str


Cell = str | Figure


def figure(value: float | None, wording: Callable[[Any], str]) -> Figure:
    return Figure(None, "-") if value is None else Figure(float(f"{value:.7g}"), wording(value))


class Column(Struct):
    label: str
    help: str = ""
    # The other kinds are `name`, `text`, `share`, `code` (which is long, so a terminal gives it a line of its
    # own), `place` (which is cut from the left), `prose` (which a page wraps) and `split` (a bar, which a
    # terminal leaves out).
    kind: str = "number"


class Row(Struct, omit_defaults=True):
    cells: Sequence[Cell]
    link: dict[str, Any] | None = None  # where a click on it leads on a page; `links.js` reads this


class Table(Struct):
    columns: Sequence[Column]
    rows: Sequence[Row]
    footer: Sequence[Row] = ()  # sums, which stay below however the rows are sorted
    note: str = ""
    sorted: int | None = None  # the column that orders the rows
    label: str = ""  # the name of its tab, where a page has several tables in one place


class Lines(Struct):
    label: str
    lines: list[str]


class Entry(NamedTuple):
    id: str
    title: str
    gain: str
    evidence: str
    notes: list[tuple[str, str]]  # label and text


class Entries(Struct):
    """Things to do, the most rewarding first."""

    heading: str
    entries: list[Entry]


class Shares(Struct):
    """The parts of a whole as one bar. A terminal has them in words, and leaves this and charts out."""

    parts: list[tuple[str, str, float, str]]  # style, name, share and detail
    heading: str = ""
    linked: bool = False  # each part leads to its longest bar in the timeline


class Chart(Struct):
    kind: str  # names the script that draws it
    data: dict[str, Any]
    note: str = ""
    heading: str = ""


Block = Table | Lines | Entries | Shares | Chart


class Card(NamedTuple):
    label: str
    value: str
    detail: str


class Fact(NamedTuple):
    """A line of the headline. A page shows its cards instead, if it has any."""

    label: str
    text: str
    cards: Sequence[Card] = ()
