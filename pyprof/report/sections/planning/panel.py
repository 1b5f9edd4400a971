"""What the report's panel shows of some predictions."""

from collections.abc import Sequence
from typing import NamedTuple

from pyprof.analysis.prediction.predicting import Answer, Prediction, made_among
from pyprof.report.sections.blocks import Block, Fact, Lines, Row, Table
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.planning.patches import edits_of
from pyprof.report.sections.planning.settings import SettingsSection
from pyprof.report.sections.prediction import prediction_blocks, script_facts
from pyprof.report.sections.pretended_script import PretendedScriptSection

MOST_OPS = 100  # as many as the critical path lists


class Panel(NamedTuple):
    subtitle: str
    facts: list[Fact]
    blocks: list[Block]


def panel_of(answers: Sequence[Answer]) -> Panel:
    predictions = made_among(answers)
    if not predictions[0].script:
        facts, (times, *of_ops) = _compared(predictions)
        return Panel("the same in every scope", facts, [times, *map(_linked, of_ops)])
    settings = SettingsSection(answers)
    featured = settings.featured
    facts, tables = _compared([featured])
    elsewhere = [fact for fact in PretendedScriptSection(featured.measured).facts() if fact.label != "Memory"]
    facts[:0] = (fact for fact in script_facts(featured) if fact not in elsewhere)
    if len(answers) == 1:
        return Panel(str(featured.setting), facts, [*tables, *edits_of(featured)])
    tables = [settings.table(), *map(_linked, settings.compared_ops(MOST_OPS))]
    subtitle = f"the cards, and the other panels, are of {featured.setting}"
    return Panel(subtitle, [*settings.facts(), *facts], [*tables, *edits_of(featured)])


def _compared(predictions: list[Prediction]) -> tuple[list[Fact], list[Table]]:
    blocks = list(prediction_blocks(predictions, MOST_OPS))
    facts = [
        Fact("" if index else block.label, line)
        for block in blocks
        if isinstance(block, Lines)
        for index, line in enumerate(block.lines)
    ]
    if len(predictions) == 1:
        limits = CriticalSection(predictions[0].predicted).shares()
        facts.append(Fact("Limited by" if predictions[0].script else "Limits it then", limits))
    return facts, [block for block in blocks if isinstance(block, Table)]


def _linked(of_ops: Table) -> Table:
    of_ops.rows = [Row(row.cells, {"name": row.cells[0]}) for row in of_ops.rows]
    return of_ops
