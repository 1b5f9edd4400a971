"""The sections that the report's script draws by itself, because they follow the reader's search."""

from collections.abc import Iterator

from pyprof.report.sections.blocks import Chart
from pyprof.report.sections.section import Section

UNTIMED = "This input has no start times, so what ran when, and what waited for what, is unknown."


class _DrawnSection(Section):
    in_summary = False

    def blocks(self) -> Iterator[Chart]:
        yield Chart(self.id, {})


class TimelineSection(_DrawnSection):
    id, title = "timeline", "Timeline"
    why_empty = UNTIMED

    def blocks(self) -> Iterator[Chart]:
        explored = self.page.explored if self.page else None
        if explored and any(each.lanes for each in (explored.job, *explored.ranks)):
            yield from super().blocks()


class RooflineSection(_DrawnSection):
    id, title = "roofline", "Roofline"


class CategorySection(_DrawnSection):
    id, title = "categories", "Categories"


class ModuleSection(_DrawnSection):
    id, title = "modules", "Modules"
