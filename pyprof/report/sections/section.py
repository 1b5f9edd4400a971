"""The base class of all sections, and the wording that several of them share."""

from collections.abc import Iterable
from typing import Any

from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import duration
from pyprof.report.sections.blocks import Block, Fact
from pyprof.report.sections.scopes import PageContext

NOTABLE_SHARE = 0.005  # a smaller part of the time is not worth a place in a sentence
Record = dict[str, Any]


class Section:
    """One topic of a summary. Text and HTML show its `facts` and `blocks`, and JSON holds its `record`.

    `top` limits the rows of its table. `page` is given only when the section is built for the HTML report,
    which has room for more rows and columns than a terminal.
    """

    # With a title, a section has its own panel in the HTML report, and `id` is that panel's address.
    # The sections without a title share the first panel.
    id = ""
    title = ""
    in_summary = True  # false for a section that `pyprof summary` leaves to the report or to another command
    in_page_header = False  # true for a section whose facts stand under the report's title
    # Whether the report builds it again for each period and for each rank that the reader can choose.
    # It is then given that scope's summary, which has the measures that `analysis/explore/measure.py` lists.
    follows_period = False
    follows_rank = False

    def __init__(self, summary: Summary, top: int | None = None, page: PageContext | None = None) -> None:
        self.summary, self.top, self.page = summary, top, page
        self.total = summary[Groups].total

    def facts(self) -> Iterable[Fact]:
        """One-line statements. The text prints those of neighbouring sections together."""
        return ()

    def blocks(self) -> Iterable[Block]:
        """Tables, lists and charts."""
        return ()

    def record(self) -> Record:
        """Its keys of `summary --json`. `docs/columns.md` specifies them, and none may be removed."""
        return {}

    @property
    def subtitle(self) -> str:
        """What its figures cover. The report shows this beside the title."""
        return self.page.scope.words if self.page else ""

    @property
    def why_empty(self) -> str:
        """What the report says if the section has no blocks."""
        return ""

    @property
    def needs_work(self) -> bool:
        """Whether the report leaves it out for an input without kernels or ops, such as a memory snapshot."""
        return True

    def most_rows(self, on_a_screen: int, on_a_page: int) -> int:
        return self.top or (on_a_page if self.page else on_a_screen)

    def each(self, total: int | None) -> float | None:
        """Divides a total down to one step of one rank, if figures per step were asked for."""
        return total if total is None or self.summary.divisor == 1 else total / self.summary.divisor

    def scope_time(self, ns: float) -> str:
        """Words a time that was summed over devices and steps as the time of one device in one step."""
        summary = self.summary
        if summary.scope_steps:
            return f"{duration(ns / summary.scope_steps)} a step"
        if summary.run.scope_devices > 1:
            return f"{duration(ns / summary.run.scope_devices)} a {'rank' if summary.on_cpu else 'GPU'}"
        return duration(ns)
