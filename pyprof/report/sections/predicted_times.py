"""The report's panel for a prediction. `pyprof predict` prints the same blocks."""

from collections.abc import Iterator
from functools import cached_property

from pyprof.report.sections.blocks import Fact, Lines, Row, Table
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.section import Section

MOST_OPS = 100  # as many as the critical path lists


class PredictedTimesSection(Section):
    id, title = "prediction", "Prediction"
    in_summary = False
    subtitle = "the same in every scope"
    why_empty = (
        'None was asked for. For another GPU, or faster work, pass `--on "H100 SXM"` or `--faster op=mm:2`.'
    )

    @cached_property
    def _blocks(self) -> list[Lines | Table]:
        if not (self.page and self.page.predictions):
            return []
        # Imported here, so that a plain summary doesn't wait for the code that predicts.
        from pyprof.report.sections.prediction import prediction_blocks

        return list(prediction_blocks(list(self.page.predictions), MOST_OPS))

    def facts(self) -> Iterator[Fact]:
        for block in self._blocks:
            if isinstance(block, Lines):
                yield from (
                    Fact("" if index else block.label, line) for index, line in enumerate(block.lines)
                )
        if self.page and len(self.page.predictions) == 1:
            yield Fact("Limits it then", CriticalSection(self.page.predictions[0].predicted).shares())

    def blocks(self) -> list[Table]:
        tables = [block for block in self._blocks if isinstance(block, Table)]
        for of_ops in tables[1:]:  # the first holds the times of the whole run
            of_ops.rows = [Row(row.cells, {"name": row.cells[0]}) for row in of_ops.rows]
        return tables
