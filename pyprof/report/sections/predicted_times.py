"""The report's panel for a prediction. `pyprof predict` prints the same blocks."""

from functools import cached_property
from typing import TYPE_CHECKING

from pyprof.report.sections.blocks import Block, Fact
from pyprof.report.sections.section import Section

if TYPE_CHECKING:
    from pyprof.report.sections.planning.panel import Panel


class PredictedTimesSection(Section):
    id, title = "prediction", "Prediction"
    in_summary = False
    why_empty = (
        'None was asked for. For another GPU, or faster work, pass `--on "H100 SXM"` or `--faster op=mm:2`.'
    )

    @cached_property
    def _panel(self) -> "Panel | None":
        if not (self.page and self.page.predictions):
            return None
        # Imported here, so that a plain summary doesn't wait for the code that predicts.
        from pyprof.report.sections.planning.panel import panel_of

        return panel_of(self.page.predictions)

    @property
    def subtitle(self) -> str:
        return self._panel.subtitle if self._panel else ""

    def facts(self) -> list[Fact]:
        return self._panel.facts if self._panel else []

    def blocks(self) -> list[Block]:
        return self._panel.blocks if self._panel else []
